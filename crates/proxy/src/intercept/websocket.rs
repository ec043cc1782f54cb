//! What a server sends on a WebSocket (RFC 6455). Each message is put together, blanked, and sent on
//! in one frame.

use std::io::{self, BufRead, Read, Write};

use super::scrub::Spellings;
use crate::message::invalid;

const LONGEST_MESSAGE: u64 = 64 << 20;

const IS_LAST: u8 = 0x80;
/// Set by extensions such as compression, of which none was offered.
const RESERVED: u8 = 0x70;
const IS_CONTROL: u8 = 0x08;

pub(super) fn pass(
    mut from: impl BufRead,
    mut to: impl Write,
    spellings: &Spellings,
) -> io::Result<()> {
    let (mut message, mut kind) = (Vec::new(), None);
    while !from.fill_buf()?.is_empty() {
        let [first, second] = array(&mut from)?;
        let length = match second {
            126 => u16::from_be_bytes(array(&mut from)?).into(),
            127 => u64::from_be_bytes(array(&mut from)?),
            ..126 => second.into(),
            _ => return Err(invalid("the server masked a frame")),
        };
        if first & RESERVED != 0 || length > LONGEST_MESSAGE - message.len() as u64 {
            return Err(invalid("a WebSocket message is compressed, or over 64 MiB"));
        }
        // A control frame may come in the middle of a message.
        let mut control = (Vec::new(), None);
        let (payload, kind) = match first & IS_CONTROL {
            0 => (&mut message, &mut kind),
            _ => (&mut control.0, &mut control.1),
        };
        let first_frame = *kind.get_or_insert(first);
        if from.by_ref().take(length).read_to_end(payload)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if first & IS_LAST != 0 {
            spellings.blank(payload);
            send(first_frame | IS_LAST, &std::mem::take(payload), &mut to)?;
            *kind = None;
        }
    }
    Ok(())
}

fn send(first: u8, payload: &[u8], mut to: impl Write) -> io::Result<()> {
    let head = match payload.len() {
        length @ ..126 => vec![first, length as u8],
        length @ ..=0xffff => [&[first, 126][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[first, 127][..], &(length as u64).to_be_bytes()].concat(),
    };
    to.write_all(&head)?;
    to.write_all(payload)?;
    to.flush()
}

fn array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}
