//! Opening and listing the places that get grants, with every link refused.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, RawDir, ResolveFlags};
use rustix::io::{Errno, Result};

/// `None` for what has gone, is out of reach or has become a link.
pub(super) fn handle(folder: impl AsFd, path: &Path) -> Result<Option<OwnedFd>> {
    let opened = match fs::openat2(
        &folder,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    ) {
        // On old kernels, an enclosing run withholds that call.
        Err(Errno::NOSYS) => open_stepwise(folder, path),
        opened => opened,
    };
    match opened {
        Ok(place) => Ok(Some(place)),
        Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => Err(errno),
        Err(_) => Ok(None),
    }
}

fn open_stepwise(folder: impl AsFd, path: &Path) -> Result<OwnedFd> {
    let step = |folder: BorrowedFd, name: &OsStr| {
        let next = fs::openat(
            folder,
            name,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        if FileType::from_raw_mode(fs::fstat(&next)?.st_mode).is_symlink() {
            Err(Errno::LOOP)
        } else {
            Ok(next)
        }
    };
    let mut names = path.iter();
    let first = step(folder.as_fd(), names.next().unwrap_or_default())?;
    names.try_fold(first, |here, name| step(here.as_fd(), name))
}

/// The names and types of up to `most` entries of `folder`.
pub(super) fn entries(folder: &OwnedFd, most: usize) -> Result<Vec<(PathBuf, FileType)>> {
    let mut found = Vec::new();
    let listing = match fs::openat(folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
    {
        Ok(listing) => listing,
        Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => return Err(errno),
        Err(_) => return Ok(found),
    };
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut reader = RawDir::new(listing, &mut buffer);
    while found.len() < most
        && let Some(Ok(entry)) = reader.next()
    {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        found.extend((name != "." && name != "..").then(|| (name.into(), entry.file_type())));
    }
    Ok(found)
}
