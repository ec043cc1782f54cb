//! What a run tells its caller: how it ended, what held, and what was refused.

use std::collections::BTreeMap;

use hedgerow_backend::budget::{Account, Breach, ResourceLimit, Usage};
use hedgerow_backend::{Ending, Guarantees};
use hedgerow_policy::{BackendName, Denial, DenialLog, Hint, Resource, SetAside};
use serde::{Deserialize, Serialize};

use crate::history::Summary;

const TIMED_OUT: i32 = 124;
/// As a shell tells of `SIGKILL`.
const KILLED: i32 = 137;
/// Commands seldom use this code, so callers can tell Hedgerow's failure from theirs.
const FAILED: i32 = 125;

/// The account of one finished run. `--report` writes this as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// The back end that confined the command.
    pub backend: BackendName,
    /// The command's exit code, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// Whether the time limit ended the command.
    pub timed_out: bool,
    /// The resource that the command was ended for wanting too much of. A denial says more.
    #[serde(default)]
    pub exceeded: Option<Resource>,
    /// Each limit on a resource, and how firmly it held.
    #[serde(default)]
    pub limits: BTreeMap<Resource, ResourceLimit>,
    /// What the command used.
    #[serde(default)]
    pub usage: Usage,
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
    /// The run's id in the workspace's [history](crate::history), unless it is not recorded.
    #[serde(default)]
    pub run_id: Option<String>,
    /// What it changed, unless it is not recorded.
    #[serde(default)]
    pub changes: Option<Summary>,
    /// Why the history could not be written in full, with the remedy. Safe to print.
    #[serde(default)]
    pub history_problem: Option<String>,
}

impl Report {
    pub(crate) fn new(
        backend: BackendName,
        ending: Ending,
        guarantees: Guarantees,
        log: &DenialLog,
    ) -> Self {
        let (denials, denials_omitted) = log.snapshot();
        let Ending { exit_code, signal, timed_out } = ending;
        Self {
            version: 1,
            backend,
            exit_code,
            signal,
            timed_out,
            exceeded: None,
            limits: BTreeMap::new(),
            usage: Usage::default(),
            guarantees,
            denials,
            denials_omitted,
            hints: Vec::new(),
            set_aside: Vec::new(),
            run_id: None,
            changes: None,
            history_problem: None,
        }
    }

    pub(crate) fn add_account(&mut self, Account { limits, spending }: &Account) {
        self.limits.clone_from(limits);
        (self.usage, self.exceeded) = (spending.usage, spending.breach.map(Breach::resource));
    }

    /// Whether the command exited with 0, in time and within its limits.
    pub fn success(&self) -> bool {
        self.exit_code == Some(0) && !self.timed_out && self.exceeded.is_none()
    }

    /// Ends this process as the command ended: with its code or by its signal, or with 124 after
    /// the time limit. After another limit the status is that of a killed process.
    pub fn exit_likewise(&self) -> ! {
        if self.timed_out {
            std::process::exit(TIMED_OUT);
        }
        #[cfg(unix)]
        if let Some(signal) = self.signal {
            hedgerow_unix::end_by(signal);
        }
        if self.exceeded.is_some() {
            std::process::exit(KILLED);
        }
        std::process::exit(self.exit_code.unwrap_or(FAILED))
    }
}
