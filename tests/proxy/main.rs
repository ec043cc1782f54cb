//! The proxy, spoken to over real sockets. Every server is one of the test's own, on loopback.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod asking;
mod bad_input;
mod chaining;
mod fixture;
mod passing;
mod secrets;
