//! What an undo is to do to each path, and its account of that.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::contents::Contents;
use crate::state::State;

/// What an undo or a redo did, or would do. Paths in the workspace are relative to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reversal {
    /// The ids of what it took back.
    pub runs: Vec<String>,
    /// The paths that are as they were again.
    pub restored: Vec<PathBuf>,
    /// The paths that are gone again.
    pub removed: Vec<PathBuf>,
    /// The paths that were left alone because they have changed since.
    pub conflicts: Vec<PathBuf>,
    /// The paths that were left alone because their content is not kept.
    pub not_kept: Vec<PathBuf>,
    /// The paths that could not be changed, each with the reason.
    pub failed: Vec<(PathBuf, String)>,
}

impl Reversal {
    /// Whether there was neither a conflict nor a failure.
    pub fn is_complete(&self) -> bool {
        self.conflicts.is_empty() && self.failed.is_empty()
    }
}

pub(crate) struct Step {
    pub(crate) current: State,
    pub(crate) wanted: State,
    /// Where the wanted thing is now, if it is not kept but was only renamed.
    pub(crate) source: Option<OsString>,
    /// Whether the current thing is another step's source.
    pub(crate) is_carried_off: bool,
}

impl Step {
    /// Whether it only gives a file other permissions, for which no content has to be kept.
    pub(crate) fn is_in_place(&self, contents: &Contents) -> bool {
        let stamps = self.current.stamp().zip(self.wanted.stamp());
        stamps
            .is_some_and(|(now, wanted)| now.lasting() == wanted.lasting() && !contents.has(wanted))
    }
}

pub(crate) type Steps = BTreeMap<OsString, Step>;
