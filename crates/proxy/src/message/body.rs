//! Finding where a message's body ends.

use std::io::{self, BufRead, Read, Write};

use httparse::{Header, Status};

use super::{invalid, values};
use crate::wire;

const LONGEST_CHUNK_LINE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    Absent,
    Sized(u64),
    Chunked,
}

impl Body {
    /// Refuses whatever two readers could measure differently.
    pub(crate) fn of(headers: &[Header<'_>]) -> io::Result<Self> {
        let lengths: Vec<_> = values(headers, "content-length").collect();
        let codings: Vec<_> = values(headers, "transfer-encoding").collect();
        match (&lengths[..], &codings[..]) {
            ([], []) => Ok(Self::Absent),
            ([], [coding]) if coding.eq_ignore_ascii_case("chunked") => Ok(Self::Chunked),
            ([length], []) if !length.starts_with('+') => {
                length.parse().map(Self::Sized).map_err(|_| invalid("bad Content-Length"))
            }
            _ => Err(invalid("give one Content-Length, or Transfer-Encoding: chunked")),
        }
    }

    /// The header line that announces this body.
    pub(crate) fn header(self) -> String {
        match self {
            Self::Absent => String::new(),
            Self::Sized(length) => format!("Content-Length: {length}\r\n"),
            Self::Chunked => "Transfer-Encoding: chunked\r\n".to_owned(),
        }
    }

    /// Copies the body and nothing after it. Chunks lose their extensions and trailers.
    pub(crate) fn copy(self, from: &mut impl BufRead, mut to: impl Write) -> io::Result<()> {
        match self {
            Self::Absent => Ok(()),
            Self::Sized(length) => copy_exactly(length, from, to),
            Self::Chunked => {
                each_chunk(from, |size, from| {
                    to.write_all(format!("{size:x}\r\n").as_bytes())?;
                    copy_exactly(size, from, &mut to)?;
                    to.write_all(b"\r\n")?;
                    to.flush()
                })?;
                to.write_all(b"0\r\n\r\n")
            }
        }
    }

    /// Copies what the body holds, without the framing of its chunks.
    pub(crate) fn copy_content(
        self,
        from: &mut impl BufRead,
        mut to: impl Write,
    ) -> io::Result<()> {
        match self {
            Self::Chunked => each_chunk(from, |size, from| copy_exactly(size, from, &mut to)),
            _ => self.copy(from, to),
        }
    }
}

/// Has `read` take each chunk's content, given its size.
fn each_chunk<R: BufRead>(
    from: &mut R,
    mut read: impl FnMut(u64, &mut R) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        match httparse::parse_chunk_size(&line(from)?) {
            Ok(Status::Complete((_, 0))) => {
                while !line(from)?.trim_ascii().is_empty() {}
                return Ok(());
            }
            Ok(Status::Complete((_, size))) => read(size, from)?,
            _ => return Err(invalid("bad chunk size")),
        }
        if line(from)? != b"\r\n" {
            return Err(invalid("a chunk is longer than its size"));
        }
    }
}

fn copy_exactly(length: u64, from: &mut impl BufRead, to: impl Write) -> io::Result<()> {
    let mut part = from.take(length);
    wire::copy(&mut part, to)?;
    if part.limit() == 0 { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn line(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(LONGEST_CHUNK_LINE).read_until(b'\n', &mut line)?;
    Ok(line)
}
