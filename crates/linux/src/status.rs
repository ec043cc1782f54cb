//! What `/proc` says of a thread.

use rustix::io::{Errno, Result};
use rustix::process::Pid;

/// A thread's `status` file.
pub(crate) struct Status(String);

impl Status {
    pub(crate) fn of(thread: Pid) -> Result<Self> {
        let bytes = std::fs::read(format!("/proc/{thread}/status"));
        let bytes = bytes.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::SRCH))?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(crate) fn text(&self, field: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t"))
    }

    pub(crate) fn number(&self, field: &str, radix: u32) -> Result<u64> {
        self.text(field).and_then(|value| u64::from_str_radix(value, radix).ok()).ok_or(Errno::SRCH)
    }
}
