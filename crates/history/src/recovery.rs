//! Concluding the runs that could not do so themselves: those that were killed, and agents' edits.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;

use crate::contents::Contents;
use crate::journal::{self, HEARTBEAT, snapshot_name};
use crate::log::{self, Entry, RunKind};
use crate::snapshot::Snapshot;
use crate::state::{Change, MILLISECOND, State, Time, now};
use crate::store::Store;
use crate::{comparison, restore};

/// How long after its hook an agent's tool is taken to have made its edit.
const EDIT_TIME: Time = 5000 * MILLISECOND;

/// The store must be held.
pub(crate) fn conclude_abandoned(store: &Store) -> io::Result<()> {
    let ids = journal::open_ids(store)?.into_iter();
    let abandoned: HashMap<String, Time> =
        ids.filter_map(|id| journal::abandoned_at(store, &id).map(|time| (id, time))).collect();
    let Some(earliest) = abandoned.values().min() else { return Ok(()) };
    let contents = Contents::open(store)?;
    let entries = log::read(store)?;

    // What the next run found at a path is what the abandoned one left there.
    let mut sightings: HashMap<OsString, Vec<(Time, State)>> = HashMap::new();
    let mut unfinished: Vec<(Entry, Vec<Change>, Time)> = Vec::new();
    for entry in entries {
        let changes = match abandoned.get(&entry.id) {
            Some(_) if entry.ended.is_some() && entry.kind != RunKind::Edit => {
                journal::remove(store, &entry.id);
                store.changes(&entry.id).unwrap_or_default()
            }
            Some(last_sign) => {
                let changes = changes_until_now(&contents, &entry)?;
                unfinished.push((entry, changes.clone(), *last_sign));
                changes
            }
            None if entry.ended > Some(*earliest) => store.changes(&entry.id).unwrap_or_default(),
            None => continue,
        };
        for Change { path, before, seen_at, .. } in changes {
            sightings.entry(path).or_default().push((seen_at, before));
        }
    }

    for (mut entry, mut changes, last_sign) in unfinished {
        let is_edit = entry.kind == RunKind::Edit;
        let grace = if is_edit { EDIT_TIME } else { HEARTBEAT.as_millis() as Time * MILLISECOND };
        for change in &mut changes {
            let later = sightings.get(&change.path).into_iter().flatten();
            let later = later.filter(|(time, _)| *time > change.seen_at.max(last_sign));
            if let Some((_, state)) = later.min_by_key(|(time, _)| *time) {
                change.after = state.clone();
            }
            change.is_in_doubt = change.after.last_change() > last_sign + grace;
        }
        comparison::narrow(&contents, &mut changes);
        entry.summary = comparison::summarize(&contents, &changes);
        entry.ended = Some(last_sign.max(entry.started));
        store.write_changes(&entry.id, &changes)?;
        log::append(store, &entry)?;
        // A tool that has only just been let through may still be about to write.
        if !is_edit || !changes.is_empty() || now() > last_sign + grace {
            journal::remove(store, &entry.id);
        }
    }
    Ok(())
}

fn changes_until_now(contents: &Contents, entry: &Entry) -> io::Result<Vec<Change>> {
    let (scope, notes) = journal::read(&contents.store, &entry.id)?;
    if entry.is_reversal() {
        notes.iter().for_each(|note| restore::remove_draft(contents, &note.path, &entry.id));
    }
    match Snapshot::read(&contents.store, &snapshot_name(&entry.id))? {
        Some(before) => comparison::since_snapshot(contents, &scope, &before.listing, &notes),
        None => Ok(comparison::since_notes(contents, &scope, &notes, None)),
    }
}
