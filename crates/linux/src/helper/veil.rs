//! The *veil*: a folder between a command's changes and the real folders, which leaves paths out.
//!
//! Landlock grants a shadowed folder whole, so it cannot hide a credential that appears there during
//! a run. The veil is in memory, as the kernel refuses one lower folder inside another.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Entry, Reason};
use rustix::fs::{self, CWD, FileType, Mode};
use rustix::io::{Errno, Result};

use super::mounting::{attach, attributes, new_file_system};
use super::places::{entries, handle};
use crate::holders::is_draft_of_a_credential;
use crate::plan::Plan;

/// Mounts at `place` the veil for those `folders` of `base` that the command is to see.
pub(super) fn mount(
    plan: &Plan,
    base: &Path,
    folders: &[PathBuf],
    place: &OwnedFd,
) -> Result<OwnedFd> {
    let veil = new_file_system("tmpfs", &[("mode", "700")], attributes(true, false))?;
    let drafts = drafts(plan, folders)?;
    for path in plan.shadows.veiled.iter().chain(&drafts) {
        if let Ok(inside) = path.strip_prefix(base) {
            // A copy without the secrets needs a file to be mounted on.
            let has_copy = plan.limits.substitutes.iter().any(|file| file.original == *path);
            make(
                &veil,
                inside,
                if has_copy { FileType::RegularFile } else { FileType::CharacterDevice },
            )?;
        }
    }
    // Before Linux 6.15, a lower folder has to be mounted somewhere.
    attach(&veil, place).map(|()| veil)
}

/// Makes `path` with its parents. An overlay takes the device for an entry that was removed.
fn make(veil: &OwnedFd, path: &Path, kind: FileType) -> Result<()> {
    let attempt = || match kind {
        FileType::Directory => fs::mkdirat(veil, path, Mode::RWXU),
        _ => fs::mknodat(veil, path, kind, Mode::empty(), 0),
    };
    match (attempt(), path.parent()) {
        (Err(Errno::NOENT), Some(parent)) => {
            make(veil, parent, FileType::Directory).and_then(|()| attempt())
        }
        // It is left out already, or something above it is.
        (Err(Errno::EXIST | Errno::NOTDIR), _) => Ok(()),
        (result, _) => result,
    }
}

/// The drafts and backups that lie beside the credentials in `folders`.
fn drafts(plan: &Plan, folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let rules = &plan.limits.rules;
    let credentials = folders.iter().flat_map(|folder| rules.below(folder));
    let credentials = credentials
        .filter(|rule| rule.reason == Reason::Credentials && rule.entry != Entry::Folder);
    let mut drafts = Vec::new();
    for holder in BTreeSet::from_iter(credentials.filter_map(|rule| rule.path.parent())) {
        let Some(folder) = handle(CWD, holder)? else { continue };
        let files = entries(&folder, usize::MAX)?.into_iter().filter(|(_, kind)| kind.is_file());
        let files = files.map(|(name, _)| holder.join(name));
        drafts.extend(files.filter(|file| is_draft_of_a_credential(rules, file)));
    }
    Ok(drafts)
}
