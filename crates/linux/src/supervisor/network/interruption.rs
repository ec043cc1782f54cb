//! What a signal makes of a socket call that waits.

use std::os::fd::AsFd;

use rustix::io::{Errno, Result};
use rustix::net::sockopt::{Timeout, socket_timeout};

use crate::supervisor::reply::Reply;

/// The reply to a call on `socket` that failed with `errno`. Where the socket has a time limit,
/// the kernel never restarts an interrupted call, since that would begin the time again.
pub(super) fn failure(socket: impl AsFd, errno: Errno) -> Result<Reply> {
    if errno == Errno::INTR && socket_timeout(socket, Timeout::Send)?.is_some() {
        return Ok(Reply::Failed(errno));
    }
    Err(errno)
}
