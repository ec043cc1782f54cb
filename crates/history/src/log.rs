//! The list of a workspace's runs.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use hedgerow_policy::Denial;
use serde::{Deserialize, Serialize};

use crate::state::now;
use crate::store::Store;

/// Who made an entry's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RunKind {
    /// A confined command.
    Command,
    /// An agent's own file tool.
    Edit,
    /// An undo.
    Undo,
    /// A redo.
    Redo,
}

/// How many paths a run changed. Folders count too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The paths that were not there before.
    pub created: u64,
    /// Those that are there still, but differ.
    pub modified: u64,
    /// Those that are gone.
    pub deleted: u64,
    /// How many of all these an undo has to leave as they are, since they are not kept.
    pub not_kept: u64,
    /// How many of the deleted files git cannot bring back: untracked, ignored or edited ones.
    pub deleted_beyond_git: u64,
    /// The first few of those, relative to the workspace.
    pub examples_beyond_git: Vec<PathBuf>,
}

impl Summary {
    /// Whether nothing changed.
    pub fn is_empty(&self) -> bool {
        self.created + self.modified + self.deleted == 0
    }
}

/// One line of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Eight hexadecimal digits. The first is a letter, so that it never reads as a duration.
    pub id: String,
    /// Who made the changes.
    pub kind: RunKind,
    /// The command's words, the path that was edited, or the ids of what was undone.
    pub words: Vec<String>,
    /// In nanoseconds since 1970.
    pub started: i64,
    /// Absent while it runs. For one that was killed, its last sign of life.
    pub ended: Option<i64>,
    /// What it changed.
    pub summary: Summary,
    /// Whether its record also holds paths that ended as they began.
    #[serde(default)]
    pub(crate) has_passing_changes: bool,
    /// The entries that this one has taken back in full.
    pub reverses: Vec<String>,
    /// How it ended, unless Hedgerow was killed first.
    pub outcome: Option<Outcome>,
}

/// How a run ended, and what it was refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// The command's exit code, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// Whether the time limit ended it.
    pub timed_out: bool,
    /// The weightiest denials.
    pub denials: Vec<Denial>,
    /// How many more refusals there were.
    pub denials_omitted: u64,
}

impl Entry {
    pub(crate) fn begin(kind: RunKind, words: Vec<String>) -> Self {
        let started = now();
        Self {
            id: format!(
                "{:08x}",
                0xa000_0000 + getrandom::u32().unwrap_or(started as u32) % 0x6000_0000
            ),
            kind,
            words,
            started,
            ended: None,
            summary: Summary::default(),
            has_passing_changes: false,
            reverses: Vec::new(),
            outcome: None,
        }
    }

    pub(crate) fn has_record(&self) -> bool {
        !self.summary.is_empty() || self.has_passing_changes
    }

    pub(crate) fn is_reversal(&self) -> bool {
        matches!(self.kind, RunKind::Undo | RunKind::Redo)
    }

    /// The line end comes first, so that a line that was cut short spoils no other.
    pub(crate) fn line(&self) -> io::Result<Vec<u8>> {
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, self)?;
        Ok(line)
    }
}

/// Returns the size of the line. The store must be held.
pub(crate) fn append(store: &Store, entry: &Entry) -> io::Result<u64> {
    let line = entry.line()?;
    store.append_to("log")?.write_all(&line).map(|()| line.len() as u64)
}

/// Every entry, in the order in which they ended.
pub(crate) fn read(store: &Store) -> io::Result<Vec<Entry>> {
    let text = store.read("log")?.unwrap_or_default();
    let lines = text.split(|byte| *byte == b'\n');
    let parsed = lines.filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
    let latest: HashMap<_, _> = parsed.map(|entry| (entry.id.clone(), entry)).collect();
    let mut entries: Vec<Entry> = latest.into_values().collect();
    entries.sort_by_key(|entry| (entry.ended.unwrap_or(entry.started), entry.started));
    Ok(entries)
}
