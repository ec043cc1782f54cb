//! One file for each subcommand.

pub(crate) mod allow;
mod allow_last;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod hook;
pub(crate) mod init;
pub(crate) mod log;
pub(crate) mod man;
mod permission;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod setup;
pub(crate) mod trust;
pub(crate) mod undo;
pub(crate) mod uninstall;
