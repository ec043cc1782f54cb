//! Making the overlays that show tools' folders copy-on-write.
//!
//! The kernel does not allow for one upper folder in two overlays. So each keeper holds a lock
//! for every overlay that it has, and an overlapping run copies that keeper's mount. The runs then
//! also see each other's downloads, and their tools' locks work.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags, XattrFlags};
use rustix::io::Errno;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, FsPickFlags, MountPropagationFlags};
use rustix::process;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::mounting::{Overlay, attributes, copy, open};
use super::sharing::is_keeper;
use super::{catch_up, veil};
use crate::plan::{Plan, Shadows, number_for};
use crate::protocol::Failure;
use crate::sys::descriptors::{Lock, lock_holder, try_lock};

/// Held alone until a run's overlays are in place.
const MOUNTING: i64 = 0;
/// Held by every run that has one. Each overlay also has a byte of its own, further on.
const IN_USE: i64 = 1;
/// In milliseconds, for a run that is starting and for one that is ending.
const PATIENCE: (u32, u32) = (5000, 200);
const OVERLAY_MAGIC: rustix::fs::FsWord = 0x794c_7630;

/// A keeper's claim on its workspace's shadows.
pub(super) struct Claim<'a> {
    plan: &'a Plan,
    locks: File,
    /// The stores of the overlays that this run has made itself.
    made: Vec<PathBuf>,
}

impl<'a> Claim<'a> {
    /// Keeps other runs from mounting until [`Self::settle`]. `None` if there are no shadows.
    pub(super) fn open(plan: &'a Plan) -> Result<Option<Self>, Failure> {
        let shadows = &plan.shadows;
        if shadows.folders.is_empty() {
            return Ok(None);
        }
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let open = || options.open(shadows.store.join("locks"));
        let locks = open().or_else(|_| make_folder(&shadows.store).and_then(|()| open()));
        let is_locked = |locks: &File| {
            let attempt = || match try_lock(locks, MOUNTING, Lock::Exclusive) {
                Err(Errno::AGAIN | Errno::ACCESS) => None,
                result => Some(result.is_ok()),
            };
            patiently(PATIENCE.0, attempt) == Some(true)
        };
        let locks = locks.ok().filter(is_locked).ok_or_else(|| refusal(&shadows.folders))?;
        Ok(Some(Self { plan, locks, made: Vec::new() }))
    }

    /// That of an overlapping run, whose mounts can be copied only from there.
    pub(super) fn user_namespace(&self) -> Option<OwnedFd> {
        let keeper = lock_holder(&self.locks, IN_USE).ok()??;
        let namespace = File::open(format!("/proc/{keeper}/ns/user")).ok()?;
        is_keeper(keeper).then(|| namespace.into())
    }

    /// The overlays, not yet attached. Needs this run's own mount namespace.
    pub(super) fn overlays(&mut self) -> Result<Vec<Overlay>, Failure> {
        let Shadows { folders, home, to_catch_up, .. } = &self.plan.shadows;
        // Root's copies of the host's mounts would pass a new one on to the host.
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .map_err(|_| refusal(folders))?;
        if !to_catch_up.is_empty() && lock_holder(&self.locks, IN_USE) == Ok(None) {
            catch_up::with_real_folders(&self.plan.shadows);
        }
        let home_mount = facts(home).map(|facts| facts.stx_mnt_id);
        // For others, the kernel itself refuses to leave out what is mounted inside.
        let mount_points = if process::geteuid().is_root() { mount_points() } else { Vec::new() };
        let (mut in_home, mut alone, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for folder in folders {
            let is_inside = |point: &PathBuf| point != folder && point.starts_with(folder);
            let group = match facts(folder).filter(can_be_copied_up) {
                _ if mount_points.iter().any(is_inside) => &mut refused,
                Some(facts) if folder.starts_with(home) && Some(facts.stx_mnt_id) == home_mount => {
                    &mut in_home
                }
                Some(_) => &mut alone,
                None => &mut refused,
            };
            group.push(folder.clone());
        }
        let mut overlays = Vec::new();
        if !in_home.is_empty() {
            match self.overlay(home, &in_home) {
                Ok(overlay) => overlays.push(overlay),
                // Another run has it, so overlays of the single folders would not be the same.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    refused.extend(in_home);
                }
                Err(_) => alone.extend(in_home),
            }
        }
        for folder in alone {
            match self.overlay(&folder, std::slice::from_ref(&folder)) {
                Ok(overlay) => overlays.push(overlay),
                Err(_) => refused.push(folder),
            }
        }
        if refused.is_empty() { Ok(overlays) } else { Err(refusal(&refused)) }
    }

