//! Sending messages that name, or could name, a destination.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::interruption;
use super::route::Route;
use super::sockets::{Protocol, Socket};
use crate::supervisor::call::Call;
use crate::supervisor::operation::{Message, Span};
use crate::supervisor::reply::Reply;
use crate::sys::process::write_memory;
use crate::sys::{signals, sockets};

/// A stream takes no more in one call, and no datagram is as large.
const MOST_DATA: u64 = 32 << 20;
const MOST_PARTS: u64 = 1024;
const MOST_CONTROL: u64 = 1 << 17;
/// The sizes of `struct msghdr` and `struct cmsghdr`.
const HEADER: u64 = 56;
const CONTROL_HEADER: usize = 16;

/// Where a message's pieces are in the caller's memory.
struct Layout {
    address: Span,
    parts: Parts,
    control: Span,
}

enum Parts {
    One(Span),
    /// An array of `iovec`.
    Listed {
        first: u64,
        count: u64,
    },
}

/// A message, copied whole.
struct Outgoing {
    socket: Socket,
    route: Route,
    data: Vec<u8>,
    control: Vec<u8>,
    /// The descriptors that `control` names.
    _passed: Vec<OwnedFd>,
    flags: i32,
    thread: Pid,
    /// Where `sendmmsg` wants the length.
    length_at: Option<u64>,
}

impl Call<'_> {
    /// Of a batch only the first message is looked at. The kernel guards the others or, where
    /// this process sends, the caller learns that only one went.
    pub(crate) fn send(&self, number: i32, message: Message, flags: i32) -> Result<Reply> {
        let layout = match message {
            Message::Batch { count: 0, .. } => return Ok(Reply::Continue),
            Message::Header(start) | Message::Batch { first: start, .. } => self.layout(start)?,
            Message::Plain { data, address } => {
                Layout { address, parts: Parts::One(data), control: Span { start: 0, length: 0 } }
            }
        };
        let address = self.address(layout.address)?;
        if address.is_empty() && self.leaves_to_kernel(&Route::as_written(Vec::new()))? {
            return Ok(Reply::Continue);
        }
        let socket = self.socket(number)?;
        let is_ignored = socket.protocol == Protocol::Tcp && flags & libc::MSG_FASTOPEN == 0;
        // A client that is told so connects first, and sends then.
        if !is_ignored && self.direct_target(&socket, &address)?.is_some() {
            return Err(Errno::OPNOTSUPP);
        }
        let route =
            if is_ignored { Route::as_written(Vec::new()) } else { self.route(&socket, address)? };
        if self.leaves_to_kernel(&route)? {
            return Ok(Reply::Continue);
        }
        let (control, _passed) = self.control(layout.control, &socket)?;
        let length_at = if let Message::Batch { first, .. } = message {
            Some(first.wrapping_add(HEADER))
        } else {
            None
        };
        let data = self.data(layout.parts)?;
        self.confirm()?;
        Outgoing { socket, route, data, control, _passed, flags, thread: self.thread.id, length_at }
            .start()
    }

    fn layout(&self, header: u64) -> Result<Layout> {
        let [name, name_length, first, count, control, control_length] =
            self.thread.words(header)?;
        let length = if name == 0 {
            0
        } else {
            u64::try_from(name_length as i32).map_err(|_| Errno::INVAL)?
        };
        Ok(Layout {
            address: Span { start: name, length: length.min(128) },
            parts: Parts::Listed { first, count },
            control: Span { start: control, length: control_length },
        })
    }

    fn data(&self, parts: Parts) -> Result<Vec<u8>> {
        let parts = match parts {
            Parts::One(span) => vec![span],
            Parts::Listed { count, .. } if count > MOST_PARTS => return Err(Errno::MSGSIZE),
            Parts::Listed { first, count } => {
                let part = |index| {
                    self.thread
                        .words(first.wrapping_add(16 * index))
                        .map(|[start, length]| Span { start, length })
                };
                (0..count).map(part).collect::<Result<_>>()?
            }
        };
        let mut data = Vec::new();
        for Span { start, length } in parts {
            data.extend(
                self.thread
                    .bytes(Span { start, length: length.min(MOST_DATA - data.len() as u64) })?,
            );
        }
        Ok(data)
    }

    /// The control messages, with this process's descriptors and id in place of the caller's.
    fn control(&self, span: Span, socket: &Socket) -> Result<(Vec<u8>, Vec<OwnedFd>)> {
        if span.length > MOST_CONTROL {
            return Err(Errno::NOBUFS);
        }
        let (mut control, mut passed) = (self.thread.bytes(span)?, Vec::new());
        let mut start = 0;
        while let Some(header) = control.get(start..start + CONTROL_HEADER) {
            let [length, upper, level, kind] =
                std::array::from_fn(|index| i32::from_ne_bytes(header.as_chunks().0[index]));
            let end =
                usize::try_from(length).ok().filter(|_| upper == 0).ok_or(Errno::INVAL)? + start;
            let (words, _) = control
                .get_mut(start + CONTROL_HEADER..end)
                .ok_or(Errno::INVAL)?
                .as_chunks_mut::<4>();
            let leaves_loopback =
                |index: usize| words.get(index).is_some_and(|word| u32::from_ne_bytes(*word) > 1);
            let chooses_interface = match (level, kind) {
                (libc::SOL_IP, libc::IP_PKTINFO) => leaves_loopback(0),
                (libc::SOL_IPV6, libc::IPV6_PKTINFO | libc::IPV6_2292PKTINFO) => leaves_loopback(4),
                _ => false,
            };
            match (level, kind, words) {
                _ if chooses_interface && self.keeps_to_loopback() => {
                    return Err(Errno::NETUNREACH);
                }
                (libc::SOL_SOCKET, libc::SCM_RIGHTS, words)
                    if socket.protocol == Protocol::Unix =>
                {
                    for word in words {
                        let file = self.thread.take(i32::from_ne_bytes(*word))?;
                        *word = file.as_raw_fd().to_ne_bytes();
                        passed.push(file);
                    }
                }
                (libc::SOL_SOCKET, libc::SCM_CREDENTIALS, [process, ..]) => {
                    if i32::from_ne_bytes(*process) != self.thread.process()?.as_raw_pid() {
                        return Err(Errno::PERM);
                    }
                    *process = std::process::id().to_ne_bytes();
                }
                _ => {}
            }
            start = end.next_multiple_of(8);
        }
        Ok((control, passed))
    }
}

