//! What passes between the library and a back end.
//!
//! Each back end crate offers the same two functions:
//! `plan(&Policy) -> Result<Outline>`, which works on any host and changes nothing, and
//! `launch(Request) -> Result<Launched>`, which exists on its own system only.

use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Backend, Change, DenialLog, Guarantees, Policy, Result};

/// A back end's plan as `hedgerow plan` shows it.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    /// The back end that made it.
    pub backend: Backend,
    /// What it would keep.
    pub guarantees: Guarantees,
    /// Its steps, in order.
    pub steps: Vec<Step>,
}

/// One step of an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// A short, stable word for the class of step, such as `mount` or `ace`.
    pub kind: &'static str,
    /// What the step does.
    pub detail: String,
}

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

/// One command to confine. The policy's temp and cache folders exist by now.
pub struct Request {
    /// The limits, environment and time limit.
    pub policy: Policy,
    /// The program, to be looked up on the policy's `PATH`.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// The folder to start in.
    pub current_dir: std::path::PathBuf,
    /// Standard input, output and error; `None` inherits the caller's.
    pub streams: [Option<File>; 3],
    /// Where refusals go.
    pub denials: DenialLog,
    /// Who decides about unlisted hosts.
    pub ask: Option<Ask>,
    /// Receives one-line progress messages when preparation is slow.
    pub progress: Arc<dyn Fn(&str) + Send + Sync>,
    /// Hears the signal when job control stops the command. Unix only.
    pub on_stop: Option<Arc<dyn Fn(i32) + Send + Sync>>,
    /// Hears what the check after the run is to look at. Only Linux has anything to say.
    pub on_change: Arc<dyn Fn(Change) + Send + Sync>,
}

/// A command that has started.
pub struct Launched {
    /// The back end in use: never [`Backend::Auto`].
    pub backend: Backend,
    /// What holds, as approved by [`Policy::settle`] before the command started.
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
