//! Keeping the content of files, and finding it again.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use crate::state::{LONGEST_TICK, Stamp, State, Time, now, time_of};
use crate::store::Store;
use crate::system;
use crate::workspace::Workspace;

/// The content of a larger file is not kept.
pub const LARGEST_FILE: u64 = 100 << 20;
/// This much of the disk stays free, or a twentieth of a small one.
const LEFT_FREE: u64 = 2 << 30;
const BLOCK: u64 = 4096;

/// About what a file of `size` takes on disk.
pub(crate) fn footprint(size: u64) -> u64 {
    size.div_ceil(BLOCK).max(1).saturating_mul(BLOCK)
}

/// The versions of a workspace's files: those in the store, and those that are still in place.
pub(crate) struct Contents {
    pub(crate) store: Store,
    pub(crate) workspace: Workspace,
    /// How many bytes have been added to the store.
    pub(crate) added: u64,
    /// How many may be, before the disk is looked at again.
    assured: u64,
}

impl Contents {
    pub(crate) fn open(store: &Store) -> io::Result<Self> {
        let workspace = Workspace::open(&store.workspace)?;
        Ok(Self { store: store.clone(), workspace, added: 0, assured: 0 })
    }

    fn path_of(&self, stamp: &Stamp) -> PathBuf {
        self.store.folder.join("contents").join(stamp.name())
    }

    pub(crate) fn has(&self, stamp: &Stamp) -> bool {
        fs::metadata(self.path_of(stamp)).is_ok_and(|kept| kept.len() == stamp.size)
    }

    /// Whether `state` can be made again from the store.
    pub(crate) fn can_restore(&self, state: &State) -> bool {
        match state {
            State::File { stamp, .. } => self.has(stamp),
            State::Sealed { .. } | State::Special | State::Unseen => false,
            _ => true,
        }
    }

    /// Copies the file at `path`, and corrects `stamp` to the name that it is kept under.
    ///
    /// A link would be cheaper for a file that is about to be deleted, but the file would live on:
    /// a watch on it would never hear of its end, and a handle could still change what was kept.
    pub(crate) fn keep(&mut self, path: &OsStr, stamp: &mut Stamp) -> io::Result<()> {
        if !self.has(stamp) {
            self.require_room(footprint(stamp.size))?;
            self.await_tick(stamp.last_change());
            let file;
            (file, *stamp) = self.workspace.open_file(path)?;
            self.copy(file, stamp)?;
            self.added += footprint(stamp.size);
        }
        Ok(())
    }

    /// On Linux, `io::copy` shares the blocks where the file system can.
    fn copy(&self, file: File, stamp: &Stamp) -> io::Result<()> {
        let mut draft = self.store.draft()?;
        #[cfg(target_os = "macos")]
        {
            use rustix::fs::{CWD, CloneFlags, fclonefileat};
            if fclonefileat(&file, CWD, self.path_of(stamp), CloneFlags::empty()).is_ok() {
                return Ok(());
            }
        }
        io::copy(&mut (&file).take(stamp.size), draft.as_file_mut())?;
        // An overlapping run that has written to it meanwhile kept it first.
        if time_of(file.metadata()?.modified()?) == stamp.modified || !self.has(stamp) {
            draft.persist(self.path_of(stamp))?;
        }
        Ok(())
    }

    fn require_room(&mut self, size: u64) -> io::Result<()> {
        let needed = self.added.saturating_add(size);
        if needed > self.assured {
            let (free, total) = system::disk_space(&self.store.folder)?;
            let room = free.saturating_sub(LEFT_FREE.min(total / 20));
            if size > room {
                return Err(io::Error::new(
                    ErrorKind::StorageFull,
                    "the disk that holds the history is nearly full",
                ));
            }
            // Others write to the disk too.
            self.assured = self.added + room.min(16 << 20);
        }
        Ok(())
    }

    /// Waits until a change of a file would get a later time than `newest`, and so another stamp.
    pub(crate) fn await_tick(&self, newest: Time) {
        while (newest..newest.saturating_add(LONGEST_TICK)).contains(&now()) {
            let stamped = File::create(self.store.path("clock")).and_then(|mut clock| {
                clock.write_all(b"\n")?;
                clock.metadata()?.modified()
            });
            if stamped.is_ok_and(|time| time_of(time) > newest) {
                return;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    /// The content that `path` had with `stamp`, if that is still to be had.
    pub(crate) fn read(&self, path: &OsStr, stamp: &Stamp) -> Option<File> {
        if self.has(stamp) {
            return File::open(self.path_of(stamp)).ok();
        }
        let (file, current) = self.workspace.open_file(path).ok()?;
        (current == *stamp).then_some(file)
    }

    /// Whether two states of `path` are the same in all but their times.
    pub(crate) fn are_alike(&self, path: &OsStr, a: &State, b: &State) -> bool {
        match (a, b) {
            _ if a == b => true,
            _ if a.mode() != b.mode() => false,
            (State::File { stamp: a, .. }, State::File { stamp: b, .. }) if a.size == b.size => {
                match self.read(path, a).and_then(|a| Some((a, self.read(path, b)?))) {
                    Some((a, b)) => are_equal(a, b).unwrap_or(false),
                    None => a.lasting() == b.lasting(),
                }
            }
            (State::Link { target: a, .. }, State::Link { target: b, .. }) => a == b,
            (State::Sealed { stamp: a, .. }, State::Sealed { stamp: b, .. }) => {
                a.lasting() == b.lasting()
            }
            _ => a.is_folder() && b.is_folder(),
        }
    }
}

fn are_equal(a: File, b: File) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(a), BufReader::new(b));
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