impl Outgoing {
    /// Sends what goes at once, and leaves any waiting to a worker.
    fn start(self) -> Result<Reply> {
        let waits = self.flags & libc::MSG_DONTWAIT == 0 && self.socket.blocks()?;
        let sent = match self.send_from(0, libc::MSG_DONTWAIT) {
            Err(Errno::AGAIN) if waits => 0,
            Ok(sent) if waits && sent < self.data.len() => sent,
            result => return self.finish(result),
        };
        Ok(Reply::Later(Box::new(move || {
            self.finish(match self.send_from(sent, 0) {
                Ok(rest) => Ok(sent + rest),
                Err(_) if sent > 0 => Ok(sent),
                failure => failure,
            })
        })))
    }

    fn send_from(&self, sent: usize, flags: i32) -> Result<usize> {
        let control = if sent == 0 { &self.control[..] } else { &[] };
        let flags = self.flags | flags | libc::MSG_NOSIGNAL;
        sockets::send(&self.socket.file, &self.route.address, &self.data[sent..], control, flags)
    }

    fn finish(&self, result: Result<usize>) -> Result<Reply> {
        if result == Err(Errno::PIPE)
            && self.flags & libc::MSG_NOSIGNAL == 0
            && self.socket.protocol != Protocol::Udp
        {
            signals::kill_thread(self.thread, libc::SIGPIPE);
            // That signal may itself make the call start again.
            return Ok(Reply::Failed(Errno::PIPE));
        }
        let sent = match result {
            Ok(sent) => sent,
            Err(errno) => return interruption::failure(&self.socket.file, errno),
        };
        match self.length_at {
            Some(address) => write_memory(self.thread, address, &(sent as u32).to_ne_bytes())
                .map(|()| Reply::Value(1)),
            None => Ok(Reply::Value(sent as i64)),
        }
    }
}
