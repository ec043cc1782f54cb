//! Collecting a run's denials in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Action, Ceiling, Denial, Weight};

/// Distinct denials kept for the report; the rest are only counted.
const MOST_KEPT: usize = 1000;
/// How many of those places are never given to a probe.
const RESERVED: usize = 200;

type Listener = Arc<dyn Fn(&Denial) + Send + Sync>;

/// Where back ends and the proxy record refusals. Clones share one log.
#[derive(Clone, Default)]
pub struct DenialLog {
    seen: Arc<Mutex<Seen>>,
    listener: Option<Listener>,
    ceiling: Option<Arc<Ceiling>>,
}

#[derive(Default)]
struct Seen {
    denials: Vec<Denial>,
    positions: HashMap<(Action, String), usize>,
    omitted: u64,
    ended: Vec<String>,
}

impl DenialLog {
    /// A log that also hands each denial, repeats included, to `listener`.
    pub fn with_listener(listener: Listener) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    /// This log, where no remedy advises what `ceiling` forbids.
    #[must_use]
    pub fn under(self, ceiling: Option<Arc<Ceiling>>) -> Self {
        Self { ceiling, ..self }
    }

    /// The same log, for a reader that should not keep the listener alive.
    #[must_use]
    pub fn without_listener(&self) -> Self {
        Self { listener: None, ..self.clone() }
    }

    /// Adds `denial`, or counts it if it is a repeat.
    pub fn record(&self, mut denial: Denial) {
        self.ceiling.iter().for_each(|ceiling| ceiling.review(&mut denial));
        if let Some(listener) = &self.listener {
            listener(&denial);
        }
        let seen = &mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (denial.action, denial.target.clone());
        let room = if denial.weight == Weight::Probe { MOST_KEPT - RESERVED } else { MOST_KEPT };
        if let Some(&position) = seen.positions.get(&key) {
            seen.denials[position].count += denial.count;
        } else if seen.denials.len() < room {
            seen.positions.insert(key, seen.denials.len());
            seen.denials.push(denial);
        } else {
            seen.omitted += denial.count;
        }
    }

    /// Notes the programs that were refused time to finish, as the command ended before them.
    pub fn record_ended(&self, programs: Vec<String>) {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).ended.extend(programs);
    }

    /// Those programs.
    pub fn ended(&self) -> Vec<String> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).ended.clone()
    }

    /// The denials so far, the weightiest first, and how many more did not fit.
    pub fn snapshot(&self) -> (Vec<Denial>, u64) {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let mut denials = seen.denials.clone();
        denials.sort_by_key(|denial| Reverse(denial.weight));
        (denials, seen.omitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_repeats_and_what_does_not_fit() {
        let log = DenialLog::default();
        for target in (0..MOST_KEPT + 5).chain([0, 0]) {
            log.record(Denial::new(Action::Write, target.to_string(), "rule", "remedy"));
        }
        let (denials, omitted) = log.snapshot();
        assert_eq!(
            (denials.len(), denials[0].count, denials[1].count, omitted),
            (MOST_KEPT, 3, 1, 5)
        );
    }

    #[test]
    fn probes_neither_crowd_out_nor_precede_what_matters() {
        let log = DenialLog::default();
        let probes = (0..2 * MOST_KEPT).map(|number| format!("/lib/__pycache__/{number}"));
        for target in probes.chain(["/out/f".to_owned()]) {
            log.record(Denial::new(Action::Write, target, "rule", "remedy"));
        }
        assert_eq!(log.snapshot().0[0].target, "/out/f");
    }
}
