//! What `hedgerow.exe` and its helpers say to each other.
//!
//! Each side first sends [`MAGIC`] and its version, a form that never changes. Frames follow:
//! a little-endian length, then one message. The runner's first message says whom it
//! serves and in which forms, and [`Order`]s follow. The streams are not copied through here: their
//! handles are, so they block, seek and close as they do outside.

#[cfg(test)]
mod tests;

use std::io::{self, Read, Write};

use hedgerow_backend::budget::{Amounts, Spending};
use hedgerow_policy::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::Restriction;

const MAGIC: [u8; 8] = *b"hedgerow";
const VERSION: u32 = 3;
/// Far above any command line, environment and list of rules.
pub(crate) const LARGEST_FRAME: usize = 4 << 20;

/// A program to start. All text is UTF-16, without a terminator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) application: Vec<u16>,
    pub(crate) line: Vec<u16>,
    /// A whole block, terminators and all.
    pub(crate) environment: Vec<u16>,
    pub(crate) directory: Vec<u16>,
    pub(crate) allowance: Allowance,
}

/// What a command's job may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub(crate) limits: Amounts,
    /// Folders on the disks that it can write to.
    pub(crate) disks: Vec<Vec<u16>>,
}

/// A console's columns and rows.
pub(crate) type Size = [i16; 2];

/// A handle that is already valid in the runner.
pub(crate) type SentHandle = u64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terminal {
    pub(crate) size: Size,
    pub(crate) input: SentHandle,
    pub(crate) output: SentHandle,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) invocation: Invocation,
    pub(crate) restriction: Restriction,
    pub(crate) desktop: String,
    /// `None` stands for the terminal.
    pub(crate) streams: [Option<SentHandle>; 3],
    pub(crate) terminal: Option<Terminal>,
    /// A loopback port of the sender's that the filters must block.
    pub(crate) closed_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Interrupt {
    CtrlC,
    CtrlBreak,
}

/// To the runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Order {
    Start(Box<Start>),
    Resize(Size),
    Interrupt(Interrupt),
    Kill,
    /// Freeze the tree, or thaw it.
    Pause(bool),
    /// Give this file of the account's the list that it would inherit.
    Unlock(Vec<u16>),
}

/// From the runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// A start, a pause or an unlocking succeeded.
    Done,
    Failed(Error),
    /// The command's exit code, sent once its whole tree is gone.
    Exited(u32),
    /// The programs that outlived the command. It comes before the exit code.
    LeftRunning(Vec<String>),
    /// What the command used. It comes before the exit code too.
    Spent(Spending),
}

/// From the setup program to whoever started it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Bulletin {
    Step(String),
    Ended(Result<(), Error>),
}

fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

pub(crate) fn greet(mut to: impl Write) -> io::Result<()> {
    to.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())
}

pub(crate) fn expect_greeting(mut from: impl Read) -> io::Result<()> {
    let (mut magic, mut version) = ([0; MAGIC.len()], [0; 4]);
    from.read_exact(&mut magic)?;
    from.read_exact(&mut version)?;
    match (magic, u32::from_le_bytes(version)) {
        (MAGIC, VERSION) => Ok(()),
        (MAGIC, theirs) => {
            Err(invalid(format!("it speaks version {theirs} of the protocol, not {VERSION}")))
        }
        _ => Err(invalid("it is some other program")),
    }
}

pub(crate) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(invalid)?;
    let length = checked(body.len())? as u32;
    to.write_all(&[&length.to_le_bytes()[..], &body].concat())
}

pub(crate) fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut body = vec![0; checked(u32::from_le_bytes(length) as usize)?];
    from.read_exact(&mut body)?;
    match postcard::take_from_bytes(&body).map_err(invalid)? {
        (message, []) => Ok(message),
        _ => Err(invalid("a frame is longer than its message")),
    }
}

fn checked(length: usize) -> io::Result<usize> {
    if length > LARGEST_FRAME {
        return Err(invalid(format!(
            "a message of {length} bytes is over the limit of {LARGEST_FRAME}"
        )));
    }
    Ok(length)
}
