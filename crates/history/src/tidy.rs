//! Keeping the store within its bounds.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use hedgerow_policy::history::Terms;

use crate::contents::footprint;
use crate::snapshot::{BASELINE, Snapshot};
use crate::state::{Stamp, Time, now};
use crate::store::Store;
use crate::{journal, log, recovery};

const DAY: Duration = Duration::from_secs(86400);
/// The oldest runs that changed nothing are forgotten once the log of them passes this.
const MOST_IDLE_BYTES: u64 = 4 << 20;
/// Holds the workspace's `max_age` in seconds, and was written when it was last tidied.
const TIDIED: &str = "tidied";
/// Numbers of eight bytes, whose sum is about the size of the store.
const USAGE: &str = "usage";

fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

/// Counts the bytes `added`, and returns about the size of the store.
pub(crate) fn count(store: &Store, added: u64) -> io::Result<u64> {
    store.append_to(USAGE)?.write_all(&added.to_le_bytes())?;
    let usage = store.read(USAGE)?.unwrap_or_default();
    let parts = usage.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes));
    Ok(parts.fold(0, u64::saturating_add))
}

/// Counts the bytes `added`, and tidies once a day or when the store has outgrown its bound.
pub(crate) fn when_due(store: &Store, terms: &Terms, added: u64) -> io::Result<()> {
    let is_due = (added > 0 && count(store, added)? > terms.max_size)
        || age(&store.path(TIDIED)).is_none_or(|age| age > DAY.min(terms.max_age));
    if !is_due {
        return Ok(());
    }
    let lock = store.append_to("lock")?;
    // Whoever holds the store will come here too.
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let tidied = tidy(store, terms);
    // Closing it does as well, unless a process was forked meanwhile.
    let _ = lock.unlock();
    remove_unused_workspaces(store, terms);
    tidied
}

/// The contents that stay, and the room that they take.
struct Retained {
    present: HashSet<String>,
    names: HashSet<String>,
    size: u64,
}

impl Retained {
    /// Adds `stamps` and `more` bytes, unless that would pass `limit`.
    fn add<'a>(&mut self, stamps: impl Iterator<Item = &'a Stamp>, more: u64, limit: u64) -> bool {
        let named = stamps.map(|stamp| (stamp.name(), footprint(stamp.size)));
        let is_new =
            |(name, _): &(String, u64)| self.present.contains(name) && !self.names.contains(name);
        let new: HashSet<(String, u64)> = named.filter(is_new).collect();
        let size = self.size + more + new.iter().map(|(_, size)| size).sum::<u64>();
        if size <= limit {
            self.size = size;
            self.names.extend(new.into_iter().map(|(name, _)| name));
        }
        size <= limit
    }
}

fn tidy(store: &Store, terms: &Terms) -> io::Result<()> {
    recovery::conclude_abandoned(store)?;
    let present = store.names_in("contents")?.into_iter().collect();
    let mut retained = Retained { present, names: HashSet::new(), size: 0 };
    let mut entries = log::read(store)?;
    let mut open = journal::open_ids(store)?;
    open.retain(|id| entries.iter().any(|entry| entry.id == *id));
    for id in &open {
        let (_, notes) = journal::read(store, id)?;
        retained.add(notes.iter().filter_map(|note| note.before.stamp()), 0, u64::MAX);
        let snapshot = Snapshot::read(store, &journal::snapshot_name(id))?.unwrap_or_default();
        retained.add(snapshot.stamps(), 0, u64::MAX);
    }
    if age(&store.path(BASELINE)).is_some_and(|age| age > terms.max_age) {
        fs::remove_file(store.path(BASELINE))?;
    }
    retained.add(Snapshot::read(store, BASELINE)?.unwrap_or_default().stamps(), 0, u64::MAX);

    let oldest = now() - Time::try_from(terms.max_age.as_nanos()).unwrap_or(Time::MAX);
    // The latest changes stay whatever their size. Then some room is left, so that this is rare.
    let (mut limit, mut idle) = (u64::MAX, 0);
    entries.reverse();
    entries.retain(|entry| match entry.ended {
        _ if open.contains(&entry.id) => true,
        ended if ended.unwrap_or(entry.started) < oldest => false,
        _ if !entry.has_record() => {
            idle += entry.line().map_or(0, |line| line.len() as u64);
            idle <= MOST_IDLE_BYTES.min(terms.max_size / 16)
        }
        _ => store.changes(&entry.id).is_ok_and(|changes| {
            let states = changes.iter().flat_map(|change| [&change.before, &change.after]);
            let record =
                fs::metadata(store.path("changes").join(&entry.id)).map_or(0, |it| it.len());
            let fits = retained.add(states.filter_map(|state| state.stamp()), record, limit);
            limit = if fits { terms.max_size / 8 * 7 } else { 0 };
            fits
        }),
    });

    let lines: io::Result<Vec<_>> = entries.iter().rev().map(log::Entry::line).collect();
    store.replace("log", &lines?.concat())?;
    let ids: HashSet<&str> = entries.iter().map(|entry| &*entry.id).collect();
    let sweep = |folder: &str, stays: &dyn Fn(&str) -> bool| {
        let doomed = store.names_in(folder)?.into_iter().filter(|name| !stays(name));
        // What cannot go now is tried again next time.
        doomed.for_each(|name| drop(fs::remove_file(store.path(folder).join(name))));
        io::Result::Ok(())
    };
    sweep("changes", &|id| ids.contains(id))?;
    sweep("open", &|name| open.iter().any(|id| name.starts_with(id)))?;
    sweep("contents", &|name| retained.names.contains(name))?;
    store.replace(USAGE, &retained.size.to_le_bytes())?;
    store.replace(TIDIED, terms.max_age.as_secs().to_string().as_bytes())
}

/// Removes the history of each workspace in which nothing has run for its own `max_age`.
fn remove_unused_workspaces(store: &Store, terms: &Terms) {
    let others = store.folder.parent().and_then(|all| all.read_dir().ok()).into_iter().flatten();
    for folder in others.flatten().map(|entry| entry.path()) {
        let Some(unused) = age(&folder.join("log")).filter(|age| *age > DAY) else { continue };
        let other = Store { folder, ..store.clone() };
        let own_bound = fs::read_to_string(other.path(TIDIED)).ok().and_then(|it| it.parse().ok());
        let mut ids = journal::open_ids(&other).into_iter().flatten();
        if unused > own_bound.map_or(terms.max_age, Duration::from_secs)
            && ids.all(|id| journal::abandoned_at(&other, &id).is_some())
        {
            let _ = fs::remove_dir_all(other.folder);
        }
    }
}