    /// Lets the next run in, now that the overlays are attached.
    pub(super) fn settle(&self) {
        // At worst the next run waits in vain, and does without.
        let _ = try_lock(&self.locks, MOUNTING, Lock::Released);
    }

    fn overlay(&mut self, base: &Path, folders: &[PathBuf]) -> io::Result<Overlay> {
        let store = self.plan.shadows.store.join(format!("{:x}", number_for(base)));
        let place = store.join("merged");
        let byte = IN_USE + 1 + (number_for(base) >> 34) as i64;
        let attempt = || match lock_holder(&self.locks, byte) {
            Ok(Some(keeper)) => borrow(keeper, &place).ok().map(Some),
            Ok(None) => Some(None),
            Err(_) => None,
        };
        let mount = match patiently(PATIENCE.1, attempt).ok_or(io::ErrorKind::ResourceBusy)? {
            Some(borrowed) => borrowed,
            None => {
                self.made.push(store.clone());
                let upper = self.plan.shadows.changes_to(base);
                let existing = || {
                    let [upper, work, place] =
                        [&upper, &store.join("work"), &place].map(|it| handle(it));
                    Ok::<_, Errno>((upper?, work?, place?))
                };
                let (upper, work, place) =
                    existing().or_else(|_| furnish(&store, &upper).and_then(|()| existing()))?;
                let lower = [veil::mount(self.plan, base, folders, &place)?, handle(base)?];
                // A run that was killed early has left its mark.
                create(&lower, &upper, &work).or_else(|_| {
                    tidy(&store);
                    create(&lower, &upper, &work)
                })?
            }
        };
        [byte, IN_USE].iter().try_for_each(|byte| try_lock(&self.locks, *byte, Lock::Shared))?;
        Ok(Overlay { mount, place, base: base.to_owned(), folders: folders.to_vec() })
    }

    /// For init, which inherits no lock.
    pub(super) fn leave_to_keeper(mut self) {
        self.made.clear();
    }

    /// Clears away what mounting has left in the store.
    pub(super) fn tidy(&mut self) {
        self.made.drain(..).for_each(|store| tidy(&store));
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.tidy();
    }
}

fn refusal(folders: &[PathBuf]) -> Failure {
    Failure::NoShadows(folders.iter().map(Into::into).collect())
}

fn patiently<T>(milliseconds: u32, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    (0..milliseconds).find_map(|_| {
        attempt().or_else(|| {
            std::thread::sleep(Duration::from_millis(1));
            None
        })
    })
}

