//! A bounded search for the folders in which a program may obey something.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use hedgerow_policy::{Access, PathRules, is_rebuildable, marks_site};

/// These bounds keep a run's cost flat in the size of its roots.
const MOST_FOLDERS: usize = 500;
const MOST_ENTRIES: usize = 10_000;
/// So that one crowded folder does not use up the search.
const MOST_IN_A_FOLDER: usize = 1_000;

/// The large parts of a git folder, which hold nothing that git obeys.
const GIT_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];

pub(super) struct Found {
    pub(super) sites: BTreeSet<PathBuf>,
    /// Whether the search covered everything but dependencies and build products.
    pub(super) is_complete: bool,
}

/// Searches the writable folders under `tops`: the nearest first, and rebuildable ones last.
pub(super) fn search(rules: &PathRules, tops: Vec<PathBuf>) -> Found {
    let mut found = Found { sites: BTreeSet::new(), is_complete: true };
    let (mut near, mut rebuildable) = (VecDeque::from(tops), VecDeque::new());
    let mut entries_seen = 0;
    for _ in 0..MOST_FOLDERS {
        let is_near = !near.is_empty();
        let Some(folder) = near.pop_front().or_else(|| rebuildable.pop_front()) else { break };
        let Ok(mut entries) = folder.read_dir() else { continue };
        let is_in_git_folder = folder.iter().any(|name| name == ".git");
        let mut is_site = false;
        for entry in entries.by_ref().take(MOST_IN_A_FOLDER).flatten() {
            let name = entry.file_name();
            entries_seen += 1;
            is_site |= marks_site(&name);
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !(is_in_git_folder && GIT_DATA.iter().any(|data| name == *data))
                && rules.access(&entry.path()) == Access::Write
            {
                let is_near = is_near && !is_rebuildable(&name);
                if is_near { &mut near } else { &mut rebuildable }.push_back(entry.path());
            }
        }
        let is_crowded = entries.next().is_some();
        found.is_complete &= !(is_crowded && is_near);
        if is_site || is_crowded {
            found.sites.insert(site_of(&folder).to_owned());
        }
        if entries_seen > MOST_ENTRIES {
            break;
        }
    }
    found.is_complete &= near.is_empty();
    found
}

fn site_of(folder: &Path) -> &Path {
    folder.parent().filter(|_| folder.ends_with(".git")).unwrap_or(folder)
}
