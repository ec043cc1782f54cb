//! What differs between Unix and Windows.

pub(crate) use self::this::*;

#[cfg(unix)]
mod this {
    use std::ffi::OsStr;
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions};
    use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid};

    use crate::state::{Rights, Stamp, Time, time_of};

    fn time_from(seconds: i64, nanoseconds: i64) -> Time {
        seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds)
    }

    pub(crate) fn stamp(_path: &Path, metadata: &Metadata) -> Stamp {
        let born = metadata.created().map_or(0, |time| time_of(time.into_std()));
        Stamp {
            // The number of an inode is soon used again, so its time of birth counts too.
            identity: metadata.ino() ^ born.cast_unsigned().rotate_left(32),
            size: metadata.len(),
            modified: time_from(metadata.mtime(), metadata.mtime_nsec()),
            revision: time_from(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub(crate) fn rights(metadata: &Metadata) -> Rights {
        Rights { mode: metadata.mode() & 0o7777, user: metadata.uid(), group: metadata.gid() }
    }

    pub(crate) fn has_other_names(metadata: &Metadata) -> bool {
        metadata.nlink() > 1
    }

    pub(crate) fn set_rights(folder: &Dir, name: &OsStr, rights: Rights) -> io::Result<()> {
        let known = |id| Some(id).filter(|id| *id != u32::MAX);
        let user = known(rights.user).map(Uid::from_raw);
        let group = known(rights.group).map(Gid::from_raw);
        // Only root can give a file away.
        let _ = rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
        folder.set_permissions(name, Permissions::from_std(PermissionsExt::from_mode(rights.mode)))
    }

    /// One call for the whole way, or `None` if it has to be gone step by step.
    #[cfg(target_os = "linux")]
    pub(crate) fn open_folder_at_once(start: &Dir, path: &Path) -> Option<io::Result<Dir>> {
        use rustix::io::Errno;

        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let (path, resolve) = (Path::new(".").join(path), rustix::fs::ResolveFlags::NO_SYMLINKS);
        match rustix::fs::openat2(start, path, flags, Mode::empty(), resolve) {
            Ok(folder) => Some(Ok(folder.into())),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                Some(Err(io::ErrorKind::NotFound.into()))
            }
            Err(_) => None,
        }
    }

    /// Follows no link, waits for no pipe, and leaves the time of access alone where it may.
    pub(crate) fn open_to_read(folder: &Dir, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = |flags| rustix::fs::openat(folder, name, flags, Mode::empty());
        #[cfg(target_os = "linux")]
        if let Ok(file) = open(flags | OFlags::NOATIME) {
            return Ok(file.into());
        }
        Ok(open(flags)?.into())
    }

    pub(crate) fn make_folder(folder: &Dir, name: &OsStr, mode: u32) -> io::Result<()> {
        let mut builder = cap_std::fs::DirBuilder::new();
        folder.create_dir_with(name, cap_std::fs::DirBuilderExt::mode(&mut builder, mode))
    }

    pub(crate) fn make_link(folder: &Dir, name: &OsStr, target: &Path, _: &Path) -> io::Result<()> {
        folder.symlink_contents(target, name)
    }

    /// The bytes that are free, and those of the whole disk.
    pub(crate) fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
        let disk = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Ok((bytes(disk.f_bavail), bytes(disk.f_blocks)))
    }
}

#[cfg(windows)]
mod this {
    use std::ffi::OsStr;
    use std::fs::File;
    use std::io;
    use std::os::windows::fs::{symlink_dir, symlink_file};
    use std::path::Path;

    use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
    use cap_std::fs::{Dir, Metadata, OpenOptions};
    use cap_std::time::SystemTime;

    use crate::state::{Rights, Stamp, time_of};

    /// A listing has no file ids, and unpacked files share their times, so the path counts too.
    pub(crate) fn stamp(path: &Path, metadata: &Metadata) -> Stamp {
        let time = |time: io::Result<SystemTime>| time.map_or(0, |time| time_of(time.into_std()));
        let fnv = |hash: i64, byte: &u8| (hash ^ i64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        Stamp {
            identity: time(metadata.created()).cast_unsigned(),
            size: metadata.len(),
            modified: time(metadata.modified()),
            revision: path.as_os_str().as_encoded_bytes().iter().fold(1, fnv),
        }
    }

    pub(crate) fn rights(metadata: &Metadata) -> Rights {
        let mode = match () {
            () if metadata.is_dir() => 0o755,
            () if metadata.permissions().readonly() => 0o444,
            () => 0o644,
        };
        Rights { mode, user: 0, group: 0 }
    }

    pub(crate) fn has_other_names(_: &Metadata) -> bool {
        false
    }

    pub(crate) fn set_rights(folder: &Dir, name: &OsStr, rights: Rights) -> io::Result<()> {
        let metadata = folder.symlink_metadata(name)?;
        let (mut permissions, is_read_only) = (metadata.permissions(), rights.mode & 0o200 == 0);
        if !metadata.is_file() || permissions.readonly() == is_read_only {
            return Ok(());
        }
        permissions.set_readonly(is_read_only);
        folder.set_permissions(name, permissions)
    }

    pub(crate) fn open_to_read(folder: &Dir, name: &OsStr) -> io::Result<File> {
        let file = folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No));
        Ok(file?.into_std())
    }

    pub(crate) fn make_folder(folder: &Dir, name: &OsStr, _mode: u32) -> io::Result<()> {
        folder.create_dir(name)
    }

    /// The open folder cannot be renamed, so `parent` still leads to it.
    pub(crate) fn make_link(_: &Dir, name: &OsStr, target: &Path, parent: &Path) -> io::Result<()> {
        let link = parent.join(name);
        if parent.join(target).is_dir() {
            symlink_dir(target, link)
        } else {
            symlink_file(target, link)
        }
    }

    pub(crate) fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
        fs4::statvfs(path).map(|disk| (disk.available_space(), disk.total_space()))
    }
}
