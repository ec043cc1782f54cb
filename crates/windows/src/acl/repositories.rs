//! Freeing a folder that has stopped being a repository.
//!
//! Repositories do not change their root's SID, so the denials that kept one in place would
//! outlast it. Each root therefore has a note of the repositories that were protected in it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::{digest, os_list};
use serde::{Deserialize, Serialize};

use super::journal::{Journal, Stored, VERSION};
use super::walk::{Children, Walk};
use crate::file_system::{FileSystem, Places, if_present, is_within};
use crate::plan::Plan;
use crate::security::{Ace, Effect, Sid, inherit, rights};

const SHELF: &str = "repositories";

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    #[serde(with = "os_list")]
    folders: Vec<PathBuf>,
}

/// Lifts the denials of `root`'s `sid` from the repositories that have gone since its last run.
pub(super) fn free_former<F: FileSystem>(
    walk: &Walk<F>,
    plan: &Plan,
    (root, sid): (&Path, &Sid),
) -> io::Result<()> {
    let journal = walk.journal;
    let file = journal.path(SHELF).join(&digest(&sid.to_bytes())[..32]).with_extension("json");
    let noted: BTreeSet<PathBuf> = match journal.load(&file) {
        Stored::Sound(Note { version: VERSION, folders }) => folders.into_iter().collect(),
        _ => BTreeSet::new(),
    };
    let denied = plan.grants.iter().filter(|grant| grant.kind.is_denial()).map(|grant| &grant.path);
    let is_inside = |folder: &&Path| *folder != root && is_within(folder, root);
    let repositories = denied.clone().filter(|path| path.ends_with(".git"));
    let repositories = repositories.filter_map(|git| git.parent()).filter(is_inside);
    let mut current: BTreeSet<PathBuf> = repositories.map(Path::to_owned).collect();
    if current == noted {
        return Ok(());
    }

    // One that this policy's search has merely missed may be another run's.
    let (gone, unseen): (Vec<PathBuf>, Vec<PathBuf>) =
        noted.difference(&current).cloned().partition(|folder| {
            matches!(if_present(journal.fs.inspect(&folder.join(".git"))), Ok(None))
        });
    let (mut guarded, mut spared) = (Places::default(), Places::default());
    guarded.extend(denied);
    spared.extend(&unseen);
    let is_kept = |path: &Path| guarded.has(path) || spared.reach_into(path) || spared.cover(path);
    let pin = Ace::deny(sid, rights::DELETE, inherit::NONE);
    for folder in gone.iter().filter(|folder| is_within(folder, root)) {
        for top in folder.ancestors().take_while(is_inside) {
            walk.run(top, |visit| {
                // The denial on a file with hard links guards its other names.
                if !is_kept(visit.path) && !visit.facts.has_other_names() {
                    visit.descriptor.remove(|entry| match visit.parent {
                        Some(parent) => {
                            entry.effect == Effect::Deny
                                && entry.sid == *sid
                                && !parent.passes(entry)
                        }
                        None => *entry == pin,
                    });
                }
                Ok(if top == folder { Children::Visit } else { Children::Skip })
            })?;
        }
    }
    current.extend(unseen);
    if current == noted {
        return Ok(());
    }
    journal.store(&file, &Note { version: VERSION, folders: current.into_iter().collect() })
}

/// For when no entry of ours is left.
pub(super) fn forget<F: FileSystem>(journal: &Journal<F>) -> io::Result<()> {
    journal.files(SHELF)?.iter().try_for_each(|file| journal.fs.remove(file))
}