fn facts(folder: &Path) -> Option<rustix::fs::Statx> {
    let wanted = StatxFlags::UID | StatxFlags::GID | StatxFlags::MNT_ID;
    rustix::fs::statx(CWD, folder, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()
}

/// A user namespace knows only the user's own ids, and the kernel copies nothing with others.
fn can_be_copied_up(facts: &rustix::fs::Statx) -> bool {
    let (user, group) = (process::geteuid(), process::getegid());
    user.is_root() || (facts.stx_uid, facts.stx_gid) == (user.as_raw(), group.as_raw())
}

fn mount_points() -> Vec<PathBuf> {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    points.map(|point| point.replace(r"\040", " ").into()).collect()
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(path)
}

fn handle(folder: &Path) -> rustix::io::Result<OwnedFd> {
    open(CWD, folder, OFlags::DIRECTORY)
}

/// Makes the folders that an overlay needs.
fn furnish(store: &Path, upper: &Path) -> rustix::io::Result<()> {
    make_plainly(store)?;
    // Without these the kernel still mounts, but cannot make a folder again once it is removed.
    rustix::fs::setxattr(store, "user.hedgerow", b"", XattrFlags::empty())?;
    [upper, &store.join("work"), &store.join("merged")]
        .into_iter()
        .try_for_each(|it| make_plainly(it).map(drop))
}

/// Makes `folder` and its parents through no link, as a command may have left one in a shadow.
fn make_plainly(folder: &Path) -> rustix::io::Result<OwnedFd> {
    match (handle(folder), folder.parent().zip(folder.file_name())) {
        (Err(Errno::NOENT), Some((parent, name))) => {
            rustix::fs::mkdirat(make_plainly(parent)?, name, Mode::RWXU)?;
            handle(folder)
        }
        (opened, _) => opened,
    }
}

fn create([veil, base]: &[OwnedFd; 2], upper: &OwnedFd, work: &OwnedFd) -> io::Result<OwnedFd> {
    // By handle, since a path could hold the characters that separate the lower folders.
    let name = |folder: &OwnedFd| format!("/proc/self/fd/{}", folder.as_raw_fd());
    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    // Unless it is volatile, the end of every run would flush the whole disk.
    ["userxattr", "volatile"].iter().try_for_each(|it| mount::fsconfig_set_flag(&context, *it))?;
    for (option, value) in [
        ("lowerdir", format!("{}:{}", name(veil), name(base))),
        ("upperdir", name(upper)),
        ("workdir", name(work)),
        // With either, the real folder must never change.
        ("index", "off".to_owned()),
        ("xino", "off".to_owned()),
    ] {
        mount::fsconfig_set_string(&context, option, value)?;
    }
    mount::fsconfig_create(&context)?;
    let mount = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes(true, false))?;
    // That is the kernel's answer to a work folder that it cannot use.
    if rustix::fs::fstatvfs(&mount)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY) {
        return Err(Errno::ROFS.into());
    }
    Ok(mount)
}

/// The kernel marks a volatile overlay so that it is not mounted again, in folders that would
/// also stop the user's `rm -r`. What remains shows at the next mount.
fn tidy(store: &Path) {
    let work = store.join("work/work");
    for folder in ["", "incompat", "incompat/volatile"] {
        let _ = fs::set_permissions(work.join(folder), Permissions::from_mode(0o700));
    }
    let _ = fs::remove_dir_all(work.join("incompat"));
}

/// A copy of the overlay that `keeper` has at `place`.
fn borrow(keeper: i32, place: &Path) -> io::Result<OwnedFd> {
    let own = File::open("/proc/self/ns/mnt")?;
    let own_root = open(CWD, "/".as_ref(), OFlags::empty())?;
    let theirs = File::open(format!("/proc/{keeper}/ns/mnt"))?;
    let their_root = File::open(format!("/proc/{keeper}/root"))?;
    let overlay = open(their_root, place.strip_prefix("/").unwrap_or(place), OFlags::DIRECTORY)?;
    if !is_keeper(keeper) || rustix::fs::fstatfs(&overlay)?.f_type != OVERLAY_MAGIC {
        return Err(Errno::STALE.into());
    }
    let enter = |namespace: &File| {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))
    };
    enter(&theirs)?;
    let copied = copy(&overlay, attributes(true, false));
    // This has it forget the names that it has looked up, as the user may have added some since.
    let flags = FsPickFlags::FSPICK_CLOEXEC | FsPickFlags::FSPICK_EMPTY_PATH;
    let _ = mount::fspick(&overlay, "", flags).and_then(mount::fsconfig_reconfigure);
    let back = enter(&own).and_then(|()| process::fchdir(&own_root));
    if back.and_then(|()| process::chroot(".")).is_err() {
        // Going on would build this run's tree among another's mounts.
        crate::sys::process::exit(125);
    }
    Ok(copied?)
}
