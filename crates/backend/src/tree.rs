//! A command that is running, and how it ends.

use std::sync::Arc;

use hedgerow_policy::{BackendName, Result};
use serde::{Deserialize, Serialize};

use crate::Guarantees;

/// A command that has started.
pub struct Launched {
    /// The back end in use: never [`BackendName::Auto`].
    pub backend: BackendName,
    /// What holds, as approved by [`settle`](crate::settle) before the command started.
    pub guarantees: Guarantees,
    /// The running processes.
    pub tree: Arc<dyn Tree>,
}

/// A command and all that it started. Any thread may call any method at any time, and
/// those that act do nothing once the tree has ended. The back end keeps the time limit.
pub trait Tree: Send + Sync {
    /// Waits until the whole tree is gone and every denial is recorded.
    fn wait(&self) -> Result<Ending>;
    /// What [`Tree::wait`] would return, if it would not block.
    fn try_wait(&self) -> Result<Option<Ending>>;
    /// Ends the whole tree at once.
    fn kill(&self);
    /// Passes on a signal that the caller received, unless the command got it too.
    /// Must be async-signal-safe: the executable calls it from its signal handler.
    fn forward_signal(&self, _signal: i32) {}
    /// Freezes or thaws the tree, so that it leaves the terminal alone. Says, once it is so,
    /// whether every process is in that state.
    fn set_paused(&self, _paused: bool) -> bool {
        false
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// Its exit code, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// Whether the time limit ended it.
    pub timed_out: bool,
}
