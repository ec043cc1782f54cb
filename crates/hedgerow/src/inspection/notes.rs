//! What is known about one run's changes, and the check that follows from it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use hedgerow_policy::{
    Access, Entry, Fingerprint, Grounds, PathRules, Reason, SetAside, fingerprints, real_path,
    suspects,
};
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::search::{has_changed, search};
use super::set_aside::{set_aside, unlock};

/// What is known from the start.
#[derive(Serialize, Deserialize)]
pub(super) struct Heading {
    grounds: Grounds,
    started: SystemTime,
}

/// What is learnt during a run. Paths are system strings, which JSON keeps exact.
#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    /// A folder to check, and the user's triggers in it.
    Checkout { folder: OsString, known: Vec<Fingerprint> },
    /// More of the user's triggers.
    Known(Vec<Fingerprint>),
    /// A folder to search.
    Arrival(OsString),
    /// A folder to search, into which the user's files may have been moved.
    Granted(OsString),
    /// The roots were searched before the run, and are to be searched again.
    Surveyed { is_complete: bool },
    /// Something was set aside, and no report has said so yet.
    Untold(SetAside),
}

pub(super) struct Notes {
    heading: Heading,
    checkouts: BTreeSet<PathBuf>,
    known: BTreeSet<Fingerprint>,
    arrivals: BTreeSet<PathBuf>,
    granted: BTreeSet<PathBuf>,
    was_survey_complete: Option<bool>,
    untold: Vec<SetAside>,
}

impl From<Heading> for Notes {
    fn from(heading: Heading) -> Self {
        let (checkouts, known, arrivals, granted, untold) = Default::default();
        Self { heading, checkouts, known, arrivals, granted, was_survey_complete: None, untold }
    }
}

impl Notes {
    pub(super) fn new(grounds: Grounds, started: SystemTime) -> Self {
        Heading { grounds, started }.into()
    }

    pub(super) fn heading(&self) -> &Heading {
        &self.heading
    }

    pub(super) fn rules(&self) -> &PathRules {
        &self.heading.grounds.rules
    }

    pub(super) fn add(&mut self, note: Note) {
        match note {
            Note::Checkout { folder, known } => {
                self.checkouts.insert(folder.into());
                self.known.extend(known);
            }
            Note::Known(known) => self.known.extend(known),
            Note::Arrival(folder) => self.arrivals.extend([folder.into()]),
            Note::Granted(folder) => self.granted.extend([folder.into()]),
            Note::Surveyed { is_complete } => {
                self.was_survey_complete = Some(is_complete);
                self.heading.grounds.absent_names_may_appear = true;
            }
            Note::Untold(entry) => self.untold.push(entry),
        }
    }

    /// Finds the user's triggers in the roots, before a command that nobody will watch.
    pub(super) fn survey(&self) -> Vec<Note> {
        if self.was_survey_complete.is_some() {
            return Vec::new();
        }
        let found = search(self.rules(), self.roots(), None);
        let checkout = |folder: PathBuf| {
            let known = fingerprints(&folder, self.rules());
            Note::Checkout { folder: folder.into(), known }
        };
        let surveyed = Note::Surveyed { is_complete: found.is_complete };
        found.checkouts.into_iter().map(checkout).chain([surveyed]).collect()
    }

    /// Sets aside what is not the user's.
    pub(super) fn check(&self) -> Outcome {
        let mut tops = Vec::from_iter(self.arrivals.union(&self.granted).cloned());
        tops.extend(self.was_survey_complete.map(|_| self.roots()).unwrap_or_default());
        let started = self.heading.started;
        let found = search(self.rules(), tops, Some(started));
        let mut report = Vec::new();
        let (mut handled, mut has_unlocked) = (BTreeSet::new(), false);
        for checkout in self.checkouts.union(&found.checkouts) {
            let was_noted = self.checkouts.contains(checkout);
            has_unlocked |= was_noted && unlock(self.rules(), checkout);
            // Nothing is known of what it held before, unless a complete search found it empty.
            let may_be_users = !was_noted
                && self.was_survey_complete != Some(true)
                && !checkout.ancestors().any(|above| self.arrivals.contains(above));
            for suspect in suspects(checkout, &self.heading.grounds, &self.known) {
                // What a link now leads to is another place, and may be the user's.
                if real_path(checkout) == *checkout
                    && (!may_be_users
                        || suspect
                            .path
                            .symlink_metadata()
                            .is_ok_and(|found| has_changed(&found, started)))
                    && handled.insert(suspect.path.clone())
                {
                    report.push(set_aside(self.rules(), &suspect));
                }
            }
        }
        Outcome {
            set_aside: report,
            untold: self.untold.clone(),
            is_partial: self.was_survey_complete.is_some() && !found.is_complete,
            has_changed_files: has_unlocked || !handled.is_empty(),
        }
    }

    fn roots(&self) -> Vec<PathBuf> {
        let roots = self.rules().iter().filter(|rule| {
            rule.access == Access::Write
                && rule.entry != Entry::File
                && !matches!(rule.reason, Reason::Temp | Reason::Cache)
        });
        roots.map(|rule| rule.path.clone()).collect()
    }
}
