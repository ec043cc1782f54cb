//! Measuring what a back end really enforces here, by trying what the default policy forbids.
//!
//! First, real programs show which of the back end's departures work on this machine. Then each
//! probe runs twice, against scratch files and listeners made for it: confined, and unconfined as
//! a control.

mod checker;
mod fallbacks;
mod measurement;
pub(crate) mod probes;
mod record;
mod targets;
mod this_system;

#[cfg(test)]
#[cfg(target_os = "linux")]
#[path = "../../../../tests/macos/seatbelt.rs"]
mod seatbelt_tests;
#[cfg(test)]
#[cfg(unix)]
#[path = "../../../../tests/selfcheck/main.rs"]
mod tests;

pub(crate) use fallbacks::Attempt;
pub(crate) use measurement::{Measurement, Outcome, ProbeResult};
pub(crate) use this_system::{launch, measure};
