//! What is at a path, and how that changed.

use std::ffi::OsString;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970.
pub(crate) type Time = i64;

pub(crate) const MILLISECOND: Time = 1_000_000;

/// How far the clock that stamps files can lag.
pub(crate) const LONGEST_TICK: Time = 20 * MILLISECOND;

pub(crate) fn time_of(time: SystemTime) -> Time {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(0))
}

pub(crate) fn now() -> Time {
    time_of(SystemTime::now())
}

/// Tells one version of a file from all others, and so names its content in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// Stays the same when the file is renamed or written to.
    pub(crate) identity: u64,
    pub(crate) size: u64,
    pub(crate) modified: Time,
    /// The inode's last change, which no program can set back. Windows has a hash of the path, and
    /// an older record can have 0.
    pub(crate) revision: i64,
}

impl Stamp {
    pub(crate) fn name(&self) -> String {
        format!("{:x}-{:x}-{:x}-{:x}", self.identity, self.size, self.modified, self.revision)
    }

    /// What renaming or linking the file leaves as it is.
    pub(crate) fn lasting(&self) -> Self {
        Self { revision: 0, ..*self }
    }

    pub(crate) fn last_change(&self) -> Time {
        if cfg!(windows) || self.revision == 0 { self.modified } else { self.revision }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rights {
    pub(crate) mode: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
}

impl Rights {
    /// Leaves a file to whoever makes it.
    pub(crate) const UNOWNED: Self = Self { mode: 0, user: u32::MAX, group: u32::MAX };
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Absent,
    File {
        rights: Rights,
        stamp: Stamp,
        has_other_names: bool,
    },
    Link {
        target: OsString,
        changed: Time,
    },
    Folder {
        rights: Rights,
        identity: u64,
    },
    /// A folder whose entries are not recorded, as a tool rebuilds them or they cannot be listed.
    Sealed {
        rights: Rights,
        stamp: Stamp,
    },
    /// A socket, a pipe or a device.
    Special,
    /// Whatever lies in a folder that the run has closed to its owner.
    Unseen,
}

impl State {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. } | Self::Sealed { .. })
    }

    pub(crate) fn rights(&self) -> Option<Rights> {
        match self {
            Self::File { rights, .. }
            | Self::Folder { rights, .. }
            | Self::Sealed { rights, .. } => Some(*rights),
            _ => None,
        }
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        self.rights().map(|rights| rights.mode)
    }

    /// The stamp of a file.
    pub(crate) fn stamp(&self) -> Option<&Stamp> {
        match self {
            Self::File { stamp, .. } => Some(stamp),
            _ => None,
        }
    }

    pub(crate) fn last_change(&self) -> Time {
        match self {
            Self::File { stamp, .. } => stamp.last_change(),
            Self::Link { changed, .. } => *changed,
            _ => 0,
        }
    }
}

/// What one run did to one path, which is relative to the workspace if it lies there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) path: OsString,
    pub(crate) before: State,
    pub(crate) after: State,
    /// When `before` was seen, which orders the changes of overlapping runs.
    pub(crate) seen_at: Time,
    /// Whether `after` may hold someone else's work too.
    pub(crate) is_in_doubt: bool,
    /// Whether the path ended as it began. That is recorded only for a run that overlaps another,
    /// which may have found the path in between, and so lack what it held at first.
    pub(crate) is_passing: bool,
}
