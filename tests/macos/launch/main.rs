//! The launch code: on a Mac through Apple's programs, and on Linux through stand-ins.

#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[cfg(target_os = "linux")]
mod denials;
mod ending;
mod fixture;
mod probes;
mod starting;
#[cfg(target_os = "linux")]
mod system;
