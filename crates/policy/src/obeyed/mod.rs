//! The files that programs outside the sandbox obey unasked.
//!
//! Where it is known at launch that a program would obey a path, the path is protected. Elsewhere,
//! as in a repository that the command clones, the write goes ahead. What it would make a program
//! run is then found by [`triggers`] when the run ends, in the folders that the [`watcher`] named.

pub(crate) mod grounds;
pub(crate) mod table;
pub(crate) mod triggers;
pub(crate) mod unchecked;
pub(crate) mod user_table;
pub(crate) mod vetting;
pub(crate) mod watcher;
