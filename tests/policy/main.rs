//! From files, flags and what is on disk to a policy. Nothing here runs confined.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[cfg(unix)]
mod ceiling;
mod environment;
#[cfg(unix)]
mod git;
mod home;
mod layers;
#[cfg(unix)]
mod links;
mod mistakes;
#[cfg(unix)]
mod obeyed;
mod paths;
mod patterns;
#[cfg(unix)]
mod properties;
mod secrets;
mod subfolders;
