//! Deciding what an undo does to each path.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use hedgerow_policy::resolved::folders_above;

use crate::contents::Contents;
use crate::git_folders;
use crate::state::{Change, Rights, Stamp, State};
use crate::steps::{Reversal, Step, Steps};
use crate::walk::{Scope, Walk};

fn step(current: State, wanted: State) -> Step {
    Step { current, wanted, source: None, is_carried_off: false }
}

/// The steps that take the `chosen` ones of `changes` back. What gets none is entered in `reversal`.
pub(crate) fn plan(
    contents: &Contents,
    changes: &[Change],
    chosen: impl Fn(&OsStr) -> bool,
    force: bool,
    reversal: &mut Reversal,
) -> Steps {
    let (mut steps, respelled) = (Steps::new(), respelled(changes));
    for Change { path, before, after, is_in_doubt, .. } in
        changes.iter().filter(|it| chosen(&it.path))
    {
        let current = match contents.workspace.observe(path) {
            Ok(_) if respelled.contains(&**path) && !contents.workspace.is_spelled_so(path) => {
                State::Absent
            }
            Ok(State::Folder { identity, .. }) if matches!(after, State::Sealed { stamp, .. } if stamp.identity == identity && *before == State::Absent) => {
                after.clone()
            }
            Ok(current) => current,
            Err(error) => {
                reversal.failed.push((path.into(), error.to_string()));
                continue;
            }
        };
        if contents.are_alike(path, &current, before) {
            continue;
        }
        let is_as_left = match (&current, after) {
            (State::Sealed { .. }, State::Sealed { .. }) | (_, State::Unseen) => true,
            // These two are as far as an interrupted undo may have got.
            (State::Absent, _) if before.is_folder() != after.is_folder() => true,
            (State::Folder { rights, .. }, _) if !after.is_folder() => {
                before.is_folder() && before.mode().map(|mode| mode | 0o700) == Some(rights.mode)
            }
            _ => !is_in_doubt && contents.are_alike(path, &current, after),
        };
        if is_as_left || force {
            steps.insert(path.clone(), step(current, before.clone()));
        } else {
            reversal.conflicts.push(path.into());
        }
    }
    if force {
        empty_displaced_folders(contents, &mut steps);
    }
    git_folders::spare_those_in_use(contents, changes, force, &mut steps, reversal);
    find_sources(contents, &mut steps);
    steps.retain(|path, step| {
        let is_possible = step.source.is_some()
            || contents.can_restore(&step.wanted)
            || step.is_in_place(contents);
        reversal.not_kept.extend((!is_possible).then(|| path.into()));
        is_possible
    });
    spare_occupied_folders(contents, &mut steps, reversal);
    provide_folders(contents, changes, &mut steps, reversal);
    steps
}

/// The paths that differ from another in case alone. Some disks take them for the same.
fn respelled(changes: &[Change]) -> HashSet<&OsStr> {
    let mut spellings: HashMap<String, Vec<&OsStr>> = HashMap::new();
    for Change { path, .. } in changes {
        spellings.entry(path.to_string_lossy().to_lowercase()).or_default().push(path);
    }
    spellings.into_values().filter(|paths| paths.len() > 1).flatten().collect()
}

/// What tells a file or a sealed folder again after a rename.
fn likeness(state: &State) -> Option<Stamp> {
    match state {
        State::File { stamp, .. } => Some(stamp.lasting()),
        State::Sealed { stamp, .. } => {
            Some(Stamp { size: u64::MAX, modified: 0, ..stamp.lasting() })
        }
        _ => None,
    }
}

