//! A bounded search for the folders in which a program may obey something.

use std::collections::{BTreeSet, VecDeque};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hedgerow_policy::{Access, PathRules, is_rebuildable, marks_checkout};

/// These bounds keep a run's cost flat in the size of its roots.
const MOST_FOLDERS: usize = 500;
const MOST_ENTRIES: usize = 10_000;
/// So that one crowded folder does not use up the search.
const MOST_IN_A_FOLDER: usize = 1_000;

/// The large parts of a git folder, which hold nothing that git obeys.
const GIT_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];

pub(super) struct Found {
    pub(super) checkouts: BTreeSet<PathBuf>,
    /// Whether the search covered everything but dependencies and build products.
    pub(super) is_complete: bool,
}

/// Searches the writable folders under `tops`: first those that changed `since` a time, then the
/// nearest, and rebuildable ones last.
pub(super) fn search(rules: &PathRules, tops: Vec<PathBuf>, since: Option<SystemTime>) -> Found {
    let mut found = Found { checkouts: BTreeSet::new(), is_complete: true };
    let (mut changed, mut near, mut rebuildable) =
        (VecDeque::from(tops), VecDeque::new(), VecDeque::new());
    let mut entries_seen = 0;
    for _ in 0..MOST_FOLDERS {
        let next = changed.pop_front().or_else(|| near.pop_front());
        let is_near = next.is_some();
        let Some(folder) = next.or_else(|| rebuildable.pop_front()) else { break };
        let Ok(mut entries) = folder.read_dir() else { continue };
        let is_in_git_folder = folder.iter().any(|name| name == ".git");
        let mut is_checkout = false;
        for entry in entries.by_ref().take(MOST_IN_A_FOLDER).flatten() {
            let name = entry.file_name();
            entries_seen += 1;
            is_checkout |= marks_checkout(&name);
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !(is_in_git_folder && GIT_DATA.iter().any(|data| name == *data))
                && rules.access(&entry.path()) == Access::Write
            {
                let is_new = |since| entry.metadata().is_ok_and(|found| has_changed(&found, since));
                let queue = match () {
                    () if !is_near || is_rebuildable(&name) => &mut rebuildable,
                    () if since.is_some_and(is_new) => &mut changed,
                    () => &mut near,
                };
                queue.push_back(entry.path());
            }
        }
        let is_crowded = entries.next().is_some();
        found.is_complete &= !(is_crowded && is_near);
        if is_checkout || is_crowded {
            found.checkouts.insert(checkout_of(&folder).to_owned());
        }
        if entries_seen > MOST_ENTRIES {
            break;
        }
    }
    found.is_complete &= changed.is_empty() && near.is_empty();
    found
}

fn checkout_of(folder: &Path) -> &Path {
    folder.parent().filter(|_| folder.ends_with(".git")).unwrap_or(folder)
}

pub(super) fn has_changed(found: &Metadata, since: SystemTime) -> bool {
    // Files are stamped by a coarser clock.
    changed_at(found)
        .is_none_or(|at| since.duration_since(at).unwrap_or_default() < Duration::from_millis(20))
}

/// The time that a command cannot set back, where the system has one.
fn changed_at(found: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let time =
            Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(time)
    }
    #[cfg(not(unix))]
    found.modified().ok().max(found.created().ok())
}
