//! Hearing that an entry of some folder was made or renamed.
//!
//! This uses dnotify. Unlike inotify, it has no limit for each user, and closing it takes no time.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Result;

use super::signals;

const CREATE: u32 = 0x4;
const RENAME: u32 = 0x10;
const MULTISHOT: u32 = 0x8000_0000;

/// For a process of one thread that has `SIGIO` blocked.
pub(crate) struct FolderChanges {
    pending: OwnedFd,
    _folders: Vec<OwnedFd>,
}

impl FolderChanges {
    /// Passes over the folders that cannot be watched.
    pub(crate) fn watch<'a>(folders: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let pending = signals::pending_descriptor(signals::set_of(libc::SIGIO))?;
        // The caller still needs descriptors to act on a change.
        let room = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let watch = |path| {
            let folder = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
            // SAFETY: takes no pointer.
            let result = unsafe {
                libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, CREATE | RENAME | MULTISHOT)
            };
            (result == 0).then_some(folder)
        };
        let most = room.map_or(usize::MAX, |room| room as usize / 4);
        Ok(Self { pending, _folders: folders.filter_map(watch).take(most).collect() })
    }

    /// Is readable from a change until [`Self::acknowledge`].
    pub(crate) fn descriptor(&self) -> &OwnedFd {
        &self.pending
    }

    pub(crate) fn acknowledge(&self) {
        signals::take_pending(libc::SIGIO);
    }
}
