//! Carrying out a plan's mounts.
//!
//! The command's tree is a copy laid over the host's. Absolute paths go on naming the host's
//! until this process changes its root, so sources need no descriptors held in advance. Every
//! path is opened with links refused: the plan has none, so one that appears was planted.

use std::cell::Cell;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags as Attributes, MountPropagationFlags,
    MoveMountFlags, OpenTreeFlags,
};

use super::failure::{failed, withheld};
use crate::plan::Mount;
use crate::plan::reading::Substitute;
use crate::protocol::Failure;
use crate::sys::namespaces::restrict_mount;

const READ_ONLY: Attributes = Attributes::MOUNT_ATTR_RDONLY;
const NO_DEVICES: Attributes = Attributes::MOUNT_ATTR_NODEV;

pub(super) struct CommandTree {
    top: OwnedFd,
    /// The last folder's mask, since a copy is quicker to make than a file system.
    last_mask: Cell<Option<OwnedFd>>,
}

/// A writable overlay on `base`, of which the command sees only `folders`.
pub(super) struct Overlay {
    pub(super) mount: OwnedFd,
    /// Where it goes in the host's tree, for overlapping runs to find.
    pub(super) place: PathBuf,
    pub(super) base: PathBuf,
    pub(super) folders: Vec<PathBuf>,
}

/// Builds the tree, whose first step is [`Mount::Root`], and makes it this process's root.
pub(super) fn build(mounts: &[Mount], overlays: Vec<Overlay>) -> std::result::Result<(), Failure> {
    let Some((&Mount::Root { is_writable, has_devices }, steps)) = mounts.split_first() else {
        return Ok(());
    };
    let tree = CommandTree::copy_of_hosts(attributes(is_writable, has_devices))
        .map_err(withheld("mount a read-only tree"))?;
    // Only now: in the copy, a whole overlay would show the hidden files with no mask on them.
    for Overlay { mount, place, folders, .. } in &overlays {
        let attached = open(CWD, place, OFlags::empty()).and_then(|place| attach(mount, &place));
        attached.map_err(|_| Failure::NoShadows(folders.iter().map(Into::into).collect()))?;
    }
    steps.iter().try_for_each(|step| tree.apply(step, &overlays))?;
    let entered = rustix::process::fchdir(&tree.top).and_then(|()| rustix::process::chroot("."));
    entered.map_err(withheld("enter the new tree"))
}

pub(super) fn attributes(is_writable: bool, has_devices: bool) -> Attributes {
    let mut attributes = Attributes::MOUNT_ATTR_NOSUID;
    attributes.set(READ_ONLY, !is_writable);
    attributes.set(NO_DEVICES, !has_devices);
    attributes
}

impl CommandTree {
    fn new(top: OwnedFd) -> Self {
        Self { top, last_mask: Cell::default() }
    }

    fn copy_of_hosts(attributes: Attributes) -> Result<Self> {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let top = open(CWD, "/".as_ref(), OFlags::empty())?;
        let copy = copy(&top, attributes)?;
        attach(&copy, &top)?;
        Ok(Self::new(copy))
    }

    /// The tree that init has laid over this process's root. Going up lands on it.
    pub(super) fn over_root() -> Result<Self> {
        open(CWD, "/..".as_ref(), OFlags::empty()).map(Self::new)
    }

