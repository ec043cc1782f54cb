//! Handles on files, and where in the command's tree each one is.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, UNIX_EPOCH};

use hedgerow_policy::resolved::joined;
use rustix::fs::{
    self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags, Timespec, Timestamps,
};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;
use serde::{Deserialize, Serialize};

use crate::sys::descriptors::Mapping;

pub(super) const PATH_MAX: usize = 4096;
pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const DELETED: &[u8] = b" (deleted)";
const LONGEST_TICK: Duration = Duration::from_millis(10);
const NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
pub(super) const PRESENT: Timestamps = Timestamps { last_access: NOW, last_modification: NOW };

/// Tells a file from all others that exist with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(super) device: (u32, u32),
    pub(super) inode: u64,
}

/// Also tells a file from a later one that has its inode, where the file system keeps times of birth.
pub(super) type FileKey = (Identity, Option<(i64, u32)>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) kind: FileType,
    pub(crate) identity: Identity,
    pub(super) mode: Mode,
    pub(super) owner: u32,
    pub(super) links: u32,
    /// Seconds and nanoseconds, where the file system keeps them.
    pub(super) born: Option<(i64, u32)>,
    pub(super) mount: u64,
}

impl Facts {
    pub(crate) fn of(file: impl AsFd) -> Result<Self> {
        Self::at(file, "")
    }

    /// A folder has a link for each folder in it, on most file systems.
    pub(crate) fn may_be_empty_folder(&self) -> bool {
        self.kind.is_dir() && self.links <= 2
    }

    pub(super) fn key(&self) -> FileKey {
        (self.identity, self.born)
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
            Self::Inside(path) => Self::Inside(joined(path, name)),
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

    /// What is there. Fails if the folder's permissions do not tell, as they may a moment later.
    pub(super) fn occupant(&self) -> Result<Option<Facts>> {
        match self.facts() {
            Err(Errno::NOENT | Errno::NAMETOOLONG) => Ok(None),
            facts => facts.map(Some),
        }
    }

    /// Fails as the kernel does for a name that nothing could be made at, whoever asked.
    pub(super) fn require_free(&self) -> Result<()> {
        match self.facts() {
            Ok(_) => Err(Errno::EXIST),
            Err(Errno::NOENT) if !is_in_proc(&self.folder)? => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    /// A handle on what is there, a link being itself.
    pub(super) fn handle(&self) -> Result<(OwnedFd, Facts)> {
        let flags = HANDLE | OFlags::NOFOLLOW;
        let file = fs::openat(&self.folder, self.bare_name(), flags, Mode::empty())?;
        Facts::of(&file).map(|facts| (file, facts))
    }
}

/// This process's view of `/proc`.
pub(super) struct Handles {
    pub(super) proc: OwnedFd,
    /// The folder of this process's descriptors.
    pub(super) own: OwnedFd,
    /// When the first of the command's files could be made, and where such a file counts as being if
    /// its path is too long to name and its permissions keep this process from finding out more.
    unplaced: Option<((i64, u32), PathBuf)>,
    /// Mounts that have been seen to be part of the command's tree.
    mounts_inside: RwLock<HashSet<u64>>,
}

impl Handles {
    pub(super) fn new(workspace: Option<&Path>) -> Result<Self> {
        // Files are stamped by a clock that can lag by a tick.
        let now = (UNIX_EPOCH.elapsed().unwrap_or_default()).saturating_sub(LONGEST_TICK);
        let unplaced =
            workspace.map(|it| ((now.as_secs() as i64, now.subsec_nanos()), it.join("…")));
        let proc = fs::open("/proc", HANDLE, Mode::empty())?;
        let own = fs::openat(&proc, "self/fd", HANDLE, Mode::empty())?;
        Ok(Self { proc, own, unplaced, mounts_inside: RwLock::default() })
    }

    pub(super) fn reopen(&self, file: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
        fs::openat(&self.own, DecInt::from_fd(file), flags, Mode::empty())
    }

    pub(super) fn identify(&self, file: OwnedFd) -> Result<Object> {
        let facts = Facts::of(&file)?;
        Ok(Object { location: self.locate(&file, &facts)?, file, facts })
    }

    pub(super) fn locate(&self, file: &OwnedFd, facts: &Facts) -> Result<Location> {
        let mut text = match fs::readlinkat(&self.own, DecInt::from_fd(file), Vec::new()) {
            Err(Errno::NAMETOOLONG) if facts.kind.is_dir() => {
                return self.locate_deep(file).or_else(|_| self.place_by_age(facts));
            }
            Err(Errno::NAMETOOLONG) => {
                match facts.kind.is_file().then(|| self.long_path_of(file)) {
                    Some(Ok(text)) => text,
                    _ => return self.place_by_age(facts),
                }
            }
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
        if self.mounts_inside.read().unwrap_or_else(PoisonError::into_inner).contains(&facts.mount)
        {
            return true;
        }
        let nameable = &text[..text.len().min(PATH_MAX - 1)];
        let above = nameable.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
        let is_on_mount = |text| facts_at(text).is_some_and(|found| found.mount == facts.mount);
        let is_inside = is_on_mount(text) || is_on_mount(&text[..above]);
        if is_inside {
            self.mounts_inside.write().unwrap_or_else(PoisonError::into_inner).insert(facts.mount);
        }
        is_inside
    }

    fn place_by_age(&self, facts: &Facts) -> Result<Location> {
        let unplaced = self.unplaced.as_ref().filter(|(since, _)| facts.born >= Some(*since));
        unplaced.map(|(_, path)| Location::Inside(path.clone())).ok_or(Errno::NAMETOOLONG)
    }

    /// The kernel spells out a path of any length only for a file that is mapped into memory.
    fn long_path_of(&self, file: &OwnedFd) -> Result<Vec<u8>> {
        let readable = self.reopen(file, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC);
        let mapping = Mapping::of(readable.map_err(|_| Errno::NAMETOOLONG)?)?;
        let maps = std::fs::read("/proc/self/maps").map_err(|_| Errno::NAMETOOLONG)?;
        let start = format!("{:08x}-", mapping.address());
        let line =
            maps.split(|byte| *byte == b'\n').find(|line| line.starts_with(start.as_bytes()));
        let path = line.and_then(|line| Some(&line[line.iter().position(|byte| *byte == b'/')?..]));
        // That is how it writes a line break, so the path would be in doubt.
        let is_plain = |path: &&[u8]| !path.windows(4).any(|part| part == br"\012");
        path.filter(is_plain).map(<[u8]>::to_vec).ok_or(Errno::NAMETOOLONG)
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
