//! Hedgerow's Linux back ends, `namespaces` and `landlock`.
//!
//! A policy becomes a plan, which is plain data. Launching executes a helper and hands it the
//! plan. The helper builds the sandbox, starts the command and supervises it.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

#[cfg(target_os = "linux")]
mod helper;
#[cfg(target_os = "linux")]
mod holders;
#[cfg(target_os = "linux")]
mod launch;
mod plan;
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

use hedgerow_policy::launch::Outline;
use hedgerow_policy::{Policy, Result};
#[cfg(target_os = "linux")]
pub use launch::{become_wrapper, launch};

/// What launching `policy` would do here or, on another system, on a current kernel.
pub fn plan(policy: &Policy) -> Result<Outline> {
    #[cfg(target_os = "linux")]
    let machine = launch::probe_fully(policy);
    #[cfg(not(target_os = "linux"))]
    let machine = plan::Machine::CURRENT;
    let plan = plan::Plan::new(policy, &machine)?;
    Ok(Outline { backend: plan.backend, guarantees: plan.guarantees(policy)?, steps: plan.steps() })
}
