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

const MOST_ATTEMPTS: usize = 100;

/// What is about to happen to a path.
#[derive(Clone, Copy)]
pub(super) enum Coming<'a> {
    /// It is created, or its content changes.
    Write,
    /// Its metadata changes, or it gains a name through which its content can.
    Metadata,
    Removal,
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
                Coming::Metadata => Step::Adjust,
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
            _ => Vec::new(),
        };
        noticed.into_iter().for_each(|change| run.announce(change));
    }

    /// For a change through `object`'s handle. The call may wait long for the journal, and the file
    /// must then still be at the path that was kept.
    pub(super) fn before_changing(&self, object: &Object, coming: Coming) -> Result<()> {
        let Object { facts, location, .. } = object;
        self.before_change(location, coming);
        let is_in_place = |path| Facts::at(CWD, path).is_ok_and(|it| it.identity == facts.identity);
        if !facts.kind.is_file() || facts.links == 0 || location.path().is_none_or(is_in_place) {
            return Ok(());
        }
        self.look_again_for(facts)
    }

    /// Has [`until_settled`] start again, since the file has left its path. If the call has found
    /// it twice, it came by a descriptor or by a path too long to name, and goes on.
    pub(super) fn look_again_for(&self, strayed: &Facts) -> Result<()> {
        let key = Some(strayed.key());
        if self.strayed.replace(key) == key { Ok(()) } else { Err(Errno::STALE) }
    }
}

/// Repeats `attempt` while it fails with `ESTALE`, because another process was quicker to make,
/// replace or remove its file.
pub(super) fn until_settled<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let mut attempts = std::iter::repeat_with(attempt).take(MOST_ATTEMPTS);
    attempts.find(|result| !matches!(result, Err(Errno::STALE))).unwrap_or(Err(Errno::STALE))
}
