//! Picking out, from all changes, the first to each path.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hedgerow_policy::history::{Notice, Touch, is_rebuilt, key, mark};
use hedgerow_policy::resolved::folders_above;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::protocol::Recorded;

/// What a call is about to do to a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    /// Make it, or write to it.
    Write,
    /// Change its metadata, or give it another name.
    Adjust,
    Remove,
    /// Rename it.
    Leave,
    /// Rename something else to it.
    Arrive,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    /// A folder that no tool rebuilds.
    Ordinary,
    /// The recorder has its state.
    Told,
    /// The recorder has its state, and that of all below it.
    Whole,
    /// The recorder has its state, and wants nothing below it.
    Rebuilt,
}

/// Remembers what a run's recorder has been told.
pub(super) struct Sieve {
    recorded: Recorded,
    known: FxHashMap<OsString, Known>,
    /// Tells the run's own files from the user's, in the folders that it has made.
    reached: FxHashSet<u64>,
    /// The folder known whole in which the last such change lay, with a slash after it.
    last_whole: Option<Vec<u8>>,
    has_told: bool,
}

impl Sieve {
    pub(super) fn new(recorded: Recorded) -> Self {
        let above = recorded.other_roots.iter().flat_map(|root| folders_above(root.as_os_str()));
        let known = above.map(|folder| (folder.to_owned(), Known::Ordinary)).collect();
        Self { recorded, known, reached: FxHashSet::default(), last_whole: None, has_told: false }
    }

    /// What the recorder has to hear of this, if anything. In a folder that the run made, finding
    /// that out takes no system call.
    pub(super) fn sift(&mut self, step: Step, path: &Path) -> Option<Notice> {
        let key = key(&self.recorded.workspace, path);
        let is_move = matches!(step, Step::Leave | Step::Arrive);
        let is_in = |folder: &Vec<u8>| key.as_bytes().starts_with(folder);
        if !is_move && self.last_whole.as_ref().is_some_and(is_in) {
            self.reached.insert(mark(key, false));
            return None;
        }
        let is_in_other_root = || self.recorded.other_roots.iter().any(|it| path.starts_with(it));
        if Path::new(key).file_name().is_none()
            || (Path::new(key).has_root() && !is_in_other_root())
        {
            return None;
        }
        if is_move {
            self.reached.insert(mark(key, true));
        }
        let mut unknown = Vec::new();
        for above in folders_above(key) {
            match self.known.get(above) {
                Some(Known::Whole) => {
                    self.last_whole = Some([above.as_bytes(), b"/"].concat());
                    self.reached.insert(mark(key, false));
                    return None;
                }
                Some(Known::Rebuilt) => return None,
                Some(_) => {}
                None => unknown.push(above),
            }
        }
        match self.known.get(key) {
            Some(Known::Whole) => return None,
            Some(Known::Told | Known::Rebuilt) if !is_move => return None,
            _ => {}
        }
        for folder in unknown.into_iter().rev() {
            if self.is_rebuilt(folder) {
                return self.learn(folder, Known::Rebuilt, Notice::InRebuilt(folder.into()));
            }
            self.known.insert(folder.into(), Known::Ordinary);
        }
        let existing = |touch| Notice::Existing(key.into(), touch);
        let (known, notice) = match (path.symlink_metadata(), step) {
            // The call will fail. `mv file folder` begins with one such.
            (Ok(found), Step::Arrive) if found.is_dir() && has_entries(path) => return None,
            (Ok(_), Step::Leave | Step::Arrive) => (Known::Whole, existing(Touch::Move)),
            // `mkdir -p` and its like fail on it.
            (Ok(found), Step::Write) if found.is_dir() => return None,
            (Ok(found), _) if found.is_dir() && self.is_rebuilt(key) => {
                (Known::Rebuilt, Notice::InRebuilt(key.into()))
            }
            (Ok(found), _) if found.is_dir() => (Known::Told, existing(Touch::Change)),
            // Should this fail, a later change reaches the other names, and needs a notice too.
            (Ok(found), Step::Remove) if found.nlink() > 1 => {
                self.has_told = true;
                return Some(existing(Touch::Removal));
            }
            (Ok(_), _) => (Known::Whole, existing(Touch::Change)),
            (Err(error), Step::Write | Step::Arrive) if error.kind() == ErrorKind::NotFound => {
                (Known::Whole, Notice::New(key.into()))
            }
            // The call will fail as well.
            (Err(_), _) => return None,
        };
        self.learn(key, known, notice)
    }

    pub(super) fn has_told(&self) -> bool {
        self.has_told
    }

    /// The last notice of a run that has given any.
    pub(super) fn reached(&mut self) -> Option<Notice> {
        self.has_told.then(|| Notice::Reached(self.reached.drain().collect()))
    }

    fn learn(&mut self, key: &OsStr, known: Known, notice: Notice) -> Option<Notice> {
        self.known.insert(key.into(), known);
        self.has_told = true;
        Some(notice)
    }

    fn is_rebuilt(&self, folder: &OsStr) -> bool {
        let path = self.recorded.workspace.join(folder);
        is_rebuilt(&path, |mark| path.join(mark).symlink_metadata().is_ok())
    }
}

fn has_entries(path: &Path) -> bool {
    path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}
