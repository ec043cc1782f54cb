//! The calls that change files.

use libc::AT_SYMLINK_NOFOLLOW as NO_FOLLOW;
use rustix::io::Errno;

use super::table::Test::{HasAny, OneOf};
use super::table::{Table, Test};
use crate::plan::{Limits, WatchedReads, abi};
use crate::supervisor::operation::{Change, NewEntry, Operation as Op, Precision};
use crate::sys::kernel::FCHMODAT2;

impl Table {
    pub(super) fn opening(&mut self, limits: &Limits) {
        const WRITES: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
        const LISTS: i32 = WRITES | libc::O_DIRECTORY;
        /// No flag, or the one that musl adds to every open.
        const PLAIN: &[i32] = &[0, if cfg!(target_arch = "x86_64") { 0o100000 } else { 0o400000 }];
        const HERE: Test = OneOf(0, &[libc::AT_FDCWD]);
        let watched: &[[&'static [Test]; 2]] = match limits.watched_reads {
            WatchedReads::None => &[[&[HasAny(1, WRITES)], &[HasAny(2, WRITES)]]],
            WatchedReads::Plain => &[
                [&[HasAny(1, WRITES)], &[HasAny(2, WRITES)]],
                [&[OneOf(1, PLAIN)], &[OneOf(2, PLAIN), HERE]],
            ],
            WatchedReads::Listings => &[
                [&[HasAny(1, LISTS)], &[HasAny(2, LISTS)]],
                [&[OneOf(1, PLAIN)], &[OneOf(2, PLAIN), HERE]],
            ],
            WatchedReads::All | WatchedReads::Performed => &[[&[], &[]]],
        };
        for &[_open, open_at] in watched {
            #[cfg(target_arch = "x86_64")]
            self.watch_if(libc::SYS_open, _open, |a| Op::Open {
                at: a.path(0),
                flags: a.unsigned(1),
                mode: a.unsigned(2),
            });
            self.watch_if(libc::SYS_openat, open_at, |a| Op::Open {
                at: a.path_at(0),
                flags: a.unsigned(2),
                mode: a.unsigned(3),
            });
        }
        // Its flags can change once read, so it may go on only where Landlock covers them all.
        if limits.landlock < if limits.shares_host { abi::DEVICE_CONTROL } else { abi::TRUNCATE }
            || limits.watched_reads == WatchedReads::Performed
        {
            self.refuse(Errno::NOSYS, &[libc::SYS_openat2], &[]);
        }
        self.watch(libc::SYS_openat2, |a| Op::OpenAsDescribed { at: a.path_at(0), how: a.span(2) });
        self.watch(libc::SYS_umask, |_| Op::SetUmask);
        if limits.shares_host {
            // Landlock would refuse it with an error from which programs do not fall back.
            self.refuse(Errno::PERM, &[libc::SYS_ioctl], &[OneOf(1, &[libc::TIOCGPTPEER as i32])]);
        }
    }

    /// Only a question about writing leaves the kernel.
    pub(super) fn questions(&mut self) {
        const WRITING: &[Test] = &[HasAny(2, libc::W_OK)];
        self.watch_if(libc::SYS_faccessat, WRITING, |a| Op::AskAboutWriting(a.path_at(0), 0));
        self.watch_if(libc::SYS_faccessat2, WRITING, |a| {
            Op::AskAboutWriting(a.path_at(0), a.int(3))
        });
        #[cfg(target_arch = "x86_64")]
        self.watch_if(libc::SYS_access, &[HasAny(1, libc::W_OK)], |a| {
            Op::AskAboutWriting(a.path(0), 0)
        });
    }

    pub(super) fn entries(&mut self) {
        self.watch(libc::SYS_mkdirat, |a| {
            Op::Make(a.path_at(0), NewEntry::Folder { mode: a.unsigned(2) })
        });
        self.watch(libc::SYS_mknodat, |a| {
            Op::Make(a.path_at(0), NewEntry::Node { mode: a.unsigned(2), device: a.unsigned(3) })
        });
        self.watch(libc::SYS_symlinkat, |a| {
            Op::Make(a.path_at(1), NewEntry::Link { text: a.0[0] })
        });
        self.watch(libc::SYS_unlinkat, |a| Op::Remove(a.path_at(0), a.int(2)));
        self.watch(libc::SYS_linkat, |a| Op::HardLink {
            from: a.path_at(0),
            to: a.path_at(2),
            flags: a.int(4),
        });
        self.watch(libc::SYS_renameat, |a| Op::Rename {
            from: a.path_at(0),
            to: a.path_at(2),
            flags: 0,
        });
        self.watch(libc::SYS_renameat2, |a| Op::Rename {
            from: a.path_at(0),
            to: a.path_at(2),
            flags: a.unsigned(4),
        });
    }

    pub(super) fn metadata(&mut self) {
        self.watch(libc::SYS_fchmod, |a| a.on_descriptor(Change::Mode(a.unsigned(1))));
        self.watch(libc::SYS_fchmodat, |a| a.on_path_at(0, Change::Mode(a.unsigned(2))));
        self.watch(FCHMODAT2, |a| a.on_path_at(a.int(3), Change::Mode(a.unsigned(2))));
        self.watch(libc::SYS_fchown, |a| a.on_descriptor(a.owner(1)));
        self.watch(libc::SYS_fchownat, |a| a.on_path_at(a.int(4), a.owner(2)));
        self.watch(libc::SYS_utimensat, |a| a.times_at(a.int(3), Precision::Nanoseconds));
        self.watch(libc::SYS_truncate, |a| a.on_path(0, Change::Length(a.0[1] as i64)));
        self.watch(libc::SYS_setxattr, |a| a.on_path(0, a.attribute()));
        self.watch(libc::SYS_lsetxattr, |a| a.on_path(NO_FOLLOW, a.attribute()));
        self.watch(libc::SYS_fsetxattr, |a| a.on_descriptor(a.attribute()));
        self.watch(libc::SYS_removexattr, |a| {
            a.on_path(0, Change::RemoveAttribute { name: a.0[1] })
        });
        self.watch(libc::SYS_lremovexattr, |a| {
            a.on_path(NO_FOLLOW, Change::RemoveAttribute { name: a.0[1] })
        });
        self.watch(libc::SYS_fremovexattr, |a| {
            a.on_descriptor(Change::RemoveAttribute { name: a.0[1] })
        });
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn older_calls(&mut self) {
        const CREATE: u32 = (libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC) as u32;
        self.watch(libc::SYS_creat, |a| Op::Open {
            at: a.path(0),
            flags: CREATE,
            mode: a.unsigned(1),
        });
        self.watch(libc::SYS_mkdir, |a| {
            Op::Make(a.path(0), NewEntry::Folder { mode: a.unsigned(1) })
        });
        self.watch(libc::SYS_mknod, |a| {
            Op::Make(a.path(0), NewEntry::Node { mode: a.unsigned(1), device: a.unsigned(2) })
        });
        self.watch(libc::SYS_symlink, |a| Op::Make(a.path(1), NewEntry::Link { text: a.0[0] }));
        self.watch(libc::SYS_unlink, |a| Op::Remove(a.path(0), 0));
        self.watch(libc::SYS_rmdir, |a| Op::Remove(a.path(0), libc::AT_REMOVEDIR));
        self.watch(libc::SYS_link, |a| Op::HardLink { from: a.path(0), to: a.path(1), flags: 0 });
        self.watch(libc::SYS_rename, |a| Op::Rename { from: a.path(0), to: a.path(1), flags: 0 });
        self.watch(libc::SYS_chmod, |a| a.on_path(0, Change::Mode(a.unsigned(1))));
        self.watch(libc::SYS_chown, |a| a.on_path(0, a.owner(1)));
        self.watch(libc::SYS_lchown, |a| a.on_path(NO_FOLLOW, a.owner(1)));
        self.watch(libc::SYS_utime, |a| a.on_path(0, Change::Times(a.0[1], Precision::Seconds)));
        self.watch(libc::SYS_utimes, |a| {
            a.on_path(0, Change::Times(a.0[1], Precision::Microseconds))
        });
        self.watch(libc::SYS_futimesat, |a| a.times_at(0, Precision::Microseconds));
    }
}
