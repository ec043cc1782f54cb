//! What a run's history is kept by: its terms, and the notices that a back end gives of changes.

use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::paths::resolved::inside;
use crate::{Access, HistoryMethod, HistorySettings, Policy, Reason, Rule, is_too_wide};

/// A folder with one of these names is rebuilt by a tool.
const REBUILT_NAMES: [&str; 2] = ["node_modules", "__pycache__"];
/// So is one that holds a file with one of these.
const REBUILT_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// A root in one of these holds nobody's work.
const PASSING: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];

/// How a workspace's history is kept.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How changes are found.
    pub method: HistoryMethod,
    /// How many bytes it may take.
    pub max_size: u64,
    /// How long a run is remembered.
    pub max_age: Duration,
}

impl From<&HistorySettings> for Terms {
    fn from(settings: &HistorySettings) -> Self {
        Self {
            method: settings.method.unwrap_or_default(),
            max_size: settings.max_size.unwrap_or(1 << 30),
            max_age: settings.max_age.unwrap_or(Duration::from_secs(14 * 86400)),
        }
    }
}

/// How a path is about to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Touch {
    /// It is made, changed where it is, or removed for good.
    Change,
    /// It is removed, which leaves the file as it is under its other names.
    Removal,
    /// It is either end of a rename, so all below it changes too.
    Move,
}

/// What a back end tells a run's recorder. Each path is a [`key`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// Nothing was at this path.
    New(OsString),
    /// What is at this path is to be kept, and the change waits for that.
    Existing(OsString, Touch),
    /// Something changes in this folder, which a tool rebuilds. The change waits too.
    InRebuilt(OsString),
    /// After the run: the [`mark`] of all that it touched in folders of its own.
    Reached(Vec<u64>),
    /// Before the run: nobody will give notice of its changes.
    Unwatched,
    /// Before the run: the run around it records its changes.
    Enclosed,
}

/// What the history calls the real `path`: it is relative in the workspace, and whole elsewhere.
pub fn key<'a>(workspace: &Path, path: &'a Path) -> &'a OsStr {
    inside(workspace, path).unwrap_or(path).as_os_str()
}

/// Stands for a [`key`], or for all below it, within one run.
pub fn mark(key: &OsStr, is_tree: bool) -> u64 {
    FxBuildHasher.hash_one((key, is_tree))
}

/// Whether a tool rebuilds the folder at `path`, which `holds` some names.
pub fn is_rebuilt(path: &Path, holds: impl Fn(&str) -> bool) -> bool {
    let Some(name) = path.file_name() else { return false };
    REBUILT_NAMES.iter().any(|rebuilt| name == *rebuilt) || REBUILT_MARKS.into_iter().any(holds)
}

impl Policy {
    /// The writable roots outside the workspace whose changes a journal records too.
    pub fn other_recorded_roots(&self) -> Vec<PathBuf> {
        let is_recorded = |rule: &&Rule| {
            rule.access == Access::Write
                && matches!(rule.reason, Reason::Root | Reason::GitWork)
                && !rule.path.starts_with(&self.workspace)
                && !PASSING.iter().any(|folder| rule.path.starts_with(folder))
                && !["/tmp", "/var/tmp"].iter().any(|folder| rule.path == Path::new(folder))
                && !is_too_wide(&rule.path, &self.folders.home)
        };
        self.paths.iter().filter(is_recorded).map(|rule| rule.path.clone()).collect()
    }
}
