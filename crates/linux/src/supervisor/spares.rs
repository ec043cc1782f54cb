//! Empty folders that Landlock grants before the command starts, to stand in for those it makes.
//!
//! No grant can be added later, and in a granted folder a call needs no more than a glance. The
//! folders wait on a shelf among Hedgerow's own files, which one run holds at a time.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{self, CWD, FlockOperation, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::handles::{Entry, Facts, HANDLE, Identity, PRESENT, path_of};

/// At about 5 µs of start-up each.
const PER_SHELF: usize = 8;
/// More runs than this at once go without.
const SHELVES: usize = 32;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// The inode flags that only tell how a folder is stored: indexed, in extents or inline.
const STORAGE_FLAGS: u32 = 0x1000 | 0x8_0000 | 0x1000_0000;

pub(crate) struct Spares {
    /// Locked, since this run's grants stay on whatever another would take from it.
    shelf: OwnedFd,
    /// In the host's tree, where it shares a mount with the shelf.
    workspace: OwnedFd,
    workspace_path: PathBuf,
    /// The place of each on the shelf.
    unused: Mutex<Vec<(usize, Identity)>>,
}

impl Spares {
    /// Takes a free shelf in `runs`. `None` if folders could not be moved from there to `workspace`.
    pub(crate) fn reserve(runs: &Path, workspace: &Path) -> Option<Self> {
        let handle = fs::open(workspace, HANDLE | OFlags::DIRECTORY, Mode::empty()).ok()?;
        if Facts::of(&handle).ok()?.mount != Facts::at(CWD, runs).ok()?.mount {
            return None;
        }
        let lock = |number| {
            let shelf = open_or_make(CWD, &runs.join(format!("spares-{number}")))?;
            fs::flock(&shelf, FlockOperation::NonBlockingLockExclusive).map(|()| shelf)
        };
        let shelf =
            (0..SHELVES).map(lock).find(|shelf| !matches!(shelf, Err(Errno::AGAIN)))?.ok()?;
        let workspace_path = workspace.to_owned();
        Some(Self { shelf, workspace: handle, workspace_path, unused: Mutex::default() })
    }

    pub(crate) fn shelf(&self) -> BorrowedFd<'_> {
        self.shelf.as_fd()
    }

    /// Fills the shelf as far as it can be, and has `grant` grant each folder.
    pub(crate) fn stock(&self, grant: impl Fn(&OwnedFd) -> Result<()>) -> Result<()> {
        for place in 0..PER_SHELF {
            let Ok(folder) = open_or_make(&self.shelf, place.to_string().as_ref()) else { break };
            grant(&folder)?;
            self.unused().push((place, Facts::of(&folder)?.identity));
        }
        Ok(())
    }

    /// The folders that are granted, wherever they may come to be.
    pub(super) fn identities(&self) -> Vec<Identity> {
        self.unused().iter().map(|(_, identity)| *identity).collect()
    }

    /// Whether one is left that could go to `path`.
    pub(super) fn may_serve(&self, path: &Path) -> bool {
        !self.unused().is_empty() && path.starts_with(&self.workspace_path)
    }

    /// Moves a spare to the free `entry`, if it is then what `mkdir` would have made with `mode`.
    pub(super) fn put_at(&self, entry: &Entry, mode: Mode) -> Option<Identity> {
        let way = entry.location.path()?.parent()?.strip_prefix(&self.workspace_path).ok()?;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
        let way = Path::new(".").join(way);
        let parent = fs::openat2(&self.workspace, way, FOLDER, Mode::empty(), resolve).ok()?;
        if Facts::of(&parent).ok()?.identity != Facts::of(&entry.folder).ok()?.identity {
            return None;
        }
        let (place, identity) = self.unused().pop()?;
        let spare = fs::openat(&self.shelf, DecInt::new(place), FOLDER, Mode::empty()).ok()?;
        // A command that raced could have written to it, in this run or another.
        if fs::Dir::read_from(&spare).ok()?.nth(2).is_some() {
            // If it stays, it is passed over again next time.
            let _ = std::fs::remove_dir_all(format!("{}/{place}", path_of(&self.shelf)));
            return None;
        }
        let name = entry.bare_name();
        let moved = passes_on_the_same(&parent, &spare)
            && fs::fchmod(&spare, mode).and_then(|()| fs::futimens(&spare, &PRESENT)).is_ok()
            && fs::renameat_with(
                &self.shelf,
                DecInt::new(place),
                &parent,
                name,
                RenameFlags::NOREPLACE,
            )
            .is_ok();
        if !moved {
            self.unused().push((place, identity));
        }
        moved.then_some(identity)
    }

    fn unused(&self) -> MutexGuard<'_, Vec<(usize, Identity)>> {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn open_or_make(folder: impl AsFd, name: &Path) -> Result<OwnedFd> {
    let open = || fs::openat(&folder, name, FOLDER, Mode::empty());
    open().or_else(|_| fs::mkdirat(&folder, name, Mode::RWXU).and_then(|()| open()))
}

/// Whether a folder made in `parent` would have inherited just what `spare` has: no set-group-id bit
/// and no access list, and the same group, flags and security labels.
fn passes_on_the_same(parent: &OwnedFd, spare: &OwnedFd) -> bool {
    let heritage = |folder: &OwnedFd| {
        let stat = fs::fstat(folder).ok().filter(|stat| stat.st_mode & libc::S_ISGID == 0)?;
        let flags = fs::ioctl_getflags(folder).map(|flags| flags.bits() & !STORAGE_FLAGS);
        let (mut names, mut value, mut labels) = ([0; 1024], [0; 1024], Vec::new());
        let length = fs::flistxattr(folder, &mut names).ok()?;
        for name in names[..length].split(|byte| *byte == 0) {
            if name.starts_with(b"security.") {
                let length = fs::fgetxattr(folder, name, &mut value).ok()?;
                labels.push((name.to_vec(), value[..length].to_vec()));
            } else if !name.is_empty() && !name.starts_with(b"user.") {
                return None;
            }
        }
        Some((stat.st_gid, flags, labels))
    };
    let is_own = fs::fstat(spare).is_ok_and(|stat| {
        (stat.st_uid, stat.st_gid)
            == (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
    });
    is_own && heritage(parent).is_some_and(|inherited| Some(inherited) == heritage(spare))
}
