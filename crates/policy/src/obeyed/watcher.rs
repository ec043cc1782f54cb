//! Picking, from all that a command changes, the few folders to check when it ends.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::grounds::{is_in_rebuildable, is_scratch};
use super::table::{is_rebuildable, starts_a_row};
use super::triggers::{Fingerprint, fingerprints};
use crate::git::programs::is_hook_name;
use crate::paths::resolved;
use crate::{Access, Entry, PathRules};

/// What makes a folder a git folder, and what git obeys in one.
const IN_GIT_FOLDER: [&str; 7] =
    ["HEAD", "objects", "refs", "config", "config.worktree", "commondir", "hooks"];
const GIT_STATES: [&str; 2] = ["rebase-merge", "sequencer"];
/// How many names the table's longest path has.
const LONGEST_ROW: usize = 4;

/// What a back end tells the check that follows a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// The command is about to change what a program would obey in this folder.
    Checkout {
        /// The folder, in a form that every format keeps exact.
        folder: OsString,
        /// The triggers that it held until now.
        known: Vec<Fingerprint>,
    },
    /// The command is about to move a folder here, from where nothing is checked.
    Arrival(OsString),
    /// The command may write unseen in this folder, which held nothing of the user's at first.
    Granted(OsString),
    /// Nobody will say what the command changes, so the roots have to be searched.
    Unwatched,
}

/// Sees one run's writes before they happen.
#[derive(Debug, Default)]
pub struct Watcher(Mutex<Noted>);

#[derive(Debug, Default)]
struct Noted {
    checkouts: BTreeSet<PathBuf>,
    /// Nothing in these is the user's.
    arrivals: BTreeSet<PathBuf>,
}

impl Watcher {
    /// To be called before `path` is created or written. For most paths it only compares names.
    pub fn before_change(&self, rules: &PathRules, path: &Path) -> Vec<Change> {
        let mut names = resolved::names(path).rev().take(LONGEST_ROW).enumerate();
        let is_selected = names.any(|(height, name)| match height {
            0 => marks_checkout(name) || is_read_by_git(name),
            1 => is_one_of(&GIT_STATES, name) || starts_a_row(name),
            _ => starts_a_row(name),
        });
        if !is_selected || rules.access(path) != Access::Write || is_scratch(rules, path) {
            return Vec::new();
        }
        // Held while reading, so that no other thread's write gets in first.
        let mut noted = self.noted();
        let mut changes = Vec::new();
        for checkout in checkouts_of(rules, path) {
            if noted.checkouts.insert(checkout.to_owned()) {
                let is_new = checkout.ancestors().any(|above| noted.arrivals.contains(above));
                let known = if is_new { Vec::new() } else { fingerprints(checkout, rules) };
                changes.push(Change::Checkout { folder: checkout.into(), known });
            }
        }
        changes
    }

    /// To be called before `from` is renamed to `to`.
    pub fn before_move(&self, rules: &PathRules, from: &Path, to: &Path) -> Vec<Change> {
        let mut changes = self.before_change(rules, from);
        changes.extend(self.before_change(rules, to));
        if is_scratch(rules, to) {
            return changes;
        }
        let mut noted = self.noted();
        for checkout in moved(&noted.checkouts, from, to) {
            noted.checkouts.insert(checkout.clone());
            changes.push(Change::Checkout { folder: checkout.into(), known: Vec::new() });
        }
        let mut arrivals = moved(&noted.arrivals, from, to);
        // With no rule, it is the command's own in a temp folder that it shares with the host.
        let was_unchecked = is_scratch(rules, from)
            || rules.closest(from).is_none()
            || from.ancestors().any(|above| noted.arrivals.contains(above))
            || (is_in_rebuildable(rules, from) && !is_in_rebuildable(rules, to));
        if was_unchecked && Entry::at(from) == Entry::Folder {
            arrivals.push(to.to_owned());
        }
        for folder in arrivals {
            noted.arrivals.insert(folder.clone());
            changes.push(Change::Arrival(folder.into()));
        }
        changes
    }

    fn noted(&self) -> MutexGuard<'_, Noted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a folder that holds `name` may be one in which a program obeys something.
pub fn marks_checkout(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
        || is_one_of(&IN_GIT_FOLDER, name)
        || is_one_of(&GIT_STATES, name)
        || starts_a_row(name)
}

/// Whether a repository's configuration could lead git to a file of this name in the work tree.
fn is_read_by_git(name: &OsStr) -> bool {
    is_hook_name(name) || is_one_of(&[".gitconfig", "gitconfig"], name)
}

fn is_one_of(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The checkouts whose triggers a change to `path` could alter.
pub(super) fn checkouts_of<'a>(rules: &PathRules, path: &'a Path) -> Vec<&'a Path> {
    let name_of = |path: &'a Path| path.file_name().unwrap_or_default();
    let is_dependency = path.iter().any(is_rebuildable) && is_in_rebuildable(rules, path);
    let mut checkouts = Vec::new();
    for (height, entry) in path.ancestors().take(LONGEST_ROW).enumerate() {
        let name = name_of(entry);
        let marks = match height {
            _ if starts_a_row(name) => !is_dependency && rules.access_above(entry) == Access::Write,
            0 => marks_checkout(name),
            1 => {
                is_one_of(&GIT_STATES, name)
                    || (is_one_of(&["hooks"], name) && is_hook_name(name_of(path)))
            }
            _ => false,
        };
        checkouts.extend(entry.parent().filter(|_| marks));
    }
    if is_read_by_git(name_of(path)) {
        let above = path.ancestors().skip(1).take_while(|top| rules.access(top) == Access::Write);
        checkouts.extend(above.filter(|top| Entry::at(&top.join(".git")) != Entry::Absent));
    }
    let work_tree =
        |checkout: &'a Path| checkout.parent().filter(|_| is_one_of(&[".git"], name_of(checkout)));
    checkouts.into_iter().map(|checkout| work_tree(checkout).unwrap_or(checkout)).collect()
}

/// Where those of `paths` that lie in `from` will be once it is `to`.
fn moved(paths: &BTreeSet<PathBuf>, from: &Path, to: &Path) -> Vec<PathBuf> {
    let later = paths.range::<Path, _>((Bound::Included(from), Bound::Unbounded));
    let inside = later.map_while(|path| path.strip_prefix(from).ok());
    inside.map(|inside| to.components().chain(inside.components()).collect()).collect()
}
