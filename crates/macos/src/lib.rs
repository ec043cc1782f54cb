//! The `seatbelt` back end: a policy as a macOS sandbox profile.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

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

#[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
pub use checkup::PROBES;
pub use plan::plan;
#[cfg(all(target_os = "linux", feature = "stand-in"))]
pub use stand_in::StandIn;
#[cfg(target_os = "macos")]
pub use {
    checkup::inspect,
    launch::shared_folders::own_folders,
    launch::{launch, refuse_if_nested},
    sys::darwin::os_build,
};

/// Where libc sends name lookups.
const RESOLVER_SOCKET: &str = "/private/var/run/mDNSResponder";
