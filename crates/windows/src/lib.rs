//! Hedgerow's Windows back ends. Internal: embed the `hedgerow` crate instead.
//!
//! `plan`, `acl` and `setup` are portable, and reach the machine only through two
//! traits. `win32` implements those and wraps every other call; `launch` puts them together.
//! `container` has parts of each kind of its own, and shares `launch`'s streams, console and job.

#![cfg_attr(not(windows), allow(dead_code, reason = "only plans are made on other systems"))]

mod acl;
#[cfg(windows)]
pub mod administrator;
mod backend;
mod command_line;
mod container;
mod file_system;
#[cfg(windows)]
mod launch;
#[cfg(test)]
#[cfg(unix)]
mod model;
mod plan;
#[cfg(windows)]
mod plumbing;
mod runner;
mod security;
mod setup;
#[cfg(windows)]
mod win32;

pub use backend::RestrictedToken;
pub use container::Container;
#[cfg(windows)]
pub use launch::{
    Administration, Decoy, PROBES, administer, grant_reading, leave_interrupts_to_the_command,
    remembered_fallbacks, setup,
};
pub use plan::departures::departures;
#[cfg(windows)]
pub use runner::server::serve_as_runner;
pub use setup::SetupOptions;
pub use setup::network::PortRange;
