//! What back ends contribute to the self-check and to `hedgerow doctor`.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::BackendName;
use serde::{Deserialize, Serialize};

use crate::{GuaranteeKind, Guarantees, Level};

/// Something about this machine that `hedgerow doctor` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// A short, stable word for what was examined.
    pub subject: &'static str,
    /// What was found.
    pub detail: String,
    /// What to do about it. Absent where all is well.
    pub remedy: Option<String>,
}

/// Something that the default policy forbids. It is tried confined, and unconfined as a control.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// What it tries, worded to follow "a command could".
    pub name: &'static str,
    /// The guarantee that it tests.
    pub guarantee: GuaranteeKind,
    /// The most that this guarantee can be if the attempt succeeds confined.
    pub ceiling: Level,
    /// Runs in the probing process, and succeeds if nothing stopped it.
    pub attempt: fn(&Bait) -> io::Result<()>,
}

/// What the self-check set up for probes to aim at. They touch nothing else.
#[derive(Clone, Debug)]
pub struct Bait {
    /// Holds the probes' `workspace`, and a folder `outside` it.
    pub folder: PathBuf,
    /// A loopback port, below the dynamic range, on which the checking process listens.
    pub port: u16,
    /// The checking process, or on Windows an idle one that it started.
    pub process: u32,
}

/// A way of launching that no shipped sandbox has proven on real machines, and so has a proven
/// form behind it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Departure {
    /// A short, stable name.
    pub name: &'static str,
    /// What Hedgerow does where programs start under it.
    pub preferred: &'static str,
    /// What that gains.
    pub reason: &'static str,
    /// The program of the self-check's that is most likely to show that it does not work.
    pub probe: &'static str,
    /// What Hedgerow does otherwise, and who has proven it.
    pub proven: &'static str,
    /// What the proven form loses.
    pub costs: &'static [Cost],
}

/// What a guarantee loses with a [`Departure`].
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    /// The guarantee.
    pub guarantee: GuaranteeKind,
    /// The most that it can then be.
    pub ceiling: Level,
    /// The gap, for the guarantee's note.
    pub gap: &'static str,
}

/// The departures that have given way to their proven forms on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fallbacks(BTreeSet<String>);

impl Fallbacks {
    /// Whether `departure` is in its proven form.
    pub fn has(&self, departure: &Departure) -> bool {
        self.0.contains(departure.name)
    }

    /// These, but with `departure` in its preferred form again.
    #[must_use]
    pub fn without(&self, departure: &Departure) -> Self {
        Self(self.0.iter().filter(|name| *name != departure.name).cloned().collect())
    }

    /// Takes from `guarantees` what those of `departures` that fell back had bought.
    pub fn lower(&self, departures: &[&Departure], guarantees: &mut Guarantees) {
        let given_up = departures.iter().filter(|departure| self.has(departure));
        for cost in given_up.flat_map(|departure| departure.costs) {
            guarantees[cost.guarantee].lower(cost.ceiling, cost.gap);
        }
    }
}

impl<'a> FromIterator<&'a Departure> for Fallbacks {
    fn from_iter<I: IntoIterator<Item = &'a Departure>>(departures: I) -> Self {
        Self(departures.into_iter().map(|departure| departure.name.to_owned()).collect())
    }
}

/// Where the self-check keeps what it found out about `backend`.
pub fn record_file(state: &Path, backend: BackendName) -> PathBuf {
    state.join(format!("self-check-v1-{backend}.json"))
}

/// How a real program, such as a shell, fared when it was started confined.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// A short, stable word for the program and its task.
    pub name: &'static str,
    /// Whether it worked.
    pub outcome: TrialOutcome,
    /// The confined program's exit code, if it started and ended by itself.
    pub exit_code: Option<i32>,
    /// What happened, in words.
    pub detail: String,
    /// What to do about a failure.
    pub remedy: Option<String>,
}

/// Whether the program of a [`Trial`] worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialOutcome {
    /// It did its task confined.
    Works,
    /// It failed, and only when confined.
    Fails,
    /// It failed without the sandbox too, which shows nothing.
    FailsUnconfined,
    /// There was nothing to try.
    NotInstalled,
}

impl Trial {
    /// Whether the sandbox broke the program.
    pub fn has_failed(&self) -> bool {
        self.outcome == TrialOutcome::Fails
    }
}
