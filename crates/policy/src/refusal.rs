//! What a run was refused, and what was set aside after it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::remedies::{self, is_probe, vetted};

/// A file that was moved out of a program's sight. The command chose its name: escape it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SetAside {
    /// Where it was.
    pub path: String,
    /// Where it is now, unless it could not be moved.
    pub kept_at: Option<String>,
    /// What it would have done.
    pub reason: String,
}

/// What a command tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Reading a path.
    Read,
    /// Creating, changing or removing a path, or its metadata.
    Write,
    /// Reaching a host, port or socket.
    Connect,
    /// Using more memory, processes or disk space than a run may.
    Use,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Connect => "connect",
            Self::Use => "use",
        })
    }
}

/// How much a denial is likely to matter, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Weight {
    /// Tools try this in passing, and go on without it.
    Probe,
    /// It may be why the command failed.
    #[default]
    Ordinary,
    /// A protected file of the project's did not change, or a limit was met, so even a success may be half done.
    Unfinished,
}

/// One thing that the policy refused. The command chose `target`: escape it before printing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What was tried.
    pub action: Action,
    /// The path, `host:port`, socket or amount.
    pub target: String,
    /// The rule that stopped it.
    pub rule: String,
    /// The narrowest options that would allow it. One that starts with `--` is safe to follow
    /// unread; any other is a sentence for the user.
    pub remedy: String,
    /// How often it was tried.
    pub count: u64,
    /// How much it is likely to matter.
    #[serde(default)]
    pub weight: Weight,
}

impl Denial {
    /// How a remedy starts where every way to allow it would open too much.
    pub const NONE_IS_SAFE: &str = remedies::NONE_IS_SAFE;

    /// The remedy, of an [`Error`](crate::Error) too, where the administrator's policy forbids it.
    pub const ASK_THE_ADMINISTRATOR: &str = crate::ASK_THE_ADMINISTRATOR;

    /// One refusal, for a tool of your own that answers to a policy.
    pub fn new(
        action: Action,
        target: impl Into<String>,
        rule: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        let target = target.into();
        let weight = if is_probe(&target) { Weight::Probe } else { Weight::Ordinary };
        Self { action, target, rule: rule.into(), remedy: vetted(remedy.into()), count: 1, weight }
    }
}
