//! Files in folders that commands write to, perhaps at this moment.

use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicU64, Ordering};

#[cfg(unix)]
use cap_std::fs::OpenOptionsExt;
use cap_std::fs::{Dir, OpenOptions};

use crate::prepare::scratch::removal::remove;

/// No lock file is nearly so large.
const LARGEST_TEXT: u64 = 64 << 20;

/// Opens the folder `name`, making it in place of anything else.
pub(super) fn folder(parent: &Dir, name: &str) -> io::Result<Dir> {
    match parent.symlink_metadata(name) {
        Ok(found) if found.is_dir() => return parent.open_dir(name),
        Ok(_) => remove(parent, name.as_ref())?,
        Err(_) => {}
    }
    match parent.create_dir(name) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => parent.open_dir(name),
    }
}

/// Gives `name` new content, without writing into whatever is there.
pub(super) fn replace(folder: &Dir, name: &str, content: &mut impl Read) -> io::Result<()> {
    in_one_step(folder, name, |draft| {
        let file = folder.open_with(draft, OpenOptions::new().write(true).create_new(true))?;
        io::copy(content, &mut file.into_std()).map(drop)
    })
}

/// Has `make` create an entry under a new name, and then gives it `name`.
pub(super) fn in_one_step(
    folder: &Dir,
    name: &str,
    make: impl FnOnce(&str) -> io::Result<()>,
) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft = format!(".draft-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
    make(&draft).and_then(|()| folder.rename(&draft, folder, name)).inspect_err(|_| {
        // The first failure is the one to tell.
        let _ = remove(folder, draft.as_ref());
    })
}

/// The text of the plain file `name`. Anything else there is refused, without waiting.
pub(super) fn read_limited(folder: &Dir, name: &str) -> io::Result<String> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.custom_flags(libc::O_NONBLOCK);
    let found = folder.symlink_metadata(name)?;
    if !found.is_file() || found.len() > LARGEST_TEXT {
        return Err(ErrorKind::InvalidData.into());
    }
    io::read_to_string(folder.open_with(name, options.read(true))?.take(LARGEST_TEXT))
}
