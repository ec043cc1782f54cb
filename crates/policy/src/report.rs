//! What a run tells its caller: how it ended, what held, and what was refused.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::launch::Ending;
use crate::remedies::{self, is_probe, vetted};
use crate::{Backend, DenialLog, Hint};

/// The account of one finished run. `--report` writes this as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// The back end that confined the command.
    pub backend: Backend,
    /// The command's exit code, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// Whether the time limit ended the command.
    pub timed_out: bool,
    /// How well each part of the policy held.
    pub guarantees: Guarantees,
    /// What was refused: the weightiest first, and otherwise in the order first seen.
    pub denials: Vec<Denial>,
    /// How many more refusals there were once `denials` was full.
    pub denials_omitted: u64,
    /// What else was withheld, where that may explain how the run ended.
    #[serde(default)]
    pub hints: Vec<Hint>,
    /// What this command, or an earlier one that was killed, wrote to make a program run later.
    #[serde(default)]
    pub set_aside: Vec<SetAside>,
}

impl Report {
    #[doc(hidden)]
    pub fn new(backend: Backend, ending: Ending, guarantees: Guarantees, log: &DenialLog) -> Self {
        let (denials, denials_omitted) = log.snapshot();
        let Ending { exit_code, signal, timed_out } = ending;
        Self {
            version: 1,
            backend,
            exit_code,
            signal,
            timed_out,
            guarantees,
            denials,
            denials_omitted,
            hints: Vec::new(),
            set_aside: Vec::new(),
        }
    }

    /// Whether the command exited with 0 in time.
    pub fn success(&self) -> bool {
        self.exit_code == Some(0) && !self.timed_out
    }
}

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

/// How firmly something holds, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// Nothing is done.
    None,
    /// Well-behaved programs comply; others need not.
    Advisory,
    /// The system enforces it, but for the gaps in the note.
    Partial,
    /// The system enforces it on the whole process tree.
    Enforced,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Advisory => "advisory",
            Self::Partial => "partial",
            Self::Enforced => "enforced",
        })
    }
}

/// A level, and why it is not higher.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// How firmly it holds.
    pub level: Level,
    /// The gaps, in words.
    pub note: Option<String>,
}

impl Guarantee {
    /// Lowers the level to at most `level`, and adds `why` to the note.
    #[doc(hidden)]
    pub fn lower(&mut self, level: Level, why: &str) {
        self.level = self.level.min(level);
        self.note = Some(match self.note.take() {
            Some(note) if note.contains(why) => note,
            Some(note) => format!("{note}; {why}"),
            None => why.to_owned(),
        });
    }
}

// By hand, since JSON leaves an absent note out while binary formats need every field.
impl Serialize for Guarantee {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let with_note = self.note.is_some() || !to.is_human_readable();
        let mut fields = to.serialize_struct("Guarantee", 1 + usize::from(with_note))?;
        fields.serialize_field("level", &self.level)?;
        if with_note {
            fields.serialize_field("note", &self.note)?;
        }
        fields.end()
    }
}

/// How well a back end keeps each part of a policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarantees {
    /// Nothing changes outside the writable roots.
    pub writes: Guarantee,
    /// Protected paths inside those roots do not change.
    pub protected: Guarantee,
    /// Hidden paths cannot be read.
    pub hidden: Guarantee,
    /// No other machine is reached, except as allowed.
    pub network: Guarantee,
    /// The host's ports, sockets, pipes and processes are out of reach, except as allowed.
    pub host_services: Guarantee,
    /// Every process ends with the run.
    pub process_tree: Guarantee,
    /// Refused writes and connections are reported.
    pub denials_seen: Guarantee,
}

impl Guarantees {
    /// The starting point from which a back end lowers what it cannot keep.
    #[doc(hidden)]
    pub fn enforced() -> Self {
        let full = || Guarantee { level: Level::Enforced, note: None };
        Self {
            writes: full(),
            protected: full(),
            hidden: full(),
            network: full(),
            host_services: full(),
            process_tree: full(),
            denials_seen: full(),
        }
    }

    /// The guarantee that the report calls `name`.
    #[doc(hidden)]
    pub fn named_mut(&mut self, name: &str) -> Option<&mut Guarantee> {
        Some(match name {
            "writes" => &mut self.writes,
            "protected" => &mut self.protected,
            "hidden" => &mut self.hidden,
            "network" => &mut self.network,
            "host_services" => &mut self.host_services,
            "process_tree" => &mut self.process_tree,
            "denials_seen" => &mut self.denials_seen,
            _ => return None,
        })
    }

    /// Each guarantee with its name in the report.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Guarantee)> {
        [
            ("writes", &self.writes),
            ("protected", &self.protected),
            ("hidden", &self.hidden),
            ("network", &self.network),
            ("host_services", &self.host_services),
            ("process_tree", &self.process_tree),
            ("denials_seen", &self.denials_seen),
        ]
        .into_iter()
    }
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
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Connect => "connect",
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
    /// A protected file of the project's did not change, so even a success may be half done.
    Unfinished,
}

/// One thing that the policy refused. The command chose `target`: escape it before printing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What was tried.
    pub action: Action,
    /// The path, `host:port` or socket.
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

    #[doc(hidden)]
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
