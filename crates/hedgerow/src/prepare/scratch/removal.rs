//! Removing what a hostile command may have made: any depth, any modes, links anywhere.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

/// Bounds the open folders and the stack. Deeper folders are moved up to be removed later.
const DEEPEST: usize = 16;

/// Like [`remove`], for an absolute path in a folder that no command controls.
pub(crate) fn remove_path(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    remove(&Dir::open_ambient_dir(parent, ambient_authority())?, name.as_ref())
}

/// Removes `name` from `parent` with all that it holds, following no link. It may be absent.
pub(crate) fn remove(parent: &Dir, name: &Path) -> io::Result<()> {
    match parent.symlink_metadata(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(found) if !found.is_dir() => remove_leaf(parent, name),
        Ok(_) => {
            restore_owner_access(parent, name)?;
            let top = parent.open_dir(name)?;
            let mut removal = Removal { top: &top, moved_up: 0 };
            loop {
                let before = removal.moved_up;
                removal.empty(&top, 0)?;
                if removal.moved_up == before {
                    break;
                }
            }
            // Windows keeps a folder for as long as it is open.
            drop(top);
            parent.remove_dir(name)
        }
    }
}

struct Removal<'a> {
    top: &'a Dir,
    moved_up: u64,
}

impl Removal<'_> {
    fn empty(&mut self, folder: &Dir, depth: usize) -> io::Result<()> {
        for entry in folder.entries()? {
            let name = PathBuf::from(entry?.file_name());
            if !folder.symlink_metadata(&name)?.is_dir() {
                remove_leaf(folder, &name)?;
                continue;
            }
            restore_owner_access(folder, &name)?;
            if depth == DEEPEST {
                folder.rename(&name, self.top, self.unused_name())?;
            } else {
                self.empty(&folder.open_dir(&name)?, depth + 1)?;
                folder.remove_dir(&name)?;
            }
        }
        Ok(())
    }

    fn unused_name(&mut self) -> String {
        loop {
            self.moved_up += 1;
            let name = format!("deep-{}", self.moved_up);
            if self.top.symlink_metadata(&name).is_err() {
                return name;
            }
        }
    }
}

fn remove_leaf(parent: &Dir, name: &Path) -> io::Result<()> {
    // On Windows a link to a folder is removed as a folder.
    parent.remove_file(name).or_else(|error| parent.remove_dir(name).map_err(|_| error))
}

/// Lets the owner list and change the folder `name` again, if a command took that away.
pub(crate) fn restore_owner_access(parent: &Dir, name: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use cap_std::fs::{Permissions, PermissionsExt};
        let mode = parent.symlink_metadata(name)?.permissions().mode();
        if mode & 0o700 != 0o700 {
            parent.set_permissions(name, Permissions::from_mode(mode | 0o700))?;
        }
    }
    #[cfg(windows)]
    let _no_modes_here = (parent, name);
    Ok(())
}
