//! Run commands inside limits that the operating system enforces on their whole process tree.
//!
//! Build a [`Policy`] once, then use [`Command`] as you would use the standard library's.
//! Each run ends in a [`Report`] of how it ended, what held and what was refused.
//!
//! ```
//! use hedgerow::{Command, Policy};
//!
//! # let folder = tempfile::tempdir()?;
//! # let workspace = folder.path();
//! let policy = Policy::builder(workspace).hide(".env").build()?;
//! # #[cfg(target_os = "linux")] {
//! let output = Command::new(&policy, "sh").args(["-c", "echo hello >f && cat f"]).output()?;
//!
//! assert!(output.report.success());
//! assert_eq!(output.stdout, b"hello\n");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Any thread may run commands, and runs may overlap. The calling process keeps its own
//! rights, environment, current folder and signal handlers.

mod backend;
mod builder;
mod ceiling;
mod child;
mod command;
pub mod doctor;
mod fixed_temp;
mod foreground;
mod helpers;
pub mod history;
mod inspection;
pub mod plan;
mod policy;
mod prepare;
mod questions;
mod recording;
mod report;
mod report_file;
mod selfcheck;
pub mod settings;
pub mod setup;
mod stdio;
pub mod text;

pub use builder::PolicyBuilder;
pub use child::{Child, Handle, Output};
pub use command::Command;
pub use hedgerow_backend::GuaranteeKind;
pub use hedgerow_backend::budget::{ResourceLimit, Usage};
pub use hedgerow_backend::{Guarantee, Guarantees, Level};
pub use hedgerow_policy::{
    Action, Answer, BackendName as Backend, Denial, Error, ErrorKind, GitAccess, Hint, HintKind,
    HistoryMethod, Mode, Resource, Result, SetAside, Weight,
};
pub use helpers::carry_helpers;
pub use plan::Plan;
pub use policy::{Decision, Policy};
pub use questions::PathLimit;
pub use report::Report;
pub use stdio::Stdio;

#[cfg(all(doctest, target_os = "linux"))]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

#[cfg(all(doctest, target_os = "linux"))]
#[doc = include_str!("../../../docs/recipes.md")]
struct Recipes;
