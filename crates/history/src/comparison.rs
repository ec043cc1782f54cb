//! From what was there before a run to what it changed.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;

use hedgerow_policy::history::mark;
use hedgerow_policy::resolved::folders_above;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contents::Contents;
use crate::git_index::GitIndex;
use crate::journal::Note;
use crate::log::Summary;
use crate::state::{Change, State, Time};
use crate::walk::{Listing, Scope, Walk};

const MOST_EXAMPLES: usize = 10;

fn change(path: OsString, before: State, after: State, seen_at: Time) -> Change {
    Change { path, before, after, seen_at, is_in_doubt: false, is_passing: false }
}

/// The noted paths and all that is new below them, whether or not they differ now. What the run
/// never `reached` is someone else's, if that is known.
pub(crate) fn since_notes(
    contents: &Contents,
    scope: &Scope,
    notes: &[Note],
    reached: Option<&FxHashSet<u64>>,
) -> Vec<Change> {
    let mut changes: BTreeMap<&OsStr, Change> = BTreeMap::new();
    for Note { path, before, seen_at, .. } in notes {
        changes.entry(path).or_insert_with(|| {
            let after = contents.workspace.observe(path).unwrap_or(State::Unseen);
            change(path.clone(), before.clone(), after, *seen_at)
        });
    }
    let was_listed = |path: &OsStr| {
        matches!(changes.get(path), Some(Change { before: State::Folder { .. }, .. }))
    };
    let walk = Walk { workspace: &contents.workspace, scope, was_listed: &was_listed };
    let whole = notes.iter().rev().filter(|it| it.is_whole);
    let whole: FxHashMap<&OsStr, Time> = whole.map(|it| (&*it.path, it.seen_at)).collect();
    let is_runs = |path: &OsStr| {
        reached.is_none_or(|marks| {
            marks.contains(&mark(path, false))
                || folders_above(path).any(|above| marks.contains(&mark(above, true)))
        })
    };
    let mut new = Vec::new();
    for (top, noted) in changes.iter().filter(|(path, _)| whole.contains_key(*path)) {
        if noted.after.is_folder() && !folders_above(top).any(|above| whole.contains_key(above)) {
            let below = walk.list(top).unwrap_or_default().into_iter();
            new.reserve(below.len() + changes.len());
            let unnoted = below.filter(|(path, _)| !changes.contains_key(&**path) && is_runs(path));
            let seen_at = whole[top];
            new.extend(unnoted.map(|(path, after)| change(path, State::Absent, after, seen_at)));
        }
    }
    new.extend(changes.into_values());
    new.sort_by(|a, b| a.path.cmp(&b.path));
    new
}

/// The paths whose state is no longer that of the snapshot `before`, which the last note dates.
pub(crate) fn since_snapshot(
    contents: &Contents,
    scope: &Scope,
    before: &Listing,
    notes: &[Note],
) -> io::Result<Vec<Change>> {
    // With no note, the run was killed before its command could start.
    let Some(&Note { seen_at, .. }) = notes.last() else { return Ok(Vec::new()) };
    let was_listed = |path: &OsStr| {
        let place = before.binary_search_by(|(other, _)| other.as_os_str().cmp(path));
        place.is_ok_and(|place| matches!(before[place].1, State::Folder { .. }))
    };
    let walk = Walk { workspace: &contents.workspace, scope, was_listed: &was_listed };
    let gone = |(path, state): &(OsString, State)| {
        change(path.clone(), state.clone(), State::Absent, seen_at)
    };
    let (mut old, mut changes) = (before.iter().peekable(), Vec::new());
    for (path, after) in walk.list("".as_ref())? {
        while let Some(earlier) = old.next_if(|(other, _)| *other < path) {
            changes.push(gone(earlier));
        }
        let before = old.next_if(|(other, _)| *other == path).map_or(&State::Absent, |it| &it.1);
        if *before != after {
            changes.push(change(path, before.clone(), after, seen_at));
        }
    }
    changes.extend(old.map(gone));
    let is_closed = |it: &&Change| {
        matches!((&it.before, &it.after), (State::Folder { .. }, State::Sealed { .. }))
    };
    let closed: FxHashSet<OsString> =
        changes.iter().filter(is_closed).map(|it| it.path.clone()).collect();
    for change in changes.iter_mut().filter(|_| !closed.is_empty()) {
        if folders_above(&change.path).any(|above| closed.contains(above)) {
            change.after = State::Unseen;
        }
    }
    Ok(changes)
}

/// Leaves only real changes, and returns the passing ones.
pub(crate) fn narrow(contents: &Contents, changes: &mut Vec<Change>) -> Vec<Change> {
    seal_renamed(changes);
    // What comes to light in a folder that was sealed need not be new.
    let is_sealed = |state: &State| matches!(state, State::Sealed { .. });
    let unsealed = changes
        .iter()
        .filter(|it| is_sealed(&it.before) || (it.before == State::Absent && is_sealed(&it.after)));
    let unsealed: FxHashSet<OsString> = unsealed.map(|it| it.path.clone()).collect();
    changes.retain(|Change { path, before, .. }| {
        let is_unknown = *before == State::Absent
            && !unsealed.is_empty()
            && folders_above(path).any(|above| unsealed.contains(above));
        !is_unknown
    });
    let passing = changes.extract_if(.., |it| contents.are_alike(&it.path, &it.before, &it.after));
    passing.map(|change| Change { is_passing: true, ..change }).collect()
}

/// A sealed folder stays so under a new name, such as `node_modules.old`.
fn seal_renamed(changes: &mut [Change]) {
    let sealed = changes.iter().filter_map(|it| match it.before {
        State::Sealed { stamp, .. } => Some((stamp.identity, stamp)),
        _ => None,
    });
    let sealed: FxHashMap<_, _> = sealed.collect();
    for change in changes.iter_mut().filter(|it| it.before == State::Absent) {
        if let State::Folder { rights, identity } = change.after
            && let Some(stamp) = sealed.get(&identity)
        {
            change.after = State::Sealed { rights, stamp: *stamp };
        }
    }
}

pub(crate) fn summarize(contents: &Contents, changes: &[Change]) -> Summary {
    let mut summary = Summary::default();
    let mut index = None;
    // A file that was only moved has its size and time still.
    let arrived = changes.iter().filter_map(|it| it.after.stamp());
    let arrived = LazyCell::new(|| arrived.map(|stamp| stamp.lasting()).collect::<FxHashSet<_>>());
    for Change { path, before, after, .. } in changes {
        *match (before, after) {
            (State::Absent, _) => &mut summary.created,
            (_, State::Absent) => &mut summary.deleted,
            _ => &mut summary.modified,
        } += 1;
        let is_sealed = matches!(after, State::Sealed { .. }) && *before == State::Absent;
        summary.not_kept += u64::from(is_sealed || !contents.can_restore(before));
        let path = std::path::Path::new(path);
        let is_lost = *after == State::Absent
            && match before.stamp() {
                _ if path.is_absolute() => false,
                _ if path.ends_with(".git") => true,
                // Git removes its own files as it works.
                Some(stamp) if !path.iter().any(|name| name == ".git") => {
                    let index = index.get_or_insert_with(|| GitIndex::of(contents, changes));
                    !arrived.contains(&stamp.lasting()) && !index.holds(path, stamp)
                }
                _ => false,
            };
        summary.deleted_beyond_git += u64::from(is_lost);
        if is_lost && summary.examples_beyond_git.len() < MOST_EXAMPLES {
            summary.examples_beyond_git.push(path.to_string_lossy().into_owned().into());
        }
    }
    summary
}
