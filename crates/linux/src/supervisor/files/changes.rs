//! The one place that every permitted change of a file passes, just before it is made.
//!
//! That holds whether the supervisor or the kernel makes the change, and the change may yet fail.
//! Writes and times through a descriptor pass as the `open` that made it writable. In a folder that
//! Landlock grants, a command that races can change another path there than the one that passed.

use crate::supervisor::call::Call;
use crate::supervisor::handles::Location;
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
        let Some(path) = location.path() else { return };
        let run = &self.runs[0];
        if let Some(journal) = &run.journal {
            let step = match coming {
                Coming::Write => Step::Write,
                Coming::Metadata | Coming::UnsureRemoval => Step::Adjust,
                Coming::Removal => Step::Remove,
                Coming::MoveTo(_) => Step::Leave,
            };
            journal.before(step, path);
            if let Coming::MoveTo(Location::Inside(to)) = coming {
                journal.before(Step::Arrive, to);
            }
        }
        let rules = &run.limits().rules;
        let noticed = match coming {
            Coming::Write => run.watcher.before_change(rules, path),
            Coming::MoveTo(Location::Inside(to)) => run.watcher.before_move(rules, path, to),
            _ => return,
        };
        noticed.into_iter().for_each(|change| run.announce(change));
    }
}
