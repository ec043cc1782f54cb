//! A gzip stream that its client expects byte for byte, such as an archive with a checksum.

use std::collections::VecDeque;
use std::io::{self, Sink, Write};

use flate2::write::MultiGzDecoder;

use super::scrub::{Scrubber, Spellings};
use crate::message::invalid;

const MOST_WAITING: usize = 4 << 20;

/// Passes each piece on unchanged once all that it unpacks to is known to be free of values,
/// and fails at the first that is not.
pub(super) struct Checker<'a, W> {
    unpacker: MultiGzDecoder<Scrubber<'a, Sink>>,
    /// Each with the length of all that had been unpacked after it.
    waiting: VecDeque<(Vec<u8>, u64)>,
    waiting_size: usize,
    to: W,
}

impl<'a, W: Write> Checker<'a, W> {
    pub(super) fn new(spellings: &'a Spellings, to: W) -> Self {
        let unpacker = MultiGzDecoder::new(Scrubber::new(spellings, io::sink()));
        Self { unpacker, waiting: VecDeque::new(), waiting_size: 0, to }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.unpacker.try_finish()?;
        self.unpacker.get_mut().finish()?;
        self.release()
    }

    fn release(&mut self) -> io::Result<()> {
        let unpacked = self.unpacker.get_ref();
        if unpacked.has_found {
            return Err(invalid("a compressed reply holds a secret"));
        }
        while let Some((piece, _)) = self.waiting.pop_front_if(|(_, end)| *end <= unpacked.passed) {
            self.waiting_size -= piece.len();
            self.to.write_all(&piece)?;
        }
        if self.waiting_size > MOST_WAITING {
            return Err(invalid("a compressed reply unpacks to nothing"));
        }
        Ok(())
    }
}

impl<W: Write> Write for Checker<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unpacker.write_all(bytes)?;
        self.unpacker.flush()?;
        self.waiting.push_back((bytes.to_vec(), self.unpacker.get_ref().received));
        self.waiting_size += bytes.len();
        self.release().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}
