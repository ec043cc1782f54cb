//! Leaving a host to the user.

use std::sync::Arc;

/// The user's answer about a host that no rule lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Refuse the connection.
    No,
    /// Allow this connection.
    Once,
    /// Allow this host and port from now on.
    Always,
}

/// Asks whether the command may reach a host and port. The connection waits for it.
pub type Ask = Arc<dyn Fn(&str, u16) -> Answer + Send + Sync>;
