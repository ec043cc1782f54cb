//! A path as the caller wrote it, and what it can lead to.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hedgerow_policy::Use;
use rustix::fs::ResolveFlags;
use rustix::io::{Errno, Result};

use crate::supervisor::handles::{Entry, Object};

/// A path that has been copied from the caller.
pub(crate) struct Lookup {
    /// The descriptor that a relative path starts from.
    pub(super) folder: i32,
    pub(super) text: Vec<u8>,
    /// What `openat2` forbids on the way.
    pub(super) resolve: ResolveFlags,
    /// Whether it is for `open` with `O_CREAT`, which takes no slash after the last name.
    pub(super) creates: bool,
    /// How to report it, should it lead into a hidden folder.
    pub(super) usage: Use,
}

pub(crate) enum Found {
    Object(Object),
    Absent(Entry),
}

impl Lookup {
    /// The way to the last name, which is empty or ends in a slash, and that name without slashes.
    /// `None` if the path ends in no proper name.
    pub(super) fn split(&self) -> Option<(&[u8], &[u8])> {
        let end = self.text.iter().rposition(|byte| *byte != b'/')? + 1;
        let start = self.text[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1);
        let name = &self.text[start..end];
        (name != b"." && name != b"..").then_some((&self.text[..start], name))
    }
}

impl Found {
    pub(crate) fn object(self) -> Result<Object> {
        match self {
            Self::Object(object) => Ok(object),
            Self::Absent(_) => Err(Errno::NOENT),
        }
    }
}

pub(super) fn components(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| *byte == b'/').filter(|name| !name.is_empty())
}

pub(super) fn as_path(text: &[u8]) -> &Path {
    OsStr::from_bytes(text).as_ref()
}