    fn apply(&self, step: &Mount, overlays: &[Overlay]) -> std::result::Result<(), Failure> {
        let (result, path) = match step {
            Mount::Root { .. } => return Ok(()),
            Mount::Processes { is_writable } => {
                let proc = new_file_system(
                    "proc",
                    &[],
                    attributes(*is_writable, false) | Attributes::MOUNT_ATTR_NOEXEC,
                );
                return proc
                    .and_then(|proc| attach(&proc, &self.open("/proc".as_ref())?))
                    .map_err(withheld("mount /proc"));
            }
            Mount::Terminals => return self.terminals().map_err(withheld("mount /dev/pts")),
            Mount::Bind { source, target, is_writable, needs_place } => {
                match self.bind(source, target, *is_writable, *needs_place) {
                    // What has just gone needs no mount: it is absent, like any other.
                    Err(Errno::NOENT) if !is_writable => return Ok(()),
                    result => (result, target),
                }
            }
            Mount::Shadow(folder) => {
                let refusal = |_| Failure::NoShadows(vec![folder.into()]);
                return self.shadow(folder, overlays).map_err(refusal);
            }
            Mount::Memory { target, mode } => (self.memory(target, *mode), target),
            Mount::Seal(target) => (
                self.open(target).and_then(|mount| restrict_mount(mount, READ_ONLY, false)),
                target,
            ),
            Mount::Mask(target) => match self.mask(target) {
                Err(Errno::NOENT) => return Ok(()),
                result => (result, target),
            },
            Mount::Substitute(substitute) => match self.substitute(substitute) {
                Err(Errno::NOENT) => return Ok(()),
                result => (result, &substitute.original),
            },
            Mount::Pin(path) => match open(CWD, path, OFlags::NOFOLLOW) {
                Err(Errno::NOENT) => return Ok(()),
                place => (
                    place.and_then(|place| attach(&copy(&place, Attributes::empty())?, &place)),
                    path,
                ),
            },
        };
        result.map_err(failed(format_args!("mount {}", shown(path))))
    }

    /// Masks `path` if something is there, uncovered.
    pub(super) fn renew_mask(&self, path: &Path) {
        if self.open(path).is_ok_and(|place| !is_mask(&place)) {
            // It may be going again; the next look will tell.
            let _ = self.mask(path);
        }
    }

    pub(super) fn open(&self, path: &Path) -> Result<OwnedFd> {
        open(&self.top, path.strip_prefix("/").unwrap_or(path), OFlags::empty())
    }

    fn bind(
        &self,
        source: &Path,
        target: &Path,
        is_writable: bool,
        needs_place: bool,
    ) -> Result<()> {
        if !is_writable && !needs_place {
            // Protecting covers what is there, and so cannot bring in more of the host's.
            let place = self.open(target)?;
            return attach(&copy(&place, READ_ONLY)?, &place);
        }
        let mount = copy(
            &open(CWD, source, OFlags::empty())?,
            attributes(is_writable, source.starts_with("/dev")),
        )?;
        let place = if needs_place {
            self.make_place(target, is_folder(&mount)?)
        } else {
            self.open(target)
        };
        attach(&mount, &place?)
    }

    fn shadow(&self, folder: &PathBuf, overlays: &[Overlay]) -> Result<()> {
        let overlay = overlays.iter().find(|it| it.folders.contains(folder)).ok_or(Errno::NOENT)?;
        let inside = Path::new(".").join(folder.strip_prefix(&overlay.base).unwrap_or(folder));
        let source = open(&overlay.mount, &inside, OFlags::DIRECTORY)?;
        attach(&copy(&source, attributes(true, false))?, &self.make_place(folder, true)?)
    }

    /// A command can write to the copy's folder. If it has left no file there, a mask will do.
    fn substitute(&self, Substitute { original, copy: source }: &Substitute) -> Result<()> {
        match open(CWD, source, OFlags::empty()) {
            Ok(file) if FileType::from_raw_mode(fs::fstat(&file)?.st_mode).is_file() => {
                attach(&copy(&file, attributes(false, false))?, &self.open(original)?)
            }
            _ => self.mask(original),
        }
    }

    /// Whether a file is at `path` with no mount on it.
    pub(super) fn is_uncovered_file(&self, path: &Path) -> bool {
        let stat = |place| fs::statx(place, "", AtFlags::EMPTY_PATH, fs::StatxFlags::TYPE);
        self.open(path).and_then(stat).is_ok_and(|stat| {
            FileType::from_raw_mode(stat.stx_mode.into()).is_file()
                && !stat.stx_attributes.contains(fs::StatxAttributes::MOUNT_ROOT)
        })
    }

    fn memory(&self, target: &Path, mode: u32) -> Result<()> {
        let mount =
            new_file_system("tmpfs", &[("mode", &format!("{mode:o}"))], attributes(true, false))?;
        attach(&mount, &self.make_place(target, true)?)
    }

