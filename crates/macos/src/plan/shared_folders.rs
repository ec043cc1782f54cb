//! Apple's tools disregard `TMPDIR` for folders in `/var/folders` that all the user's programs
//! share. A suffix moves them into subfolders that belong to one workspace.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::digest;
use hedgerow_policy::{Folders, Policy, Reason, real_path};

/// The name of the workspace's subfolder in each shared folder.
pub(super) fn suffix(policy: &Policy) -> String {
    prefix(&policy.folders) + &short_digest(&policy.workspace, 12)
}

/// Every workspace's subfolders, for `hedgerow uninstall`.
pub(crate) fn all_own(folders: &Folders, shared: &[(PathBuf, Reason)]) -> Vec<PathBuf> {
    let prefix = prefix(folders);
    let entries = shared.iter().flat_map(|(folder, _)| folder.read_dir()).flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
        .map(|entry| entry.path())
        .collect()
}

/// One user may keep several sets of Hedgerow's folders, and remove one alone.
fn prefix(folders: &Folders) -> String {
    format!("hedgerow-{}-", short_digest(&real_path(&folders.scratch), 4))
}

/// Short, as socket paths must be.
fn short_digest(path: &Path, length: usize) -> String {
    digest(path.as_os_str().as_encoded_bytes())[..length].to_owned()
}
