//! Hedgerow's Linux back ends, `namespaces` and `landlock`.
//!
//! A launch description becomes a plan, which is plain data. Launching executes a helper and hands it the
//! plan. The helper builds the sandbox, starts the command and supervises it.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

mod backend;
#[cfg(target_os = "linux")]
mod budget;
#[cfg(target_os = "linux")]
mod helper;
#[cfg(target_os = "linux")]
mod holders;
#[cfg(target_os = "linux")]
mod launch;
mod plan;
#[cfg(target_os = "linux")]
mod processors;
#[cfg(target_os = "linux")]
mod protocol;
#[cfg(target_os = "linux")]
mod status;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod sys;
#[cfg(target_os = "linux")]
mod tree;

pub use backend::Linux;
#[cfg(target_os = "linux")]
pub use launch::probe::is_inside_a_run;
