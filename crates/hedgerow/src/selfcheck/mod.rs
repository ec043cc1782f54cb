//! Measuring what a back end really enforces here, by trying what the default policy forbids.
//!
//! First, real programs show which of the back end's departures work on this machine. Then each
//! probe runs twice, against scratch files and listeners made for it: confined, and unconfined as
//! a control. No promise of stability covers this module.

mod checker;
mod fallbacks;
mod measurement;
pub(crate) mod probes;
mod record;
mod targets;
mod this_system;

pub use checker::Checker;
pub use fallbacks::Attempt;
pub use measurement::{Measurement, Outcome, ProbeResult};
pub(crate) use this_system::launch;
pub use this_system::{
    circumstances, findings, measure, needs_setup, repair, try_tools, uninstall,
};
