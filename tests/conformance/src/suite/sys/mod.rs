//! The Unix calls that the suite needs.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub(crate) mod linux;
pub(crate) mod terminal;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Sends `signal` to a process that the scenario started or, if negated, to its group.
pub(crate) fn signal(process: u32, signal: i32) {
    // SAFETY: takes no pointer.
    checked(unsafe { libc::kill(process as i32, signal) }).unwrap();
}

/// Kills a process that the scenario started, unless it has just ended by itself.
#[cfg(target_os = "linux")]
pub(crate) fn try_to_kill(process: u32) {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(process as i32, libc::SIGKILL) };
}

/// Makes `command` start with `signal` ignored.
pub(crate) fn ignore(command: &mut Command, signal: i32) -> &mut Command {
    // SAFETY: `signal` is async-signal-safe, and installs no handler here.
    unsafe {
        command.pre_exec(move || {
            libc::signal(signal, libc::SIG_IGN);
            Ok(())
        })
    }
}

/// Makes `command` start with `file` open as descriptor 70.
pub(crate) fn pass_as_70(command: &mut Command, file: impl Into<OwnedFd>) -> &mut Command {
    let file = file.into();
    // SAFETY: `dup2` is async-signal-safe, and the suite never has as many as 70 files open.
    unsafe { command.pre_exec(move || checked(libc::dup2(file.as_raw_fd(), 70)).map(drop)) }
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
