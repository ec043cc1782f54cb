//! Keeping signals from failing the calls that wait for the supervisor.
//!
//! Until the supervisor has received a call, any signal ends the wait, and a handler without
//! `SA_RESTART` then makes the call fail with `EINTR`. So init traces each process that sets such
//! a handler, until it executes another program. It sees only signals. One that has interrupted a
//! watched call is held back while the call starts again, and sent on when the call has returned
//! or proves to be blocked in earnest.

mod calls;
mod held;
#[cfg(target_arch = "x86_64")]
mod ignored;
pub(super) mod requests;
mod tracee;
mod tracer;

pub(crate) use self::requests::TracingRequests;
pub(crate) use self::tracer::Tracer;
