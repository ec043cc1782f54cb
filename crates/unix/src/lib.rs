//! What Linux and macOS share: starting helpers and talking to them, finding a program, and
//! standing in for a command towards the shell that started Hedgerow. Empty on Windows.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

#![cfg(unix)]

pub mod administrator;
pub mod channel;
mod disk;
mod program;
pub mod reexecution;
pub mod run;
mod sys;
mod terminal;
mod wrapper;

pub use disk::disk_space;
pub use program::{ending, exec_error, find_program, require_open};
pub use sys::process::{duplicate, usage_of_children};
pub use terminal::Terminal;
pub use wrapper::{
    FORWARDED_SIGNALS, Signals, end_by, raise_descriptor_limit, reclaim_terminal, stop_by,
};
