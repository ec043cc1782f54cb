//! The system calls and constants that scripts may name.

macro_rules! from_libc {
    ($($name:ident)*) => { [$((stringify!($name), libc::$name as i64)),*] };
}

pub(super) fn call(name: &str) -> Option<i64> {
    let everywhere = from_libc!(
        SYS_bind SYS_chroot SYS_close SYS_connect SYS_dup3 SYS_fchmod SYS_fchmodat SYS_fchown
        SYS_fchownat SYS_fcntl SYS_fremovexattr SYS_fsetxattr SYS_ftruncate SYS_ioctl
        SYS_landlock_create_ruleset SYS_landlock_restrict_self SYS_linkat SYS_listen
        SYS_lremovexattr SYS_lsetxattr SYS_memfd_create SYS_mkdirat SYS_mknodat SYS_mount SYS_openat
        SYS_openat2 SYS_pidfd_getfd SYS_pidfd_open SYS_pidfd_send_signal SYS_prctl SYS_prlimit64
        SYS_ptrace SYS_read SYS_removexattr SYS_renameat2 SYS_rt_sigprocmask SYS_sendmmsg SYS_sendmsg SYS_sendto
        SYS_setitimer SYS_setpriority SYS_setxattr SYS_shmat SYS_shmctl SYS_shmget SYS_socket
        SYS_socketpair SYS_symlinkat SYS_tgkill SYS_truncate SYS_umask SYS_umount2 SYS_unlinkat
        SYS_unshare SYS_utimensat SYS_write SYS_sched_setaffinity
    );
    #[cfg(target_arch = "x86_64")]
    let older = from_libc!(
        SYS_chmod SYS_chown SYS_creat SYS_futimesat SYS_lchown SYS_link SYS_mkdir SYS_mknod SYS_open
        SYS_rename SYS_renameat SYS_rmdir SYS_symlink SYS_unlink SYS_utime SYS_utimes
    );
    #[cfg(not(target_arch = "x86_64"))]
    let older = [];
    let newer = [
        ("SYS_fchmodat2", 452),
        ("SYS_setxattrat", 463),
        ("SYS_removexattrat", 466),
        ("SYS_file_setattr", 469),
        ("SYS_x32_mkdir", 0x4000_0000 + 83),
    ];
    find(&[&everywhere[..], &older, &newer].concat(), &format!("SYS_{name}"))
}

#[allow(clippy::unnecessary_cast, reason = "the types differ among C libraries")]
pub(super) fn constant(name: &str) -> Option<i64> {
    let known = from_libc!(
        AF_INET AF_INET6 AF_PACKET AF_UNIX AF_VSOCK AT_EMPTY_PATH AT_FDCWD AT_REMOVEDIR
        AT_SYMLINK_FOLLOW AT_SYMLINK_NOFOLLOW CLONE_NEWNS CLONE_NEWUSER F_GETFD F_GETFL F_SETFL
        F_SETOWN FS_IOC_SETFLAGS IPC_CREAT IPC_RMID IPPROTO_MPTCP IPPROTO_UDP MNT_DETACH MS_BIND
        MS_REMOUNT MSG_FASTOPEN O_APPEND O_ASYNC O_CLOEXEC O_CREAT O_DIRECTORY O_EXCL O_NOFOLLOW
        O_NONBLOCK O_PATH O_RDONLY O_RDWR O_TMPFILE O_TRUNC O_WRONLY PR_SET_DUMPABLE
        PR_SET_NO_NEW_PRIVS PTRACE_SEIZE RENAME_EXCHANGE RENAME_NOREPLACE RESOLVE_BENEATH
        RESOLVE_NO_SYMLINKS RLIMIT_NOFILE S_IFCHR S_IFIFO S_IFREG SOCK_DGRAM SOCK_NONBLOCK SOCK_RAW
        SOCK_SEQPACKET SOCK_STREAM
    );
    let terminal = [("TIOC_STI", libc::TIOCSTI as i64), ("TIOC_SPGRP", libc::TIOCSPGRP as i64)];
    find(&[&known[..], &terminal].concat(), name)
}

fn find(table: &[(&str, i64)], name: &str) -> Option<i64> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
}
