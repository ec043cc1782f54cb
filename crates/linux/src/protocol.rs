//! What the caller and its helper tell each other, over one socket.
//!
//! Both are the same executable, so the format needs no version.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hedgerow_policy::launch::Ending;
use hedgerow_policy::{Denial, Error};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;

/// As many descriptors as the kernel passes in one message.
pub(crate) const MOST_DESCRIPTORS: usize = 253;

/// The socket to the caller, on which several threads report.
#[derive(Clone)]
pub(crate) struct Caller(Arc<(UnixStream, Mutex<()>)>);

impl Caller {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self(Arc::new((socket, Mutex::default())))
    }

    pub(crate) fn tell(&self, event: &Event, descriptors: &[BorrowedFd]) {
        let _alone = self.0.1.lock().unwrap_or_else(PoisonError::into_inner);
        // If the caller has gone, the closed socket ends the run.
        let _ = send(self.socket(), event, descriptors);
    }

    pub(crate) fn socket(&self) -> &UnixStream {
        &self.0.0
    }
}

/// The caller's first message is an `Option` of this: a forked helper has its own copy.
#[derive(Serialize, Deserialize)]
pub(crate) enum Orders {
    /// Only find out whether namespaces can be had.
    Probe,
    Run(Box<Job>),
}

/// One command. Its descriptors come with the message, in the order of `descriptors`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) plan: Plan,
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) environment: BTreeMap<OsString, OsString>,
    pub(crate) current_dir: OsString,
    pub(crate) timeout: Option<Duration>,
    /// The number that each descriptor has in the command.
    pub(crate) descriptors: Vec<i32>,
    pub(crate) ignores_sigpipe: bool,
    /// Whether the caller exits as soon as the run has ended, without waiting for the helper.
    pub(crate) outlives_caller: bool,
}

/// The caller's later messages. Each is one byte, so that a signal handler can send it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    Kill,
    Pause,
    Resume,
    Forward(u8),
}

impl Control {
    pub(crate) fn byte(self) -> u8 {
        match self {
            Self::Kill => 255,
            Self::Pause => 254,
            Self::Resume => 253,
            Self::Forward(signal) => signal,
        }
    }

    pub(crate) fn from_byte(byte: u8) -> Self {
        let known =
            [Self::Kill, Self::Pause, Self::Resume].into_iter().find(|known| known.byte() == byte);
        known.unwrap_or(Self::Forward(byte))
    }
}

/// Why the helper did not start the command.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// Another plan may work: one without namespaces.
    NoNamespaces(String),
    /// Another plan may work: one without a supervisor.
    NoSupervisor(String),
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// The helper's messages.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    Started,
    Failed(Failure),
    Denied(Denial),
    /// Job control stopped the command with this signal.
    Stopped(i32),
    /// Answers [`Control::Pause`] with whether every process has stopped.
    Paused(bool),
    /// Carries a connection from the command to the proxy.
    ProxyClient,
    /// Carries a connection to the command's server, and its client's.
    Relay,
    /// Carries a connection from the command, meant for this port of the host's.
    HostClient(u16),
    Ended(Ending),
}

/// Sends `message`, with copies of `descriptors`.
pub(crate) fn send(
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
            rustix::net::sendmsg(socket, &[IoSlice::new(rest)], &mut ancillary, SendFlags::NOSIGNAL)
        })?;
        rest = &rest[sent..];
        ancillary.clear();
    }
    Ok(())
}

/// Receives one message and its descriptors, of which some are missing past the open-file limit.
pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut length = [0; 4];
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut length)],
            &mut ancillary,
            RecvFlags::CMSG_CLOEXEC,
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
