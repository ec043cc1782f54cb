//! Receiving the resolver's replies for the command.
//!
//! musl, c-ares and others drop a reply that does not come from the server that they asked, and
//! no socket can send from there without privileges. So the sender is written in here.

use std::mem::offset_of;
use std::net::SocketAddr;

use libc::msghdr;
use rustix::io::{Errno, Result};
use rustix::net::{self, RecvFlags};
use rustix::process::Pid;

use super::resolver::LARGEST_MESSAGE;
use super::sockets::Socket;
use crate::supervisor::call::Call;
use crate::supervisor::operation::{Inbox, Span};
use crate::supervisor::reply::Reply;
use crate::sys::process::write_memory;

/// No resolver scatters a reply further.
const MOST_PARTS: u64 = 16;

/// A call that may be about to receive a reply.
struct Incoming {
    socket: Socket,
    resolver: SocketAddr,
    /// The address that the caller expects the reply from.
    server: Vec<u8>,
    thread: Pid,
    places: Places,
}

/// Where in the caller's memory a message goes.
struct Places {
    parts: Vec<Span>,
    sender: Span,
    sender_length_at: u64,
    header: Option<u64>,
}

impl Call<'_> {
    /// Receiving needs no permission, so all else is left to the kernel, mistakes included.
    pub(crate) fn receive(&self, number: i32, inbox: Inbox) -> Result<Reply> {
        let Some(incoming) = self.incoming(number, inbox) else { return Ok(Reply::Continue) };
        self.confirm()?;
        match incoming.take(RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) if incoming.socket.blocks()? => {
                Ok(Reply::Later(Box::new(move || incoming.take(RecvFlags::empty()))))
            }
            result => result,
        }
    }

    fn incoming(&self, number: i32, inbox: Inbox) -> Option<Incoming> {
        let resolver = self.surroundings.resolver.address()?;
        let socket = self.socket(number).ok()?;
        let server = self.surroundings.resolver.server_meant_by(socket.inode)?;
        let places = self.places(inbox).ok()?;
        Some(Incoming { socket, resolver, server, thread: self.thread.id, places })
    }

    fn places(&self, inbox: Inbox) -> Result<Places> {
        let (parts, start, sender_length_at, header) = match inbox {
            Inbox::Plain { data, sender, sender_length } => {
                (vec![data], sender, sender_length, None)
            }
            Inbox::Header(header) => {
                let [sender, _, first, count @ ..=MOST_PARTS] = self.thread.words(header)? else {
                    return Err(Errno::MSGSIZE);
                };
                let part = |index| {
                    let [start, length] = self.thread.words(first.wrapping_add(16 * index))?;
                    Ok(Span { start, length })
                };
                let parts = (0..count).map(part).collect::<Result<_>>()?;
                (parts, sender, field(header, offset_of!(msghdr, msg_namelen)), Some(header))
            }
        };
        let room = self.thread.bytes(Span { start: sender_length_at, length: 4 })?;
        let room = u32::from_ne_bytes(*room.first_chunk().ok_or(Errno::FAULT)?);
        if start == 0 {
            return Err(Errno::DESTADDRREQ);
        }
        Ok(Places { parts, sender: Span { start, length: room.into() }, sender_length_at, header })
    }
}

impl Incoming {
    fn take(&self, waiting: RecvFlags) -> Result<Reply> {
        let (mut message, file) = ([0; LARGEST_MESSAGE], &self.socket.file);
        let (.., sender) = net::recvfrom(file, &mut message[..], waiting | RecvFlags::PEEK)?;
        let sender = sender.and_then(|sender| SocketAddr::try_from(sender).ok());
        if sender.map(|it| SocketAddr::new(it.ip().to_canonical(), it.port()))
            != Some(self.resolver)
        {
            return Ok(Reply::Continue);
        }
        let (length, _) = net::recv(file, &mut message[..], waiting)?;
        let Places { parts, sender, sender_length_at, header } = &self.places;
        let mut rest = &message[..length];
        for part in parts {
            rest = self.fill(*part, rest)?;
        }
        let size = if self.socket.is_ipv6 {
            size_of::<libc::sockaddr_in6>()
        } else {
            size_of::<libc::sockaddr_in>()
        };
        let server = &self.server[..size.min(self.server.len())];
        self.fill(*sender, server)?;
        write_memory(self.thread, *sender_length_at, &(server.len() as u32).to_ne_bytes())?;
        if let Some(header) = *header {
            let flags = if rest.is_empty() { 0 } else { libc::MSG_TRUNC };
            let write =
                |offset, bytes: &[u8]| write_memory(self.thread, field(header, offset), bytes);
            write(offset_of!(msghdr, msg_controllen), &[0; 8])?;
            write(offset_of!(msghdr, msg_flags), &flags.to_ne_bytes())?;
        }
        Ok(Reply::Value((length - rest.len()) as i64))
    }

    /// Writes as many of `bytes` as `place` has room for, and returns the rest.
    fn fill<'a>(&self, place: Span, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let (fitting, rest) = bytes.split_at(place.length.min(bytes.len() as u64) as usize);
        write_memory(self.thread, place.start, fitting).map(|()| rest)
    }
}

fn field(header: u64, offset: usize) -> u64 {
    header.wrapping_add(offset as u64)
}
