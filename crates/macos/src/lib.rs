//! The `seatbelt` back end: a policy as a macOS sandbox profile.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

mod backend;
#[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
mod checkup;
#[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
mod launch;
mod plan;
mod profile;
mod sbpl;
#[cfg(all(target_os = "linux", feature = "stand-in"))]
mod stand_in;
#[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
mod sys;
mod system;

pub use backend::Seatbelt;
#[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
pub use checkup::PROBES;
#[cfg(all(target_os = "linux", feature = "stand-in"))]
pub use stand_in::StandIn;

/// Where libc sends name lookups.
const RESOLVER_SOCKET: &str = "/private/var/run/mDNSResponder";
