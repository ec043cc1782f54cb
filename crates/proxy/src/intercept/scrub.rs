//! Blanking values out of what a server sends. Each byte becomes a `*`, so no length changes.

use std::io::{self, Write};
use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const BLANK: u8 = b'*';
const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The ways in which a server that repeats a value is likely to write it.
pub(super) struct Spellings {
    finder: AhoCorasick,
    /// Whether all are made of the usual characters of tokens.
    are_tokens: bool,
}

impl Spellings {
    pub(super) fn of<'a>(values: impl Iterator<Item = &'a str>) -> io::Result<Self> {
        let mut all = Vec::from_iter(values.flat_map(spellings));
        all.sort_unstable();
        all.dedup();
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&all);
        let are_tokens = all.iter().all(|spelling| spelling.bytes().all(is_in_tokens));
        Ok(Self { finder: finder.map_err(io::Error::other)?, are_tokens })
    }

    /// Blanks a whole message.
    pub(super) fn blank(&self, bytes: &mut [u8]) {
        self.places(bytes).into_iter().for_each(|place| bytes[place].fill(BLANK));
    }

    /// In order, and overlapping ones too.
    fn places(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let next = |from: usize| Some(self.finder.find(Input::new(bytes).range(from..))?.range());
        std::iter::successors(next(0), |last| next(last.start + 1)).collect()
    }

    /// How many of the last `bytes` must wait for what follows. That depends on the kind of
    /// character alone: were only the start of a value kept back, a command could guess it byte
    /// by byte from what arrives late.
    fn undecided(&self, bytes: &[u8]) -> usize {
        let may_be_inside = |byte: &&u8| match self.are_tokens {
            true => is_in_tokens(**byte),
            false => !byte.is_ascii_control(),
        };
        let most = self.finder.max_pattern_len().saturating_sub(1);
        bytes.iter().rev().take(most).take_while(may_be_inside).count()
    }
}

fn is_in_tokens(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~+/=%\\:".contains(&byte)
}

fn spellings(value: &str) -> Vec<String> {
    let in_json = value.replace('\\', r"\\").replace('"', "\\\"");
    let mut all = vec![value.to_owned(), utf8_percent_encode(value, ESCAPED_IN_URLS).to_string()];
    // Base64 depends on what precedes the value, as a user's name does in Basic. These are the
    // characters that the value alone decides.
    for before in 0..3usize {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0, 0][..before], value.as_bytes()].concat());
        let own = &encoded[(8 * before).div_ceil(6)..8 * (before + value.len()) / 6];
        let in_urls = utf8_percent_encode(own, ESCAPED_IN_URLS).to_string();
        all.extend([own.replace('+', "-").replace('/', "_"), own.replace('/', r"\/"), in_urls]);
        all.push(own.to_owned());
    }
    all.extend([in_json.replace('/', r"\/"), in_json]);
    all
}

/// Blanks a stream, however it is cut into pieces.
pub(super) struct Scrubber<'a, W> {
    spellings: &'a Spellings,
    to: W,
    /// The bytes that are kept back, as they came.
    held: Vec<u8>,
    /// How many of them belong to a value that began earlier.
    inside_value: usize,
    pub(super) has_found: bool,
    /// How many bytes have come, and how many have been passed on.
    pub(super) received: u64,
    pub(super) passed: u64,
}

impl<'a, W: Write> Scrubber<'a, W> {
    pub(super) fn new(spellings: &'a Spellings, to: W) -> Self {
        let held = Vec::new();
        Self { spellings, to, held, inside_value: 0, has_found: false, received: 0, passed: 0 }
    }

    /// Passes on what was kept back, as the stream has ended.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.pass(self.held.len())?;
        self.flush()
    }

    fn pass(&mut self, count: usize) -> io::Result<()> {
        let places = self.spellings.places(&self.held);
        self.has_found |= !places.is_empty();
        let mut reach = 0;
        for place in places.into_iter().chain(std::iter::once(0..self.inside_value)) {
            if place.start < count || place.start == 0 {
                self.held[place.start..place.end.min(count)].fill(BLANK);
                reach = reach.max(place.end);
            }
        }
        self.inside_value = reach.saturating_sub(count);
        self.to.write_all(&self.held[..count])?;
        self.held.drain(..count);
        self.passed += count as u64;
        Ok(())
    }
}

impl<W: Write> Write for Scrubber<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        self.received += bytes.len() as u64;
        self.pass(self.held.len() - self.spellings.undecided(&self.held))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}
