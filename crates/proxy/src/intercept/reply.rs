//! A server's reply inside an intercepted tunnel, passed on without any secret.

use std::io::{self, BufRead, Write};

use flate2::write::MultiGzDecoder;
use httparse::Status::Complete;
use httparse::{EMPTY_HEADER, Header};

use super::gzip::Checker;
use super::request::Terms;
use super::scrub::{Scrubber, Spellings};
use crate::message::body::Body;
use crate::message::head::{HOP_BY_HOP, MOST_HEADERS, lines_without, read_head};
use crate::message::{invalid, lists, values};
use crate::wire;

/// What becomes of the connection after a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    NextRequest,
    WebSocket,
    Close,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    None,
    /// The client would unpack it, so it gets it unpacked.
    Unpacked,
    /// The client did not ask for it, and may want the very bytes.
    Kept,
}

/// A final reply, whose head has been read and not yet passed on.
pub(super) struct Reply {
    head: Vec<u8>,
    /// `None` if it lasts until the server closes.
    body: Option<Body>,
    packing: Packing,
    goes_in_chunks: bool,
    then: Then,
}

impl Reply {
    /// Reads up to the final reply's body. Interim replies go to `client` at once.
    pub(super) fn read(
        server: &mut impl BufRead,
        client: &mut impl Write,
        terms: Terms,
        spellings: &Spellings,
    ) -> io::Result<Self> {
        loop {
            let mut head = read_head(server)?;
            spellings.blank(&mut head);
            let mut headers = [EMPTY_HEADER; MOST_HEADERS];
            let mut reply = httparse::Response::new(&mut headers);
            let (Complete(_), Some(minor_version), Some(code), Some(reason)) =
                (reply.parse(&head).map_err(invalid)?, reply.version, reply.code, reply.reason)
            else {
                return Err(invalid("the head is incomplete"));
            };
            match code {
                101 if terms.upgrades && lists(reply.headers, "upgrade", "websocket") => {
                    let (body, packing) = (Some(Body::Absent), Packing::None);
                    return Ok(Self {
                        head,
                        body,
                        packing,
                        goes_in_chunks: false,
                        then: Then::WebSocket,
                    });
                }
                101 => {
                    return Err(invalid(
                        "the server switched to a protocol that was not asked for",
                    ));
                }
                ..200 => client.write_all(&head).and_then(|()| client.flush())?,
                _ => {
                    let is_last = terms.is_last || minor_version == 0;
                    return Self::new(code, reason, reply.headers, Terms { is_last, ..terms });
                }
            }
        }
    }

    fn new(code: u16, reason: &str, headers: &[Header<'_>], terms: Terms) -> io::Result<Self> {
        let body = if terms.wants_only_head || matches!(code, 204 | 304) {
            Some(Body::Absent)
        } else {
            Some(Body::of(headers)?).filter(|body| *body != Body::Absent)
        };
        let codings = values(headers, "content-encoding").map(|it| it.to_ascii_lowercase());
        let codings = Vec::from_iter(codings.filter(|it| !it.is_empty() && it != "identity"));
        let packing = match &Vec::from_iter(codings.iter().map(String::as_str))[..] {
            _ if matches!(body, Some(Body::Absent | Body::Sized(0))) => Packing::None,
            [] => Packing::None,
            ["gzip" | "x-gzip"] if terms.unpacks_gzip => Packing::Unpacked,
            ["gzip" | "x-gzip"] => Packing::Kept,
            _ => {
                return Err(invalid(
                    "the reply is in an encoding that cannot be searched for secrets",
                ));
            }
        };
        let is_measured = packing != Packing::Unpacked && body != Some(Body::Chunked);
        let goes_in_chunks = !is_measured && terms.knows_chunks;
        let is_last = terms.is_last || body.is_none() || lists(headers, "connection", "close");

        // Trailers are dropped, and another route to the host would lead past the proxy.
        let mut left_out = [&HOP_BY_HOP[..], &["transfer-encoding", "trailer", "alt-svc"]].concat();
        if packing == Packing::Unpacked {
            left_out.extend([
                "content-encoding",
                "content-length",
                "content-digest",
                "content-md5",
            ]);
        }
        let start = format!(
            "HTTP/1.1 {code:03} {reason}\r\nConnection: {}\r\n{}",
            if is_last { "close" } else { "keep-alive" },
            if goes_in_chunks { Body::Chunked.header() } else { String::new() },
        );
        let head = [start.as_bytes(), &lines_without(headers, &left_out), b"\r\n"].concat();
        let then = if is_last { Then::Close } else { Then::NextRequest };
        Ok(Self { head, body, packing, goes_in_chunks, then })
    }

    pub(super) fn pass(
        self,
        server: &mut impl BufRead,
        client: &mut impl Write,
        spellings: &Spellings,
    ) -> io::Result<Then> {
        client.write_all(&self.head)?;
        client.flush()?;
        let mut ending = Ok(());
        let mut copy = |to: &mut dyn Write| match self.body {
            Some(body) => body.copy_content(server, to),
            None => wire::copy(&mut *server, to).or_else(|error| {
                // Many servers just hang up. The client gets all that came, and judges that itself.
                let has_hung_up = error.kind() == io::ErrorKind::UnexpectedEof;
                if has_hung_up {
                    ending = Err(error);
                    Ok(())
                } else {
                    Err(error)
                }
            }),
        };
        let framed = Framed { to: &mut *client, in_chunks: self.goes_in_chunks };
        let mut scrubber = Scrubber::new(spellings, framed);
        match self.packing {
            Packing::None => copy(&mut scrubber)?,
            Packing::Unpacked => {
                let mut unpacker = MultiGzDecoder::new(&mut scrubber);
                copy(&mut unpacker)?;
                unpacker.try_finish()?;
            }
            Packing::Kept => {
                let mut checker = Checker::new(spellings, &mut scrubber);
                copy(&mut checker)?;
                checker.finish()?;
            }
        }
        scrubber.finish()?;
        if self.goes_in_chunks {
            client.write_all(b"0\r\n\r\n")?;
        }
        client.flush().and(ending).map(|()| self.then)
    }
}

struct Framed<W> {
    to: W,
    in_chunks: bool,
}

impl<W: Write> Write for Framed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.in_chunks && !bytes.is_empty() {
            let size = format!("{:x}\r\n", bytes.len());
            self.to.write_all(&[size.as_bytes(), bytes, b"\r\n"].concat())?;
            return Ok(bytes.len());
        }
        self.to.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}
