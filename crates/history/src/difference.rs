//! A change, as a reader sees it.

use std::ffi::OsStr;
use std::io::Read;
use std::path::PathBuf;

use crate::contents::{Contents, LARGEST_FILE};
use crate::state::{Change, State};

/// What became of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effect {
    /// It was not there before.
    Created,
    /// It is there still, but differs.
    Modified,
    /// It is gone.
    Deleted,
}

/// What was at a path, before or after.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    /// Nothing.
    Absent,
    /// A file.
    #[non_exhaustive]
    File {
        /// Its permissions.
        mode: u32,
        /// Its length in bytes.
        size: u64,
        /// Its bytes, if they are still to be had.
        content: Option<Vec<u8>>,
    },
    /// A symbolic link to this path.
    Link(PathBuf),
    /// A folder with these permissions.
    Folder(u32),
    /// A folder that a tool rebuilds or that cannot be listed, or a socket, pipe or device.
    NotKept,
}

/// One changed path. The command chose its name and content: escape them before printing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// Relative to the workspace, if it lies there.
    pub path: PathBuf,
    /// What became of it.
    pub effect: Effect,
    /// Whether what was there before is kept.
    pub is_kept: bool,
    /// What was there before.
    pub before: Side,
    /// What was there after.
    pub after: Side,
}

impl Difference {
    pub(crate) fn of(contents: &Contents, Change { path, before, after, .. }: Change) -> Self {
        Self {
            effect: match (&before, &after) {
                (State::Absent, _) => Effect::Created,
                (_, State::Absent) => Effect::Deleted,
                _ => Effect::Modified,
            },
            is_kept: contents.can_restore(&before),
            before: side(contents, &path, before),
            after: side(contents, &path, after),
            path: path.into(),
        }
    }
}

fn side(contents: &Contents, path: &OsStr, state: State) -> Side {
    match state {
        State::Absent => Side::Absent,
        State::File { rights, stamp, .. } => {
            let file = contents.read(path, &stamp).filter(|_| stamp.size <= LARGEST_FILE);
            let mut bytes = Vec::new();
            let is_read =
                file.is_some_and(|it| it.take(stamp.size).read_to_end(&mut bytes).is_ok());
            Side::File { mode: rights.mode, size: stamp.size, content: is_read.then_some(bytes) }
        }
        State::Link { target, .. } => Side::Link(target.into()),
        State::Folder { rights, .. } => Side::Folder(rights.mode),
        State::Sealed { .. } | State::Special | State::Unseen => Side::NotKept,
    }
}