    pub(super) fn mask(&self, target: &Path) -> Result<()> {
        let (place, sealed) = (self.open(target)?, attributes(false, false));
        if !is_folder(&place)? {
            // A device on a mount without devices refuses even root, and tools pass over it quietly.
            let device = open(CWD, "/dev/null".as_ref(), OFlags::empty())?;
            return attach(&copy(&device, sealed)?, &place);
        }
        // The last one cannot be copied if the user has since removed its folder.
        let copied = self.last_mask.take().and_then(|last| copy(&last, sealed).ok());
        let cover =
            copied.map_or_else(|| new_file_system("tmpfs", &[("mode", "0")], sealed), Ok)?;
        attach(&cover, &place)?;
        self.last_mask.set(Some(cover));
        Ok(())
    }

    fn terminals(&self) -> Result<()> {
        let mount = new_file_system(
            "devpts",
            &[("ptmxmode", "0666"), ("mode", "0620")],
            attributes(true, true),
        )?;
        attach(&mount, &self.make_place("/dev/pts".as_ref(), true)?)?;
        let links = [
            ("dev/ptmx", "pts/ptmx"),
            ("dev/fd", "/proc/self/fd"),
            ("dev/stdin", "/proc/self/fd/0"),
            ("dev/stdout", "/proc/self/fd/1"),
            ("dev/stderr", "/proc/self/fd/2"),
        ];
        links.into_iter().try_for_each(|(link, text)| fs::symlinkat(text, &self.top, link))
    }

    /// Opens `target`, making it and its parents if need be. In the temp folder, an earlier
    /// command may have left something else in the way.
    pub(super) fn make_place(&self, target: &Path, wants_folder: bool) -> Result<OwnedFd> {
        let found = self.open(target).and_then(|place| Ok((is_folder(&place)?, place)));
        let (Some(parent), Some(name)) = (target.parent(), target.file_name()) else {
            return Err(Errno::INVAL);
        };
        let in_the_way = match found {
            Ok((is_folder, place)) if is_folder == wants_folder => return Ok(place),
            Ok((true, _)) => Some(AtFlags::REMOVEDIR),
            Ok(_) | Err(Errno::LOOP) => Some(AtFlags::empty()),
            Err(_) => None,
        };
        let folder = self.make_place(parent, true)?;
        in_the_way.map_or(Ok(()), |flags| fs::unlinkat(&folder, name, flags))?;
        let made = if wants_folder {
            fs::mkdirat(&folder, name, Mode::from(0o755))
        } else {
            fs::mknodat(&folder, name, FileType::RegularFile, Mode::RUSR, 0)
        };
        match made {
            // An overlapping run may have been quicker.
            Ok(()) | Err(Errno::EXIST) => self.open(target),
            Err(errno) => Err(errno),
        }
    }
}

/// Whether `path` is covered by a run's mask.
pub(crate) fn is_masked(path: &Path) -> bool {
    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).is_ok_and(|place| is_mask(&place))
}

fn is_mask(place: &OwnedFd) -> bool {
    let (Ok(stat), Ok(system)) = (fs::fstat(place), fs::fstatvfs(place)) else { return false };
    let kind = FileType::from_raw_mode(stat.st_mode);
    let is_cover = kind.is_char_device()
        || (kind.is_dir() && stat.st_mode & 0o777 == 0 && system.f_bfree == system.f_blocks);
    is_cover && system.f_flag.contains(fs::StatVfsMountFlags::RDONLY)
}

pub(super) fn open(folder: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd> {
    fs::openat2(
        folder,
        path,
        flags | OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn is_folder(place: &OwnedFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(fs::fstat(place)?.st_mode).is_dir())
}

pub(super) fn copy(place: &OwnedFd, attributes: Attributes) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let copy = mount::open_tree(
        place,
        "",
        flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE,
    )?;
    restrict_mount(&copy, attributes, true)?;
    Ok(copy)
}

pub(super) fn new_file_system(
    kind: &str,
    options: &[(&str, &str)],
    attributes: Attributes,
) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options
        .iter()
        .try_for_each(|(key, value)| mount::fsconfig_set_string(&context, *key, *value))?;
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

pub(super) fn attach(mount: &OwnedFd, place: &OwnedFd) -> Result<()> {
    let by_handle =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(mount, "", place, "", by_handle)
}
