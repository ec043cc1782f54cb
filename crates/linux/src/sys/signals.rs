//! Signal masks and dispositions, by the kernel's own calls: the C library hides two signals.

use std::os::fd::OwnedFd;

use rustix::io::Result;
use rustix::process::Pid;

use super::{checked, new_descriptor};

/// The bytes in the kernel's signal set.
const SET_SIZE: usize = 8;

/// The set that holds only `signal`.
pub(crate) const fn set_of(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// Blocks exactly `blocked` in this thread, and returns what was blocked before.
pub(crate) fn set_mask(blocked: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both sets have the size given.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &blocked, &mut before, SET_SIZE)
    };
    before
}

/// The kernel's `struct sigaction` on both architectures: handler, flags, restorer, mask.
type Action = [usize; 4];

pub(crate) fn is_ignored(signal: i32) -> bool {
    let mut current: Action = [0; 4];
    // SAFETY: sets nothing, and writes one action.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0usize, &mut current, SET_SIZE) };
    current[0] == libc::SIG_IGN
}

/// Makes `signal` ignored, or gives it its default action.
pub(crate) fn set_ignored(signal: i32, is_ignored: bool) {
    let action: Action = [if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
    // SAFETY: reads one action, which names no function.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &action, 0usize, SET_SIZE) };
}

/// Catches `signal` with a `handler` that must be async-signal-safe.
pub(super) fn set_handler(signal: i32, handler: extern "C" fn(i32), flags: i32) {
    // SAFETY: zeroes are a valid action. This crate's handlers touch nothing but atomics.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        action.sa_flags = flags;
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// A descriptor that is readable while one of the blocked `signals` is pending.
pub(crate) fn pending_descriptor(signals: u64) -> Result<OwnedFd> {
    // SAFETY: the set has the size given, and the call returns a new descriptor.
    unsafe {
        new_descriptor(libc::syscall(
            libc::SYS_signalfd4,
            -1,
            &signals,
            SET_SIZE,
            libc::SFD_CLOEXEC,
        ))
    }
}

/// Takes the blocked `signal` if it is pending, and says whether it was.
pub(crate) fn take_pending(signal: i32) -> bool {
    let no_wait = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set has the size given, and no information is asked for.
    unsafe {
        libc::syscall(libc::SYS_rt_sigtimedwait, &set_of(signal), 0usize, &no_wait, SET_SIZE) > 0
    }
}

/// Sends `signal` as `kill` does: -1 is every process that this one may signal.
pub(crate) fn kill(process: i32, signal: i32) -> Result<()> {
    // SAFETY: takes no pointer.
    checked(unsafe { libc::kill(process, signal) }).map(drop)
}

/// Makes this process look at its children again.
pub(crate) fn raise_sigchld() {
    // A process may always signal itself.
    let _ = kill(rustix::process::getpid().as_raw_pid(), libc::SIGCHLD);
}

/// Sends `signal` to one thread of the command's.
pub(crate) fn kill_thread(thread: Pid, signal: i32) {
    // SAFETY: takes no pointer.
    unsafe { libc::syscall(libc::SYS_tkill, thread.as_raw_pid(), signal) };
}
