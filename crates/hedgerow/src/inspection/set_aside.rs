//! Moving a file out of a program's sight, where another run's command may be at work.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use hedgerow_policy::{Access, PathRules, SetAside, Suspect};

use crate::prepare::scratch::removal::restore_owner_access;

/// Renames the finding's file. Where only some lines were at fault, the rest takes its place.
pub(super) fn set_aside(rules: &PathRules, suspect: &Suspect) -> SetAside {
    let Suspect { path, contents, .. } = suspect;
    let attempt = || {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        let (folder, name) = (open_folder(rules, folder)?, Path::new(name));
        let mut names = (1_u64..).map(|n| name.with_added_extension(format!("set-aside-{n}")));
        let aside = names.find(|name| folder.symlink_metadata(name).is_err()).unwrap_or_default();
        folder.rename(name, &folder, &aside)?;
        let is_replaced = contents
            .as_ref()
            .is_some_and(|(old, new)| replace(&folder, &aside, old, name, new).is_ok());
        io::Result::Ok((path.with_file_name(aside), is_replaced))
    };
    match attempt() {
        Ok((aside, false)) => suspect.told(Some(&aside), ""),
        Ok((aside, true)) => suspect.told(Some(&aside), "; its other lines stay in place"),
        Err(error) => suspect.told(None, &format!(", and cannot be moved: {error}")),
    }
}

/// Writes `new` at `name`, provided that `aside` is the file that `old` was read from.
fn replace(folder: &Dir, aside: &Path, old: &[u8], name: &Path, new: &[u8]) -> io::Result<()> {
    let found = folder.symlink_metadata(aside)?;
    let mut content = Vec::new();
    if found.is_file() {
        folder.open(aside)?.take(old.len() as u64 + 1).read_to_end(&mut content)?;
    }
    if content != old {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut file = folder.open_with(name, OpenOptions::new().write(true).create_new(true))?;
    file.set_permissions(found.permissions())?;
    file.write_all(new)
}

/// Gives the user back the way to `folder` if a command locked it to keep the check out, and says
/// whether one had.
pub(super) fn unlock(rules: &PathRules, folder: &Path) -> bool {
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let is_locked = folder.join(".").read_dir().is_err_and(is_denied);
    if is_locked {
        let _ = open_folder(rules, folder);
    }
    is_locked
}

/// Opens `folder` name by name from its root, so that no link leads elsewhere.
fn open_folder(rules: &PathRules, folder: &Path) -> io::Result<Dir> {
    let root = folder.ancestors().filter(|above| rules.access(above) == Access::Write).last();
    let root = root.ok_or(io::ErrorKind::PermissionDenied)?;
    let start = root.parent().unwrap_or(root);
    let mut open = Dir::open_ambient_dir(start, ambient_authority())?;
    for name in folder.iter().skip(start.iter().count()).map(PathBuf::from) {
        if !open.symlink_metadata(&name)?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        // The folder may be another user's, and open to this one all the same.
        let _ = restore_owner_access(&open, &name);
        open = open.open_dir(&name)?;
    }
    Ok(open)
}
