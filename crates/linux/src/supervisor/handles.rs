//! Handles on files, and where in the command's tree each one is.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;
use serde::{Deserialize, Serialize};

pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
pub(super) const DELETED: &[u8] = b" (deleted)";

/// Tells a file from all others that exist with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(super) device: (u32, u32),
    pub(super) inode: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) kind: FileType,
    pub(crate) identity: Identity,
    pub(super) mode: Mode,
    pub(super) owner: u32,
    pub(super) links: u32,
    /// Seconds and nanoseconds, where the file system keeps them.
    pub(super) born: Option<(i64, u32)>,
    mount: u64,
}

impl Facts {
    pub(crate) fn of(file: impl AsFd) -> Result<Self> {
        Self::at(file, "")
    }

    /// Does not follow a last link.
    pub(super) fn at(folder: impl AsFd, name: impl rustix::path::Arg) -> Result<Self> {
        // Asking for no more spares the file system from bringing sizes and times up to date.
        let wanted = StatxFlags::TYPE
            | StatxFlags::MODE
            | StatxFlags::UID
            | StatxFlags::INO
            | StatxFlags::NLINK;
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_DONT_SYNC;
        let stat = fs::statx(folder, name, flags, wanted | StatxFlags::BTIME | StatxFlags::MNT_ID)?;
        Ok(Self {
            kind: FileType::from_raw_mode(stat.stx_mode.into()),
            identity: Identity {
                device: (stat.stx_dev_major, stat.stx_dev_minor),
                inode: stat.stx_ino,
            },
            mode: Mode::from_raw_mode(stat.stx_mode.into()),
            owner: stat.stx_uid,
            links: stat.stx_nlink,
            born: (stat.stx_mask & StatxFlags::BTIME.bits() != 0)
                .then_some((stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec)),
            mount: stat.stx_mnt_id,
        })
    }
}

/// Where something is.
#[derive(Clone, Debug)]
pub(super) enum Location {
    /// Absolute, and free of links.
    Inside(PathBuf),
    /// In another tree, such as the host's, from which a descriptor came. No rule covers it.
    Foreign(PathBuf),
    /// A pipe, a socket or a file in memory.
    Nowhere,
}

impl Location {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Inside(path) => Some(path),
            _ => None,
        }
    }

    pub(super) fn join(&self, name: &Path) -> Self {
        match self {
            Self::Inside(path) => Self::Inside(path.join(name)),
            Self::Foreign(path) => Self::Foreign(path.join(name)),
            Self::Nowhere => Self::Foreign(name.to_owned()),
        }
    }
}

/// A name in a folder, which may be taken or not.
pub(super) struct Entry {
    pub(super) folder: OwnedFd,
    /// With its trailing slash, if it had one.
    pub(super) name: Vec<u8>,
    pub(super) location: Location,
    /// Whether the path had neither a link nor `..`.
    pub(super) is_plain: bool,
}

/// Something that exists.
pub(super) struct Object {
    pub(super) file: OwnedFd,
    pub(super) facts: Facts,
    pub(super) location: Location,
}

impl Entry {
    pub(super) fn bare_name(&self) -> &[u8] {
        self.name.strip_suffix(b"/").unwrap_or(&self.name)
    }

    /// Whether it is `.` or `..`, which no call can make, remove or rename.
    pub(super) fn is_dots(&self) -> bool {
        matches!(self.bare_name(), b"." | b"..")
    }

    pub(super) fn facts(&self) -> Result<Facts> {
        Facts::at(&self.folder, self.bare_name())
    }
}

/// This process's view of `/proc`.
pub(super) struct Handles {
    proc: OwnedFd,
    /// The folder of this process's descriptors.
    pub(super) own: OwnedFd,
    /// Mounts that have been seen to be part of the command's tree.
    mounts_inside: RefCell<HashSet<u64>>,
}

impl Handles {
    pub(super) fn new() -> Result<Self> {
        let proc = fs::open("/proc", HANDLE, Mode::empty())?;
        let own = fs::openat(&proc, "self/fd", HANDLE, Mode::empty())?;
        Ok(Self { proc, own, mounts_inside: RefCell::default() })
    }

    /// The text of a link in `/proc`.
    pub(super) fn read_link(&self, link: &str) -> Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.proc, link, Vec::new())?.into_bytes())
    }

    pub(super) fn reopen(&self, file: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
        fs::openat(&self.own, DecInt::from_fd(file), flags, Mode::empty())
    }

    pub(super) fn locate(&self, file: &OwnedFd, facts: &Facts) -> Result<Location> {
        let mut text = match fs::readlinkat(&self.own, DecInt::from_fd(file), Vec::new()) {
            Err(Errno::NAMETOOLONG) if facts.kind.is_dir() => return self.locate_deep(file),
            text => text?.into_bytes(),
        };
        if !text.starts_with(b"/") {
            return Ok(Location::Nowhere);
        }
        let is_at =
            |text: &[u8]| facts_at(text).is_some_and(|found| found.identity == facts.identity);
        if text.ends_with(DELETED) && !is_at(&text) {
            text.truncate(text.len() - DELETED.len());
        }
        let is_inside = self.is_mounted_inside(&text, facts) || is_at(&text);
        let path = PathBuf::from(OsString::from_vec(text));
        Ok(match () {
            () if is_inside => Location::Inside(path),
            () if facts.links == 0 => Location::Nowhere,
            () => Location::Foreign(path),
        })
    }

    /// The kernel names a file by its own tree, where `/tmp` may be another folder.
    fn is_mounted_inside(&self, text: &[u8], facts: &Facts) -> bool {
        let mut known = self.mounts_inside.borrow_mut();
        let parent =
            &text[..text.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1)];
        let is_on_mount = |text| facts_at(text).is_some_and(|found| found.mount == facts.mount);
        known.contains(&facts.mount)
            || ((is_on_mount(text) || is_on_mount(parent)) && known.insert(facts.mount))
    }

    /// No rule's path is too long to name, so such a folder fares as its nameable ancestor's child.
    fn locate_deep(&self, folder: &OwnedFd) -> Result<Location> {
        let mut above = fs::openat(folder, "..", HANDLE, Mode::empty())?;
        while fs::readlinkat(&self.own, DecInt::from_fd(&above), Vec::new())
            == Err(Errno::NAMETOOLONG)
        {
            above = fs::openat(&above, "..", HANDLE, Mode::empty())?;
        }
        Ok(self.locate(&above, &Facts::of(&above)?)?.join("…".as_ref()))
    }
}

/// Opens a handle on the absolute `path`, refusing every link.
pub(super) fn open_plainly(path: impl rustix::path::Arg, flags: OFlags) -> Result<OwnedFd> {
    fs::openat2(CWD, path, HANDLE | flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn facts_at(path: &[u8]) -> Option<Facts> {
    open_plainly(path, OFlags::NOFOLLOW).and_then(Facts::of).ok()
}

/// A path that leads this process to `file`, for calls that take no handle.
pub(super) fn path_of(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

pub(super) fn is_in_proc(file: &OwnedFd) -> Result<bool> {
    Ok(fs::fstatfs(file)?.f_type == fs::PROC_SUPER_MAGIC)
}
