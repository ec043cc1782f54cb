//! Sorting the process group's signals by whether they came before the command was executed.
//!
//! Init takes a signal that is pending in it for one that the command has had, so that must hold
//! from the first instant. Blocked signals cannot be dated, but caught ones can: the kernel
//! delivers them either before a `clone`, or after it and to both processes. The child keeps the
//! handlers until it executes, so it also cannot be stopped while init is suspended for it.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};

use hedgerow_unix::FORWARDED_SIGNALS;
use rustix::process::getpid;

use super::signals::{self, set_of};

// Init and its child share these, with the rest of their memory.
static INIT: AtomicI32 = AtomicI32::new(0);
static CAUGHT_BY_INIT: AtomicU64 = AtomicU64::new(0);
static CAUGHT_BY_CHILD: AtomicU64 = AtomicU64::new(0);

/// Runs `clone`, whose child must call [`child_exists`]. All signals are blocked before and after,
/// and the forwarded ones that are then pending are those that came once the child had executed.
pub(super) fn sort_around<T>(clone: impl FnOnce() -> T) -> T {
    let init = getpid().as_raw_pid();
    INIT.store(init, SeqCst);
    let mut blocked = u64::MAX;
    for signal in FORWARDED_SIGNALS {
        // The command is to inherit what the caller ignores.
        if !signals::is_ignored(signal) {
            signals::set_handler(signal, note, libc::SA_RESTART);
        }
        blocked &= !set_of(signal);
    }
    signals::set_mask(blocked);
    let result = clone();
    signals::set_mask(u64::MAX);
    let arrived = CAUGHT_BY_INIT.load(SeqCst) & !CAUGHT_BY_CHILD.load(SeqCst);
    for signal in FORWARDED_SIGNALS.into_iter().filter(|&signal| arrived & set_of(signal) != 0) {
        // A process may always signal itself.
        let _ = signals::kill(init, signal);
    }
    result
}

/// Forgets what init caught with no child there. It catches no more until the child is done.
pub(super) fn child_exists() {
    CAUGHT_BY_INIT.store(0, SeqCst);
}

extern "C" fn note(signal: i32) {
    let is_init = getpid().as_raw_pid() == INIT.load(SeqCst);
    let caught = if is_init { &CAUGHT_BY_INIT } else { &CAUGHT_BY_CHILD };
    caught.fetch_or(set_of(signal), SeqCst);
}
