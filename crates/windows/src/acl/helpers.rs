//! Knowing whether a command has changed the executables that setup runs as an administrator.
//!
//! They may well lie in a workspace: the folder that the archive was unpacked to, a virtual
//! environment, `node_modules`. So their digests are noted before that first becomes writable.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::digest;

use super::journal::Journal;
use crate::file_system::{FileSystem, Shape, is_within};
use crate::plan::Plan;
use crate::security::{Ace, Descriptor, Sid, rights};

pub(crate) const RUNNER: &str = "hedgerow-runner.exe";
pub(crate) const SETUP: &str = "hedgerow-setup.exe";

/// The part of the way to `file` that a confined command could have changed, if any.
pub(crate) fn open_part<'a>(fs: &impl FileSystem, file: &'a Path) -> io::Result<Option<&'a Path>> {
    let is_in_a_root = |list: &Descriptor| list.entries().iter().any(Ace::is_rules_right);
    for (height, path) in file.ancestors().enumerate() {
        let is_open = match fs.inspect(path) {
            Ok((facts, list)) if height < 2 => {
                facts.shape == Shape::Link
                    || is_in_a_root(&list)
                    || list.granted(&[Sid::EVERYONE], false) & rights::CHANGE != 0
            }
            // In a root, a command can make a folder whose list shows nothing of that.
            Ok((_, list)) => is_in_a_root(&list),
            Err(error) if height >= 2 && error.kind() == io::ErrorKind::PermissionDenied => false,
            Err(error) => return Err(error),
        };
        if is_open {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Notes the helpers beside this program, if `plan` is the first to make them writable.
pub(super) fn vouch<F: FileSystem>(journal: &Journal<F>, plan: &Plan) -> io::Result<()> {
    let (fs, folder) = (journal.fs, journal.fs.own_folder()?);
    if !plan.roots().any(|root| is_within(&folder, &root.path)) {
        return Ok(());
    }
    for name in [RUNNER, SETUP] {
        let file = folder.join(name);
        if open_part(fs, &file)?.is_none() {
            fs.write(&voucher(journal, name, &fs.read(&file)?), b"")?;
        }
    }
    Ok(())
}

/// Whether the helper `name` had this `content` when no command could have changed it.
pub(crate) fn is_vouched_for<F: FileSystem>(
    journal: &Journal<F>,
    name: &str,
    content: &[u8],
) -> bool {
    journal.fs.read(&voucher(journal, name, content)).is_ok()
}

fn voucher<F: FileSystem>(journal: &Journal<F>, name: &str, content: &[u8]) -> PathBuf {
    journal.path("helpers").join(digest(&[name.as_bytes(), content].concat()))
}
