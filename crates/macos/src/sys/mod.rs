//! The calls that have no safe wrapper elsewhere.

#![allow(unsafe_code)]

#[cfg(target_os = "macos")]
pub(crate) mod darwin;
#[cfg(target_os = "linux")]
mod linux;

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::{io, mem};

use rustix::process::Pid;

#[cfg(target_os = "macos")]
pub(crate) use self::darwin::*;
#[cfg(target_os = "linux")]
pub(crate) use self::linux::*;

/// A live process.
pub(crate) struct Process {
    pub(crate) id: Pid,
    pub(crate) parent: Option<Pid>,
    pub(crate) is_stopped: bool,
    /// Whether it is this user's.
    pub(crate) is_users: bool,
}

/// What one process uses, in bytes.
pub(crate) struct ProcessUse {
    /// Its memory, what is compressed or in swap included.
    pub(crate) footprint: u64,
    pub(crate) written: u64,
}

/// Blocks signals on this thread until it is dropped there.
pub(crate) struct BlockedSignals {
    previous: libc::sigset_t,
}

impl BlockedSignals {
    pub(crate) fn new(signals: &[i32]) -> Self {
        Self { previous: change_mask(libc::SIG_BLOCK, &signal_set(signals)) }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, &self.previous);
    }
}

/// Lets every signal reach this thread.
pub(crate) fn unblock_signals() {
    change_mask(libc::SIG_SETMASK, &signal_set(&[]));
}

fn signal_set(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: the type is a bit set, in which all zeroes is no signal.
    let mut set = unsafe { mem::zeroed() };
    for &signal in signals {
        // SAFETY: the set is initialised, and the callers name only signals that exist.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

fn change_mask(how: i32, set: &libc::sigset_t) -> libc::sigset_t {
    let mut previous = signal_set(&[]);
    // SAFETY: both sets outlive the call, which changes only this thread.
    unsafe { libc::pthread_sigmask(how, set, &mut previous) };
    previous
}

/// Whether the process `id` is in this one's process group.
pub(crate) fn shares_process_group(id: Pid) -> bool {
    // SAFETY: neither call takes a pointer or changes anything.
    unsafe { libc::getpgid(id.as_raw_pid()) == libc::getpgrp() }
}

/// Gives `source` the `number` too, for the program that this helper is about to execute.
pub(crate) fn place(source: BorrowedFd, number: RawFd) -> io::Result<()> {
    // SAFETY: the starter has one thread, and keeps all that it owns above these numbers.
    checked(unsafe { libc::dup2(source.as_raw_fd(), number) }).map(drop)
}

/// Closes all that a helper inherited but its standard streams. Call it before anything else.
pub(crate) fn close_inherited_descriptors() -> io::Result<()> {
    let names = std::fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.file_name());
    let numbers: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|&number| number > 2) {
        // SAFETY: no Rust value owns one: `main` never runs, and Rust opens all close-on-exec.
        // A number that is closed already gives -1, which has that bit too.
        unsafe {
            if libc::fcntl(number, libc::F_GETFD) & libc::FD_CLOEXEC == 0 {
                libc::close(number);
            }
        }
    }
    Ok(())
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
