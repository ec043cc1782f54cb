//! Moving bytes: reading against a deadline, and copying both ways.

use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use crate::connections::{self, Delivery};

/// Two per connection: large enough for speed, small enough for hundreds at once.
const BUFFER_SIZE: usize = 32 << 10;
const FIRST_BUFFER_SIZE: usize = 2 << 10;

/// How long a refused client may go on sending.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

/// The reading side of a socket. Its deadline covers all reads together, so that a trickle
/// of bytes cannot stretch it.
pub(crate) struct Peer<'a> {
    pub(crate) socket: &'a TcpStream,
    deadline: Option<Instant>,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl<'a> Peer<'a> {
    pub(crate) fn new(socket: &'a TcpStream) -> Self {
        Self { socket, deadline: None, buffer: vec![0; FIRST_BUFFER_SIZE], unread: 0..0 }
    }

    pub(crate) fn set_deadline(&mut self, after: Option<Duration>) -> io::Result<()> {
        self.deadline = after.map(|after| Instant::now() + after);
        self.socket.set_read_timeout(after)
    }

    /// Sends last words. Closing with input unread would reset the connection and lose them.
    pub(crate) fn dismiss(mut self, reply: &[u8]) -> io::Result<()> {
        self.socket.write_all(reply)?;
        self.socket.shutdown(Shutdown::Write)?;
        self.set_deadline(Some(LINGER))?;
        copy(&mut self, io::sink())
    }

    fn receive(&mut self) -> io::Result<usize> {
        loop {
            if let Some(deadline) = self.deadline {
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                self.socket.set_read_timeout(Some(left))?;
            }
            match self.socket.read(&mut self.buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                result => return result,
            }
        }
    }
}

impl BufRead for Peer<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            // Most connections are busy in one direction at most: only that one pays.
            if self.unread.end == self.buffer.len() {
                self.buffer.resize(BUFFER_SIZE, 0);
            }
            self.unread = 0..self.receive()?;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }
}

impl Read for Peer<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

/// Unlike `io::copy`, this needs no second buffer.
pub(crate) fn copy(mut from: impl BufRead, mut to: impl Write) -> io::Result<()> {
    loop {
        let bytes = from.fill_buf()?;
        let count = bytes.len();
        if count == 0 {
            return Ok(());
        }
        to.write_all(bytes)?;
        to.flush()?;
        from.consume(count);
    }
}

/// Copies both ways, starting with what each has already read.
pub(crate) fn join(inside: Peer<'_>, outside: Peer<'_>, delivery: Delivery) -> io::Result<()> {
    let (inwards, outwards) = (inside.socket, outside.socket);
    std::thread::scope(|scope| {
        connections::thread().spawn_scoped(scope, || pour(outside, inwards))?;
        pour(inside, outwards);
        drop(delivery);
        Ok(())
    })
}

fn pour(mut from: Peer<'_>, to: &TcpStream) {
    close_after(from.set_deadline(None).and_then(|()| copy(from, to)), to);
}

/// Passes on a half-close as such, and a failure as the end of both directions.
pub(crate) fn close_after(copied: io::Result<()>, to: &TcpStream) {
    let _ = to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both });
}
