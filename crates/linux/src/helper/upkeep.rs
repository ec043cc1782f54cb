//! The keeper's work while a run with namespaces lasts: following the user's changes.
//!
//! A credential that the user's tools create or replace is already unreadable, as it has no
//! grant. It gets a mask again, which also covers its size and a folder's names. A harmless file
//! saved beside it has no grant either, and is covered with a link to a place that has one.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirEntryExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hedgerow_policy::Access;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::mounting::CommandTree;
use super::shelf::Shelf;
use crate::holders::{CLOCK_LAG, age, change_time, is_draft_of_a_credential, may_be_since_launch};
use crate::plan::reading::hidden;
use crate::plan::{Mount, Plan};
use crate::sys::folder_changes::FolderChanges;

/// Most commands end before the first look.
const FIRST_LOOK: Duration = Duration::from_millis(20);
/// For the changes that nothing announces.
const NEXT_LOOK: Duration = Duration::from_millis(250);
/// A file of a new name may be a credential on its way to being renamed, until it is this old.
const SETTLED: Duration = Duration::from_millis(400);

/// A folder whose entries were granted one by one.
struct Holder {
    path: PathBuf,
    /// Its time at the last look, unless a file in it has yet to settle.
    changed: Option<SystemTime>,
    /// The inode of each file that the command can read. `None` before the first look.
    readable: Option<HashMap<PathBuf, u64>>,
}

/// Returns once init, at the other end of `link`, has ended.
pub(super) fn until_the_end(plan: &Plan, link: &UnixStream) {
    if has_ended(link, None, None, plan.has_namespaces().then_some(FIRST_LOOK)) {
        return;
    }
    let Ok(tree) = CommandTree::over_root() else {
        while !has_ended(link, None, None, None) {}
        return;
    };
    let mounts = File::open("/proc/self/mountinfo").ok();
    let mut holders = holders(plan);
    let changes = FolderChanges::watch(holders.iter().map(|holder| &*holder.path)).ok();
    let mut shelf = Shelf::new(&tree, &plan.mounts);
    let masked = masked(plan);
    loop {
        changes.iter().for_each(FolderChanges::acknowledge);
        for step in &plan.mounts {
            if let Mount::Substitute(substitute) = step
                && tree.is_uncovered_file(&substitute.original)
                && shelf.redirect(&substitute.original, &substitute.copy).is_err()
            {
                // It may be going again; the next look will tell.
                let _ = tree.mask(&substitute.original);
            }
        }
        let mut has_changed = false;
        for holder in &mut holders {
            has_changed |= holder.show_saved_files(plan, &mut shelf);
        }
        let due = masked.iter().filter(|(_, has_only_its_mask)| has_changed || *has_only_its_mask);
        due.for_each(|(path, _)| tree.renew_mask(path));
        let signals = changes.as_ref().map(FolderChanges::descriptor);
        if has_ended(link, mounts.as_ref(), signals, Some(NEXT_LOOK)) {
            return;
        }
    }
}

/// Waits for the end of init, a change or `limit`.
fn has_ended(
    link: &UnixStream,
    mounts: Option<&File>,
    changes: Option<&OwnedFd>,
    limit: Option<Duration>,
) -> bool {
    let mut watched = vec![PollFd::new(link, PollFlags::IN)];
    watched.extend(mounts.map(|mounts| PollFd::new(mounts, PollFlags::PRI)));
    watched.extend(changes.map(|changes| PollFd::new(changes, PollFlags::IN)));
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    rustix::event::poll(&mut watched, limit.as_ref()).is_ok() && !watched[0].revents().is_empty()
}

/// The paths that get a mask, each with whether Landlock leaves it readable without one.
fn masked(plan: &Plan) -> Vec<(&Path, bool)> {
    let rules = &plan.limits.rules;
    let outside = hidden(rules).filter(|(_, is_in_root)| plan.limits_reading && !is_in_root);
    let ungranted: BTreeSet<&Path> = outside.map(|(rule, _)| &*rule.path).collect();
    let has_other_cover = |path: &Path| {
        plan.limits.substitutes.iter().any(|file| file.original == path)
            || plan.mounts.iter().any(|step| matches!(step, Mount::Seal(target) if target == path))
    };
    let paths = rules.iter().filter(|rule| rule.access == Access::Hidden).map(|rule| &*rule.path);
    paths
        .filter(|path| rules.access_above(path) != Access::Hidden && !has_other_cover(path))
        .map(|path| (path, !ungranted.contains(path)))
        .collect()
}

fn holders(plan: &Plan) -> Vec<Holder> {
    let rules = &plan.limits.rules;
    let outside = hidden(rules).filter(|(_, is_in_root)| plan.limits_reading && !is_in_root);
    let above: BTreeSet<&Path> =
        outside.flat_map(|(rule, _)| rule.path.ancestors().skip(1)).collect();
    let existing =
        above.into_iter().filter(|path| rules.access(path) == Access::Read && path.is_dir());
    existing.map(|path| Holder { path: path.to_owned(), changed: None, readable: None }).collect()
}

impl Holder {
    /// Says whether the folder has changed since the last look, or since launch.
    fn show_saved_files(&mut self, plan: &Plan, shelf: &mut Shelf) -> bool {
        let Some(changed) = fs::metadata(&self.path).ok().map(|found| change_time(&found)) else {
            return false;
        };
        if self.changed == Some(changed) {
            return false;
        }
        // A second change within one tick of the clock would leave the time as it is.
        self.changed = (age(changed) > CLOCK_LAG).then_some(changed);
        let (rules, is_old) = (&plan.limits.rules, |time| !may_be_since_launch(&plan.limits, time));
        let is_first_look = self.readable.is_none();
        let readable = self.readable.get_or_insert_default();
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())) {
            let (path, inode) = (entry.path(), entry.ino());
            if readable.get(&path) == Some(&inode)
                || rules.access(&path) != Access::Read
                || is_draft_of_a_credential(rules, &path)
            {
                continue;
            }
            let time = || entry.metadata().map_or(SystemTime::now(), |found| change_time(&found));
            if is_first_look && (is_old(changed) || is_old(time())) {
                readable.insert(path, inode);
            } else if !readable.contains_key(&path) && age(time()) < SETTLED {
                self.changed = None;
            } else if shelf.show(&path, inode).is_ok() {
                readable.insert(path, inode);
            }
        }
        !is_old(changed)
    }
}
