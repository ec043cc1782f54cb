//! The check that follows a run: what the command wrote to make a program run something later is
//! set aside and reported.
//!
//! A supervisor names the folders to check. Without one, the roots are searched before and after.

mod journal;
mod notes;
mod search;
mod set_aside;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use hedgerow_policy::{Change, GitAccess, Grounds, Mode, Policy, SetAside};

use self::journal::Journal;
use self::notes::{Note, Notes};

/// One run's check. If it is dropped unfinished, it checks then, and the next run reports.
pub(crate) struct Inspection(Mutex<State>);

struct State {
    notes: Notes,
    journal: Journal,
    /// False under full access, where the user gave up every default.
    is_wanted: bool,
    git_template: Option<PathBuf>,
    outcome: Option<Outcome>,
}

/// What a check came to.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub(crate) set_aside: Vec<SetAside>,
    /// What was set aside after earlier runs, whose reports could not say so.
    pub(crate) untold: Vec<SetAside>,
    /// Whether a search left out part of the roots.
    pub(crate) is_partial: bool,
    /// Whether it may have moved a file or unlocked a folder.
    pub(crate) has_changed_files: bool,
}

impl Outcome {
    pub(crate) fn all_set_aside(self) -> impl Iterator<Item = SetAside> {
        self.untold.into_iter().chain(self.set_aside)
    }
}

impl Inspection {
    /// First checks after the runs that were killed, so that what they left is not taken for
    /// the user's.
    pub(crate) fn begin(policy: &Policy) -> Self {
        let grounds = Grounds {
            rules: policy.paths.clone(),
            is_git_open: policy.git == GitAccess::Full,
            absent_names_may_appear: false,
        };
        let folder = policy.folders.scratch.join("unchecked");
        let mut state = State {
            notes: Notes::new(grounds, SystemTime::now()),
            journal: Journal::new(folder.clone()),
            is_wanted: policy.mode != Mode::DangerFullAccess,
            git_template: policy.git_template.clone(),
            outcome: None,
        };
        for (left, notes) in journal::abandoned(&folder) {
            notes.check().all_set_aside().for_each(|earlier| state.add(Note::Untold(earlier)));
            left.remove();
        }
        let inspection = Self(Mutex::new(state));
        if !cfg!(target_os = "linux") || policy.unsupervised {
            inspection.record(Change::Unwatched);
        }
        inspection
    }

    pub(crate) fn record(&self, change: Change) {
        let mut state = self.state();
        if !state.is_wanted || state.outcome.is_some() {
            return;
        }
        // A clone gets the hooks in the user's template.
        if let Some(template) = state.git_template.take() {
            let known = hedgerow_policy::template_fingerprints(&template, state.notes.rules());
            state.add(Note::Known(known));
        }
        match change {
            Change::Checkout { folder, known } => state.add(Note::Checkout { folder, known }),
            Change::Arrival(folder) => state.add(Note::Arrival(folder)),
            Change::Granted(folder) => state.add(Note::Granted(folder)),
            Change::Unwatched => {
                state.notes.survey().into_iter().for_each(|note| state.add(note));
            }
        }
    }

    /// Checks, once the command and all that it started are gone.
    pub(crate) fn finish(&self) -> Outcome {
        let mut state = self.state();
        if state.outcome.is_none() {
            state.outcome = Some(state.notes.check());
            state.journal.remove();
        }
        state.outcome.clone().unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Inspection {
    fn drop(&mut self) {
        if self.state().outcome.is_none() {
            let untold = self.finish().all_set_aside();
            let mut state = self.state();
            untold.for_each(|entry| state.add(Note::Untold(entry)));
        }
    }
}

impl State {
    fn add(&mut self, note: Note) {
        self.journal.append(self.notes.heading(), &note);
        self.notes.add(note);
    }
}
