//! How overlapping runs tell each other of their sockets.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

/// A file with a number for each socket that one of the runs has bound. Nothing in it outlives
/// the runs, so the format needs no version.
pub(crate) struct Ledger {
    pub(crate) file: File,
    read_up_to: u64,
}

impl Ledger {
    pub(crate) fn new(file: File) -> Self {
        Self { file, read_up_to: 0 }
    }

    pub(crate) fn add(&mut self, entry: u64) {
        // On a full disk, other runs do not get to use this socket.
        let _ = self.file.write_all(&entry.to_ne_bytes());
    }

    /// The entries added since the last call.
    pub(crate) fn news(&mut self) -> impl Iterator<Item = u64> {
        std::iter::from_fn(|| {
            let mut entry = [0; 8];
            self.file.read_exact_at(&mut entry, self.read_up_to).ok()?;
            self.read_up_to += 8;
            Some(u64::from_ne_bytes(entry))
        })
    }
}