fn find_sources(contents: &Contents, steps: &mut Steps) {
    let leaving = steps.iter().filter(|(_, step)| step.wanted == State::Absent);
    let mut leaving: HashMap<Stamp, OsString> =
        leaving.filter_map(|(path, step)| Some((likeness(&step.current)?, path.clone()))).collect();
    let mut sources = Vec::new();
    for step in steps.values_mut().filter(|step| step.current == State::Absent) {
        if !contents.can_restore(&step.wanted) {
            step.source = likeness(&step.wanted).and_then(|it| leaving.remove(&it));
            sources.extend(step.source.clone());
        }
    }
    for source in sources {
        steps.entry(source).and_modify(|step| step.is_carried_off = true);
    }
}

/// Adds the removal of all that lies in a folder whose place a file or a link is to take.
fn empty_displaced_folders(contents: &Contents, steps: &mut Steps) {
    let is_displaced = |step: &Step| {
        step.current.is_folder()
            && matches!(step.wanted, State::File { .. } | State::Link { .. })
            && contents.can_restore(&step.wanted)
    };
    let displaced = steps.iter().filter(|(_, step)| is_displaced(step));
    for folder in displaced.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
        let scope = Scope::new([(folder.clone().into(), true)]);
        let walk = Walk { workspace: &contents.workspace, scope: &scope, was_listed: &|_| false };
        for (path, current) in walk.list(&folder).unwrap_or_default().into_iter().skip(1) {
            steps.insert(path, step(current, State::Absent));
        }
    }
}

/// A folder goes only once it is empty.
fn spare_occupied_folders(contents: &Contents, steps: &mut Steps, reversal: &mut Reversal) {
    let doomed = steps.iter().rev().filter(|(_, step)| {
        step.current.is_folder() && !step.wanted.is_folder() && !step.is_carried_off
    });
    for path in doomed.map(|(path, _)| PathBuf::from(path)).collect::<Vec<_>>() {
        let is_leaving = |name: OsString| {
            steps.get(path.join(name).as_os_str()).is_some_and(|it| it.wanted == State::Absent)
        };
        let entries = contents.workspace.folder(&path).and_then(|folder| folder.entries());
        let is_closed = entries.is_err();
        if entries.is_ok_and(|mut all| all.all(|it| it.is_ok_and(|it| is_leaving(it.file_name()))))
        {
            continue;
        }
        match steps.remove(path.as_os_str()) {
            Some(Step { current: State::Sealed { .. }, .. }) => reversal.not_kept.push(path),
            _ if is_closed => reversal.not_kept.push(path),
            Some(Step { wanted: State::Absent, .. }) => {}
            _ => reversal.conflicts.push(path),
        }
    }
}

/// Adds the folders that are missing above what comes back. Where a file or a link has taken a
/// folder's place, nothing comes back.
fn provide_folders(
    contents: &Contents,
    changes: &[Change],
    steps: &mut Steps,
    reversal: &mut Reversal,
) {
    let arriving = steps.iter().filter(|(_, it)| it.current == State::Absent);
    for path in arriving.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
        let mut missing = Vec::new();
        let has_place = folders_above(&path).find_map(|above| match steps.get(above) {
            Some(step) => Some(step.wanted.is_folder()),
            None => match contents.workspace.observe(above) {
                Ok(State::Absent) => {
                    missing.push(above.to_owned());
                    None
                }
                state => Some(state.is_ok_and(|state| state.is_folder())),
            },
        });
        if has_place == Some(false) {
            // Its source must then stay too.
            let source = steps.remove(&path).and_then(|step| step.source);
            source.iter().for_each(|source| drop(steps.remove(source)));
            reversal.conflicts.push(Path::new(&path).into());
            continue;
        }
        for folder in missing {
            let recorded = changes.iter().find(|it| it.path == folder && it.before.is_folder());
            let owner = steps[&path].wanted.rights();
            let usual = Rights { mode: 0o755, ..owner.unwrap_or(Rights::UNOWNED) };
            let rights = recorded.and_then(|it| it.before.rights()).unwrap_or(usual);
            steps.insert(folder, step(State::Absent, State::Folder { rights, identity: 0 }));
        }
    }
}
