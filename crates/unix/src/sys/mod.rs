//! The calls that have no safe wrapper elsewhere.
//!
//! Those about signals fail only for a number that is no signal or cannot be caught, and
//! then doing nothing is right.

#![allow(unsafe_code)]

pub(crate) mod account;
pub(crate) mod process;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{mem, ptr};

/// A change to what a signal does, undone on drop.
pub(crate) struct Disposition {
    signal: i32,
    previous: libc::sigaction,
}

impl Disposition {
    /// Runs `handler`, which must be async-signal-safe. Interrupted calls restart.
    pub(crate) fn handle(signal: i32, handler: extern "C" fn(i32)) -> Self {
        Self::set(signal, handler as libc::sighandler_t)
    }

    pub(crate) fn default_for(signal: i32) -> Self {
        Self::set(signal, libc::SIG_DFL)
    }

    pub(crate) fn ignore(signal: i32) -> Self {
        Self::set(signal, libc::SIG_IGN)
    }

    fn set(signal: i32, handler: libc::sighandler_t) -> Self {
        let mut action = blank_action();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_RESTART;
        Self { signal, previous: swap_action(signal, Some(&action)) }
    }
}

impl Drop for Disposition {
    fn drop(&mut self) {
        swap_action(self.signal, Some(&self.previous));
    }
}

pub(crate) fn is_ignored(signal: i32) -> bool {
    swap_action(signal, None).sa_sigaction == libc::SIG_IGN
}

fn blank_action() -> libc::sigaction {
    // SAFETY: all zeroes is the default action, with no flags and an empty mask.
    unsafe { mem::zeroed() }
}

fn swap_action(signal: i32, action: Option<&libc::sigaction>) -> libc::sigaction {
    let mut previous = blank_action();
    // SAFETY: an action here is either one that the system returned, or has a handler of
    // one argument and no `SA_SIGINFO`. Neither pointer is kept.
    unsafe { libc::sigaction(signal, action.map_or(ptr::null(), ptr::from_ref), &mut previous) };
    previous
}

/// Runs `work` with `signal` deliverable to this thread.
pub(crate) fn unblocked(signal: i32, work: impl FnOnce()) {
    with_mask(libc::SIG_UNBLOCK, signal, work);
}

/// Runs `work` with `signal` held back from this thread.
pub(crate) fn blocked(signal: i32, work: impl FnOnce()) {
    with_mask(libc::SIG_BLOCK, signal, work);
}

fn with_mask(change: i32, signal: i32, work: impl FnOnce()) {
    let (mut only, mut previous) = (blank_action().sa_mask, blank_action().sa_mask);
    // SAFETY: both sets are initialised, and the mask is this thread's alone.
    unsafe {
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(change, &only, &mut previous);
    }
    work();
    // SAFETY: `previous` is the mask that the call above filled in.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut()) };
}

pub(crate) fn is_open(descriptor: i32) -> bool {
    // SAFETY: takes no pointer, and changes nothing for whoever owns the descriptor.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) != -1 }
}

/// Sends `signal` to this thread.
pub(crate) fn raise(signal: i32) {
    // SAFETY: takes no pointer, and a handler must be ready to run at any time.
    unsafe { libc::raise(signal) };
}

/// Puts this process's group in the foreground, unless the terminal has gone or the group
/// has no number in this PID namespace.
pub(crate) fn take_foreground(terminal: &File) {
    // SAFETY: takes no pointer, and the borrow keeps the descriptor open.
    unsafe { libc::tcsetpgrp(terminal.as_raw_fd(), libc::getpgrp()) };
}
