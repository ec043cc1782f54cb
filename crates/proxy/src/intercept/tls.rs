//! A TLS connection that one thread can read while another writes.

use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hedgerow_policy::Host;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConnection, Connection, ServerConfig, ServerConnection};

use crate::message::invalid;
use crate::wire::Peer;

const TIME_FOR_CLIENT: Duration = Duration::from_secs(10);
const TIME_FOR_SERVER: Duration = Duration::from_secs(30);
/// How much may be written before it is sent without waiting for a flush.
const MOST_UNSENT: usize = 64 << 10;

#[allow(
    deprecated,
    reason = "the providers with post-quantum key exchange are far larger to build"
)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Shakes hands with a client, which must ask for `host` if it asks for any name.
pub(super) fn accept<'a>(
    peer: Peer<'a>,
    host: &Host,
    config: Arc<ServerConfig>,
) -> io::Result<Reader<'a>> {
    let connection = ServerConnection::new(config).map_err(io::Error::other)?;
    let reader = Reader::handshake(peer, connection.into(), TIME_FOR_CLIENT)?;
    let agrees = match &*locked(&reader.shared.connection) {
        Connection::Server(connection) => connection
            .server_name()
            .is_none_or(|name| name.parse().is_ok_and(|name: Host| name == *host)),
        Connection::Client(_) => false,
    };
    if agrees { Ok(reader) } else { Err(invalid("the TLS name differs from the tunnel's target")) }
}

/// Shakes hands with a server.
pub(super) fn connect(peer: Peer<'_>, connection: ClientConnection) -> io::Result<Reader<'_>> {
    Reader::handshake(peer, connection.into(), TIME_FOR_SERVER)
}

struct Shared<'a> {
    socket: &'a TcpStream,
    /// Never held while the socket blocks, or a full socket would stop the other direction too.
    connection: Mutex<Connection>,
    /// Held while records are sent, which keeps them in order.
    outgoing: Mutex<Vec<u8>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails with `UnexpectedEof` if the peer leaves without saying so, as the data may be cut short.
pub(super) struct Reader<'a> {
    pub(super) peer: Peer<'a>,
    shared: Arc<Shared<'a>>,
    plain: Vec<u8>,
    consumed: usize,
    has_ended: bool,
}

impl<'a> Reader<'a> {
    fn handshake(peer: Peer<'a>, mut connection: Connection, time: Duration) -> io::Result<Self> {
        connection.set_buffer_limit(None);
        let (socket, connection) = (peer.socket, connection.into());
        let shared = Arc::new(Shared { socket, connection, outgoing: Mutex::default() });
        let mut reader = Self { peer, shared, plain: Vec::new(), consumed: 0, has_ended: false };
        let mut writer = reader.writer();
        reader.peer.set_deadline(Some(time))?;
        writer.flush()?;
        while locked(&reader.shared.connection).is_handshaking() {
            let received = reader.receive();
            // After a failure, this sends the alert that says why.
            received.and(writer.flush())?;
            if reader.has_ended {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        reader.peer.set_deadline(None)?;
        Ok(reader)
    }

    pub(super) fn writer(&self) -> Writer<'a> {
        Writer { shared: Arc::clone(&self.shared), unsent: 0 }
    }

    /// Waits for the socket once, and decrypts all that came.
    fn receive(&mut self) -> io::Result<()> {
        let mut records = self.peer.fill_buf()?;
        let count = records.len();
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut connection = locked(&self.shared.connection);
        while !records.is_empty() && !self.has_ended {
            connection.read_tls(&mut records)?;
            let state = connection.process_new_packets().map_err(invalid)?;
            self.has_ended = state.peer_has_closed();
            let mut decrypted = connection.reader();
            while let Ok(piece @ [_, ..]) = decrypted.fill_buf() {
                let length = piece.len();
                self.plain.extend_from_slice(piece);
                decrypted.consume(length);
            }
        }
        self.peer.consume(count);
        Ok(())
    }
}

impl BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.plain.len() && !self.has_ended {
            self.plain.clear();
            self.consumed = 0;
            self.receive()?;
        }
        Ok(&self.plain[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

pub(super) struct Writer<'a> {
    shared: Arc<Shared<'a>>,
    unsent: usize,
}

impl Writer<'_> {
    /// Ends this direction as the copying ended: a failure must not look like the end of the data.
    pub(super) fn close_after(&mut self, copied: &io::Result<()>) {
        if copied.is_ok() {
            locked(&self.shared.connection).send_close_notify();
        }
        let _ = self.flush();
        let _ = self.shared.socket.shutdown(Shutdown::Write);
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = locked(&self.shared.connection).writer().write(bytes)?;
        self.unsent += count;
        if self.unsent > MOST_UNSENT {
            self.flush()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unsent = 0;
        let mut outgoing = locked(&self.shared.outgoing);
        outgoing.clear();
        let mut connection = locked(&self.shared.connection);
        while connection.wants_write() {
            connection.write_tls(&mut *outgoing)?;
        }
        drop(connection);
        { self.shared.socket }.write_all(&outgoing)
    }
}
