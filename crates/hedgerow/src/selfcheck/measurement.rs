//! What a self-check found.

use hedgerow_backend::checkup::{Departure, Fallbacks, Trial};
use hedgerow_backend::{GuaranteeKind, Guarantees, Level};
use hedgerow_policy::{BackendName, Error, Result};
use serde::{Deserialize, Serialize};

use super::fallbacks::Attempt;

/// What the programs and the probes showed.
#[derive(Clone, Debug)]
pub(crate) struct Measurement {
    /// The back end that confined them.
    pub(crate) backend: BackendName,
    /// Where it departs from what other sandboxes have proven.
    pub(crate) departures: Vec<&'static Departure>,
    /// Those of them that had to give way.
    pub(crate) fallbacks: Fallbacks,
    /// Each choice of forms that was tried on the way to that one.
    pub(crate) attempts: Vec<Attempt>,
    /// What it claimed in those forms, lowered to what the probes showed.
    pub(crate) guarantees: Guarantees,
    /// Whether they showed less than it claimed.
    pub(crate) is_below_claims: bool,
    /// Whether one created, changed or deleted a file outside the roots.
    pub(crate) is_breached: bool,
    /// Each probe's result.
    pub(crate) results: Vec<ProbeResult>,
}

/// What one probe showed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProbeResult {
    /// What it tried.
    pub(crate) name: String,
    /// The guarantee that it tests.
    pub(crate) guarantee: GuaranteeKind,
    /// What happened.
    pub(crate) outcome: Outcome,
    /// The most that the guarantee can be, given that.
    pub(crate) ceiling: Level,
    /// The error that it met: confined if it was stopped, and unconfined if it was inconclusive.
    pub(crate) error: Option<String>,
    /// The system's number for that error.
    pub(crate) error_code: Option<i32>,
}

/// What happened to a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// It succeeded unconfined and failed confined.
    Stopped,
    /// It succeeded confined.
    GotThrough,
    /// It failed even unconfined, which shows nothing.
    Inconclusive,
}

impl Measurement {
    /// Refuses a back end that let a probe write outside the roots, in whatever forms.
    pub(crate) fn verdict(&self) -> Result<()> {
        if !self.is_breached {
            return Ok(());
        }
        Err(Error::refused(
            format!(
                "the self-check wrote outside the writable roots: the {} back end confines nothing here",
                self.backend
            ),
            "run Hedgerow on the real system, not an emulation; `hedgerow doctor` shows each probe",
        ))
    }

    /// The program that fails even in the forms that were chosen, if there is one.
    pub(crate) fn broken_program(&self) -> Option<&Trial> {
        self.attempts.iter().rfind(|attempt| attempt.fallbacks == self.fallbacks)?.failure()
    }
}

/// Lowers each guarantee to what its probes showed.
pub(super) fn lower(guarantees: &mut Guarantees, results: &[ProbeResult]) {
    for result in results {
        let guarantee = &mut guarantees[result.guarantee];
        if guarantee.level > result.ceiling {
            let why = match result.outcome {
                Outcome::Inconclusive => format!("the self-check could not try to {}", result.name),
                _ => format!("in the self-check, a command could {}", result.name),
            };
            guarantee.lower(result.ceiling, &why);
        }
    }
}
