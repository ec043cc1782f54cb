//! Starting a helper, and how it hears from the library.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use hedgerow_policy::{Error, Result};

use crate::sys;

pub(super) const PARENT: &str = "seatbelt-parent";
pub(super) const SWEEPER: &str = "seatbelt-sweeper";
pub(super) const STARTER: &str = "seatbelt-starter";

/// Starts a helper with signals blocked, so that none ends or stops it before it is ready.
pub(super) fn spawn(command: &mut Command) -> Result<Child> {
    let _blocked = sys::BlockedSignals::new(&hedgerow_unix::FORWARDED_SIGNALS);
    command.spawn().map_err(failed("start a helper"))
}

/// A copy, numbered at least `lowest`, of a helper's socket to the library: its standard input.
pub(super) fn inherited_socket(lowest: RawFd) -> io::Result<UnixStream> {
    hedgerow_unix::duplicate(0, lowest).map(UnixStream::from)
}

/// Turns a failure of `step` into Hedgerow's error.
pub(super) fn failed(step: &'static str) -> impl Fn(io::Error) -> Error {
    move |source| Error::system(step, source)
}
