//! The one place that every permitted change of a file passes, just before it is made.
//!
//! That holds whether the supervisor or the kernel makes the change, and the change may yet fail.
//! Writes and times through a descriptor pass as the `open` that made it writable. In a folder that
//! Landlock grants, a command that races can change another path there than the one that passed.

use rustix::fs::CWD;
use rustix::io::{Errno, Result};

use crate::supervisor::call::Call;
use crate::supervisor::handles::{Facts, Location, Object};
use crate::supervisor::journal::Step;

/// What is about to happen to a path.
#[derive(Clone, Copy)]
pub(super) enum Coming<'a> {
    /// It is created, or its content changes.
    Write,
    /// Its metadata changes, or it gains a name through which its content can.
    Metadata,
    Removal,
    /// It is removed if it is a folder, or if a sandbox of the caller's own agrees.
    UnsureRemoval,
    /// It takes the place of this other path.
    MoveTo(&'a Location),
}

impl Call<'_> {
    pub(super) fn before_change(&self, location: &Location, coming: Coming) {
        self.announce(location, coming);
    }

    /// For a write through `object`'s handle. Fails with `ESTALE`, once, if the file has left its
    /// path: an overlapping run may have deleted it, and it is then the version that undo needs.
    pub(super) fn before_writing_to(&self, object: &Object) -> Result<()> {
        let is_first = self.announce(&object.location, Coming::Write);
        let is_in_place =
            |path| Facts::at(CWD, path).is_ok_and(|now| now.identity == object.facts.identity);
        if is_first && !object.location.path().is_some_and(is_in_place) {
            return Err(Errno::STALE);
        }
        Ok(())
    }

    /// Says whether the journal has only now heard of the path.
    fn announce(&self, location: &Location, coming: Coming) -> bool {
        let Some(path) = location.path() else { return false };
        let (run, mut is_first) = (&self.runs[0], false);
        if let Some(journal) = &run.journal {
            let step = match coming {
                Coming::Write => Step::Write,
                Coming::Metadata | Coming::UnsureRemoval => Step::Adjust,
                Coming::Removal => Step::Remove,
                Coming::MoveTo(_) => Step::Leave,
            };
            is_first = journal.before(step, path);
            if let Coming::MoveTo(Location::Inside(to)) = coming {
                journal.before(Step::Arrive, to);
            }
        }
        let rules = &run.limits().rules;
        let noticed = match coming {
            Coming::Write => run.watcher.before_change(rules, path),
            Coming::MoveTo(Location::Inside(to)) => run.watcher.before_move(rules, path, to),
            _ => Vec::new(),
        };
        noticed.into_iter().for_each(|change| run.announce(change));
        is_first
    }
}
