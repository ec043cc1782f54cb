//! Making sockets, and finding the caller's.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};

use super::address;
use crate::plan::{Reach, abi};
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Facts, path_of};
use crate::supervisor::ledger::Token;
use crate::supervisor::operation::Span;
use crate::supervisor::reply::Reply;
use crate::sys::sockets;

/// The size of `struct sockaddr_storage`.
const LARGEST_ADDRESS: u64 = 128;
const BACKGROUND_STACK: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Unix,
    Tcp,
    Udp,
    Other,
}

/// One of the caller's sockets.
pub(super) struct Socket {
    /// The socket itself if descriptors can be taken, and otherwise only a handle on it.
    pub(super) file: OwnedFd,
    pub(super) protocol: Protocol,
    pub(super) is_ipv6: bool,
    pub(super) inode: u64,
}

impl Socket {
    pub(super) fn blocks(&self) -> Result<bool> {
        Ok(!fs::fcntl_getfl(&self.file)?.contains(OFlags::NONBLOCK))
    }

    /// An IPv4 address of the loopback, for this socket to use in place of the one that it gave.
    pub(super) fn way_to(&self, address: SocketAddr) -> Vec<u8> {
        if self.is_ipv6 {
            // This fails once the socket is bound. If it was needed, connecting then fails too.
            let _ = rustix::net::sockopt::set_ipv6_v6only(&self.file, false);
        }
        address::of_internet(address, self.is_ipv6)
    }
}

pub(super) fn in_background(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().stack_size(BACKGROUND_STACK);
    thread.spawn(work).map(drop).map_err(|_| Errno::NOBUFS)
}

pub(super) fn system_errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Call<'_> {
    pub(super) fn socket(&self, number: i32) -> Result<Socket> {
        let file = match number {
            ..0 => return Err(Errno::BADF),
            _ if self.limits().takes_descriptors => self.thread.take(number)?,
            _ => self.thread.handle_on(number)?,
        };
        // Unlike `getsockopt`, this works through a mere handle.
        let mut name = [0; 64];
        let length = fs::getxattr(path_of(&file), "system.sockprotoname", &mut name)
            .map_err(|_| Errno::NOTSOCK)?;
        let name = &name[..length];
        let known = [
            (&b"UNIX"[..], Protocol::Unix),
            (b"TCP", Protocol::Tcp),
            (b"MPTCP", Protocol::Tcp),
            (b"UDP", Protocol::Udp),
        ];
        let protocol = known
            .into_iter()
            .find(|(start, _)| name.starts_with(start))
            .map_or(Protocol::Other, |found| found.1);
        Ok(Socket {
            protocol,
            is_ipv6: name.ends_with(b"v6\0"),
            inode: Facts::of(&file)?.identity.inode,
            file,
        })
    }

    pub(super) fn address(&self, span: Span) -> Result<Vec<u8>> {
        if span.length > LARGEST_ADDRESS { Err(Errno::INVAL) } else { self.thread.bytes(span) }
    }

    pub(super) fn keeps_to_loopback(&self) -> bool {
        self.runs.iter().any(|run| run.limits().reach == Reach::Loopback)
    }

    /// Whether Landlock stops every connection and datagram that a caller could swap in.
    pub(super) fn kernel_guards_sockets(&self) -> bool {
        let needed = if self.keeps_to_loopback() { abi::UDP } else { abi::UNIX_SOCKETS };
        self.limits().landlock >= needed
    }

    /// Claims `socket` where ports and abstract names are shared with strangers or other runs.
    pub(super) fn claim_socket(&self, socket: &Socket) {
        for run in self.runs {
            if socket.protocol == Protocol::Unix {
                run.claim(Token::Unix(socket.inode));
            } else if run.limits().reach == Reach::Loopback {
                run.claim(Token::Internet(socket.inode));
            }
        }
    }

    pub(crate) fn new_socket(&self, family: i32, kind: i32, protocol: i32) -> Result<Reply> {
        if !self.keeps_to_loopback() {
            return Ok(Reply::Continue);
        }
        let file = sockets::loopback_socket(family, kind, protocol)?;
        Ok(Reply::descriptor(file, kind & libc::SOCK_CLOEXEC != 0))
    }

    pub(crate) fn listen(&self, number: i32) -> Result<Reply> {
        self.claim_socket(&self.socket(number)?);
        Ok(Reply::Continue)
    }
}
