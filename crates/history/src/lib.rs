//! What runs changed in a workspace, and taking that back.
//!
//! A [`Recorder`] keeps what was at each path before a run changed it. It learns of those paths
//! from a supervisor's notices, or by comparing two snapshots. A [`Session`] reads the result, and
//! undoes it. An undo is recorded as a run is, so a redo is only the undoing of an undo.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the `hedgerow` crate instead.

#![forbid(unsafe_code)]

mod comparison;
mod contents;
mod difference;
mod git_folders;
mod git_index;
mod journal;
mod log;
mod record;
mod recorder;
mod recovery;
mod restore;
mod reversal;
mod session;
mod snapshot;
mod state;
mod steps;
mod store;
mod system;
mod tidy;
mod walk;
mod workspace;

pub use contents::LARGEST_FILE;
pub use difference::{Difference, Effect, Side};
pub use log::{Entry, Outcome, RunKind, Summary};
pub use recorder::{Recorded, Recorder};
pub use session::{Choice, Session, UndoOptions};
pub use steps::Reversal;
pub use store::Store;
pub use walk::Scope;
