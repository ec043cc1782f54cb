//! Messages and descriptors between a caller and its helpers, over a pair of sockets.
//!
//! Both ends are the same executable, so the format needs no version.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// As many descriptors as the kernel passes in one message.
pub const MOST_DESCRIPTORS: usize = 253;

#[cfg(target_os = "linux")]
const NO_SIGPIPE: SendFlags = SendFlags::NOSIGNAL;
/// macOS has a socket option in place of the flag.
#[cfg(target_os = "macos")]
const NO_SIGPIPE: SendFlags = SendFlags::empty();

#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
/// macOS has no such flag. There only a helper with one thread receives descriptors.
#[cfg(target_os = "macos")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

/// Two ends. Sending to one that is closed fails, and raises no signal.
pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
    let (one, other) = UnixStream::pair()?;
    #[cfg(target_os = "macos")]
    for end in [&one, &other] {
        rustix::net::sockopt::set_socket_nosigpipe(end, true)?;
    }
    Ok((one, other))
}

/// Sends `message`, with copies of `descriptors`.
pub fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_ne_bytes());
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }
    let mut rest = frame.as_slice();
    while !rest.is_empty() {
        let sent = retry_on_intr(|| {
            rustix::net::sendmsg(socket, &[IoSlice::new(rest)], &mut ancillary, NO_SIGPIPE)
        })?;
        rest = &rest[sent..];
        ancillary.clear();
    }
    Ok(())
}

/// Receives one message and its descriptors, of which some are missing past the open-file limit.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut length = [0; 4];
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut length)],
            &mut ancillary,
            CLOSE_ON_EXEC,
        )
    })?;
    let descriptors = ancillary
        .drain()
        .filter_map(|message| match message {
            RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
            _ => None,
        })
        .flatten()
        .collect();
    socket.read_exact(&mut length[received.bytes..])?;
    let mut body = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors))
}

/// Async-signal-safe. The byte is lost only if the peer is gone or far behind.
pub(crate) fn send_byte(socket: &UnixStream, byte: u8) {
    let _ = rustix::net::send(socket, &[byte], NO_SIGPIPE | SendFlags::DONTWAIT);
}
