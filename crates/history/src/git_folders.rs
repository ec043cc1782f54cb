//! Keeping an undo from breaking a repository that has been used since.
//!
//! A later commit, branch or stash needs the objects that the run made, although it leaves their
//! files as they were. So that these are unchanged does not show that they can go.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::contents::Contents;
use crate::state::{Change, LONGEST_TICK, State, Time};
use crate::steps::{Reversal, Steps};
use crate::walk::{Scope, Walk};

/// The outermost git folder that `path` is or lies in.
fn git_folder_of(path: &OsStr) -> Option<&Path> {
    let is_git = |name: &OsStr| name.as_encoded_bytes().ends_with(b".git");
    Path::new(path).ancestors().filter(|folder| folder.file_name().is_some_and(is_git)).last()
}

/// Drops the steps that would remove objects from such a repository. If the run made the
/// repository, all of it stays as a conflict, unless the undo is forced.
pub(crate) fn spare_those_in_use(
    contents: &Contents,
    changes: &[Change],
    force: bool,
    steps: &mut Steps,
    reversal: &mut Reversal,
) {
    let mut first_changes: HashMap<PathBuf, Time> = HashMap::new();
    for Change { path, before, seen_at, .. } in changes {
        if let Some(folder) = git_folder_of(path).filter(|_| *before == State::Absent) {
            let first = first_changes.entry(folder.into()).or_insert(*seen_at);
            *first = (*first).min(*seen_at);
        }
    }
    for (folder, first_change) in first_changes {
        if !is_in_use(contents, &folder, first_change - LONGEST_TICK, steps) {
            continue;
        }
        let is_new = steps.get(folder.as_os_str()).is_some_and(|it| it.wanted == State::Absent);
        if is_new && !force {
            steps.retain(|path, _| !Path::new(path).starts_with(&folder));
            reversal.conflicts.retain(|path| !path.starts_with(&folder));
            reversal.conflicts.push(folder);
        } else if !is_new {
            steps.retain(|path, step| step.wanted != State::Absent || !is_object(&folder, path));
        }
    }
}

fn is_object(folder: &Path, path: &OsStr) -> bool {
    let inside = Path::new(path).strip_prefix(folder);
    inside.is_ok_and(|inside| inside.iter().any(|name| name == "objects"))
}

/// Whether the repository has a file that has changed `since`, and that `steps` leave as it is.
fn is_in_use(contents: &Contents, folder: &Path, since: Time, steps: &Steps) -> bool {
    let scope = Scope::new([(folder.to_owned(), true)]);
    let walk = Walk { workspace: &contents.workspace, scope: &scope, was_listed: &|_| true };
    let listing = walk.list(folder.as_os_str()).unwrap_or_default();
    listing.iter().any(|(path, state)| {
        state.last_change() >= since && !is_object(folder, path) && !steps.contains_key(path)
    })
}
