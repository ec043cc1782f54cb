//! The system calls that have no safe wrapper elsewhere.

#![allow(unsafe_code)]

pub(crate) mod descriptors;
mod early_signals;
pub(crate) mod entry;
pub(crate) mod folder_changes;
pub(crate) mod interruption;
pub(crate) mod ipc;
pub(crate) mod kernel;
pub(crate) mod landlock;
pub(crate) mod namespaces;
pub(crate) mod process;
pub(crate) mod seccomp;
pub(crate) mod signals;
pub(crate) mod sockets;
pub(crate) mod spawn;
pub(crate) mod threads;
pub(crate) mod tracing;

use std::os::fd::{FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};

/// The result of a call that returns -1 and sets `errno` when it fails.
fn checked(result: impl TryInto<usize>) -> Result<usize> {
    result.try_into().map_err(|_| last_errno())
}

fn last_errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::INVAL)
}

/// # Safety
///
/// `result` must come straight from a call that returns a new descriptor, or -1.
unsafe fn new_descriptor(result: impl TryInto<usize>) -> Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    checked(result).map(|number| unsafe { OwnedFd::from_raw_fd(number as i32) })
}
