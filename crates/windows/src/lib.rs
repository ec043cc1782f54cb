//! Hedgerow's two Windows back ends. Internal: embed the `hedgerow` crate instead.
//!
//! `plan`, `acl` and `setup` are portable, and reach the machine only through two
//! traits. `win32` implements those and wraps every other call; `launch` puts them together.

#![cfg_attr(not(windows), allow(dead_code, reason = "only plans are made on other systems"))]

mod acl;
mod command_line;
mod file_system;
#[cfg(windows)]
mod launch;
#[cfg(test)]
#[cfg(unix)]
mod model;
mod plan;
mod runner;
mod security;
mod setup;
#[cfg(windows)]
mod win32;

use hedgerow_policy::launch::Outline;
use hedgerow_policy::{Policy, Result};
#[cfg(windows)]
pub use launch::{
    Administration, Decoy, PROBES, administer, choose_backend, circumstances, grant_reading,
    inspect, launch, leave_interrupts_to_the_command, needs_setup, remedy_for_exit,
    remembered_fallbacks, repair, setup, try_programs, try_tools, uninstall,
};
pub use plan::departures::departures;
#[cfg(windows)]
pub use runner::server::serve_as_runner;
pub use setup::SetupOptions;
pub use setup::network::PortRange;

/// The token, access entries and environment for `policy`. Works on any host.
pub fn plan(policy: &Policy) -> Result<Outline> {
    #[cfg(windows)]
    return launch::outline(policy);
    #[cfg(not(windows))]
    return plan::example_outline(policy, policy.backend);
}
