//! Finding the strictest forms of a back end under which real programs start on this machine.

use std::time::{Duration, Instant};

use hedgerow_backend::checkup::{Departure, Fallbacks, Trial};
use hedgerow_policy::Result;
use serde::Serialize;

/// A program that hangs takes its whole time limit in each attempt. After this long, only the
/// attempt with every proven form is still made.
const PATIENCE: Duration = Duration::from_secs(300);

/// How the back end's programs fared in one choice of forms.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Attempt {
    /// The departures that were in their proven forms.
    pub(crate) fallbacks: Fallbacks,
    /// The programs, as far as the first that failed.
    pub(crate) programs: Vec<Trial>,
}

impl Attempt {
    pub(super) fn failure(&self) -> Option<&Trial> {
        self.programs.iter().find(|program| program.has_failed())
    }

    /// How far it came.
    fn reach(&self) -> usize {
        self.programs.iter().position(Trial::has_failed).unwrap_or(usize::MAX)
    }
}

/// Returns the choice, and every attempt. `departures` begin with the cheapest to give up.
///
/// A program that no form mends, or that failed only once, costs no departure.
pub(super) fn choose(
    departures: &[&Departure],
    try_programs: impl Fn(&Fallbacks) -> Result<Vec<Trial>>,
) -> Result<(Fallbacks, Vec<Attempt>)> {
    let (started, mut attempts) = (Instant::now(), Vec::new());
    let mut reach_with = |fallbacks: &Fallbacks| -> Result<usize> {
        let attempt = Attempt { fallbacks: fallbacks.clone(), programs: try_programs(fallbacks)? };
        let reach = attempt.reach();
        attempts.push(attempt);
        Ok(reach)
    };
    let mut chosen = Fallbacks::default();
    let mut best = reach_with(&chosen)?;

    // A proven form may itself be what this machine refuses, so each is also left out in turn.
    let all: Fallbacks = departures.iter().copied().collect();
    let one_only = departures.iter().map(|&departure| [departure].into_iter().collect());
    let all_but_one = departures.iter().rev().map(|departure| all.without(departure));
    for candidate in one_only.chain([all.clone()]).chain(all_but_one) {
        if best < usize::MAX && (started.elapsed() < PATIENCE || candidate == all) {
            let reach = reach_with(&candidate)?;
            if reach > best {
                (chosen, best) = (candidate, reach);
            }
        }
    }

    for departure in departures.iter().rev() {
        let stricter = chosen.without(departure);
        if stricter != chosen && started.elapsed() < 2 * PATIENCE && reach_with(&stricter)? >= best
        {
            chosen = stricter;
        }
    }
    Ok((chosen, attempts))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use hedgerow_backend::checkup::TrialOutcome;
    use hedgerow_policy::Error;

    use super::*;

    const fn departure(name: &'static str) -> Departure {
        Departure { name, preferred: "", reason: "", probe: "", proven: "", costs: &[] }
    }

    const TABLE: [&Departure; 4] =
        [&departure("a"), &departure("b"), &departure("c"), &departure("d")];

    /// Two programs, of which the first `working` ones work.
    fn programs(working: usize) -> Result<Vec<Trial>> {
        let trial = |index| Trial {
            name: "program",
            outcome: if index < working { TrialOutcome::Works } else { TrialOutcome::Fails },
            exit_code: None,
            detail: String::new(),
            remedy: None,
        };
        Ok((0..2).take(working + 1).map(trial).collect())
    }

    fn subset(bits: usize) -> Vec<&'static Departure> {
        (0..TABLE.len()).filter(|index| bits >> index & 1 == 1).map(|index| TABLE[index]).collect()
    }

    #[test]
    fn exactly_what_the_machine_refuses_falls_back() {
        for refused in (0..16).map(subset) {
            // Also where one of the other departures' proven forms does not work.
            let others = TABLE.iter().filter(|one| refused.iter().all(|it| it.name != one.name));
            for broken in others.map(Some).chain([None]) {
                let (chosen, _) = choose(&TABLE, |forms| {
                    let works = refused.iter().all(|departure| forms.has(departure))
                        && !broken.is_some_and(|departure| forms.has(departure));
                    programs(if works { 2 } else { 0 })
                })
                .unwrap();
                assert_eq!(chosen, refused.iter().copied().collect());
            }
        }
    }

    #[test]
    fn a_sound_machine_takes_one_attempt() {
        assert_eq!(choose(&TABLE, |_| programs(2)).unwrap().1.len(), 1);
    }

    #[test]
    fn a_program_that_nothing_mends_costs_no_departure() {
        let (chosen, _) = choose(&TABLE, |forms| programs(forms.has(TABLE[2]).into())).unwrap();
        assert_eq!(chosen, [TABLE[2]].into_iter().collect());
        assert_eq!(choose(&TABLE, |_| programs(0)).unwrap().0, Fallbacks::default());
    }

    #[test]
    fn nor_does_a_failure_that_passes() {
        let is_warm = Cell::new(false);
        let (chosen, _) =
            choose(&TABLE, |_| programs(2 * usize::from(is_warm.replace(true)))).unwrap();
        assert_eq!(chosen, Fallbacks::default());
    }

    #[test]
    fn an_error_ends_the_search() {
        let tries = Cell::new(0);
        let refusal = choose(&TABLE, |_| {
            tries.update(|count| count + 1);
            Err(Error::refused("the password is wrong", "run setup"))
        });
        assert!(refusal.is_err() && tries.get() == 1);
    }
}
