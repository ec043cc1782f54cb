//! Setting up, and removing, one user's accounts, secrets, filters and runner. Each step
//! looks first and acts only if it must, so running it again finishes or repairs a setup.

mod accounts;
mod blocking;
pub(crate) mod departure;
pub(crate) mod enrolment;
pub(crate) mod helper;
mod install;
pub(crate) mod logon;
pub(crate) mod machine;
pub(crate) mod network;
mod provisioner;
mod public;
mod removal;

pub use install::SetupOptions;
#[cfg(any(windows, test))]
pub(crate) use machine::{Machine, Principal};
#[cfg(any(windows, test))]
pub(crate) use provisioner::Provisioner;
