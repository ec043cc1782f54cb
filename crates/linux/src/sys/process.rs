//! Forking the helper, and looking into other processes.

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::checked;

/// Forks this process, which must have a single thread. `None` in the child.
pub(crate) fn fork() -> Result<Option<Pid>> {
    // SAFETY: with a single thread, the child inherits no lock that it cannot release.
    checked(unsafe { libc::fork() }).map(|id| Pid::from_raw(id as i32))
}

/// Ends the process without the embedding program's exit handlers.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: takes no pointer and never returns.
    unsafe { libc::_exit(code) }
}

/// Copies from `address` in `thread`'s memory, and returns how much was there.
pub(crate) fn read_memory(thread: Pid, address: u64, into: &mut [u8]) -> Result<usize> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: into.len() };
    // SAFETY: `local` is exactly the borrowed buffer, and the kernel checks `remote`.
    checked(unsafe { libc::process_vm_readv(thread.as_raw_pid(), &local, 1, &remote, 1, 0) })
}

/// Copies `from` to `address` in a thread of the command's.
pub(crate) fn write_memory(thread: Pid, address: u64, from: &[u8]) -> Result<()> {
    let local = libc::iovec { iov_base: from.as_ptr().cast_mut().cast(), iov_len: from.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: from.len() };
    // SAFETY: `local` is only read, and `thread` belongs to another process.
    let written =
        checked(unsafe { libc::process_vm_writev(thread.as_raw_pid(), &local, 1, &remote, 1, 0) })?;
    if written == from.len() { Ok(()) } else { Err(Errno::FAULT) }
}

/// The hard `RLIMIT_LOCKS` of `process`, or of this one. Linux itself ignores that limit.
pub(crate) fn lock_limit(process: Option<Pid>) -> Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: sets nothing, and writes one `rlimit`.
    checked(unsafe {
        libc::prlimit(Pid::as_raw(process), libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit)
    })?;
    Ok(limit.rlim_max)
}

/// The `prctl` option by which a nested run talks to the supervisor. The kernel has no such.
pub(crate) const SUPERVISOR_OPTION: i32 = i32::from_be_bytes(*b"HDGR");

/// Whether a Hedgerow supervisor answers this process's calls.
pub(crate) fn has_supervisor() -> bool {
    // SAFETY: an unknown option, whose arguments are all zero.
    unsafe { libc::prctl(SUPERVISOR_OPTION, 0usize, 0usize, 0usize, 0usize) == 0 }
}

/// Hands `message` to the supervisor, which answers with a descriptor.
pub(crate) fn tell_supervisor(message: &[u8]) -> Result<std::os::fd::OwnedFd> {
    // SAFETY: the supervisor only reads the range, and returns a descriptor that it has added.
    unsafe {
        super::new_descriptor(libc::prctl(
            SUPERVISOR_OPTION,
            message.as_ptr(),
            message.len(),
            0usize,
            0usize,
        ))
    }
}

/// The process group of `process`, or of this one. It is 0 if it began outside this PID namespace.
pub(crate) fn group_of(process: Option<Pid>) -> Result<usize> {
    // SAFETY: takes no pointer.
    checked(unsafe { libc::getpgid(Pid::as_raw(process)) })
}

/// Whether two processes have one address space. False where the kernel does not tell.
pub(crate) fn shares_memory(one: Pid, other: Pid) -> bool {
    const KCMP_VM: usize = 1;
    // SAFETY: this kind of comparison takes no pointer.
    unsafe {
        libc::syscall(libc::SYS_kcmp, one.as_raw_pid(), other.as_raw_pid(), KCMP_VM, 0usize, 0usize)
            == 0
    }
}
