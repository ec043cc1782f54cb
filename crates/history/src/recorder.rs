//! Recording one run.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::LazyLock;

use hedgerow_policy::history::{Notice, Terms, Touch};
use hedgerow_policy::resolved::folders_above;

use crate::contents::LARGEST_FILE;
use crate::log::{self, Entry, Outcome, RunKind, Summary};
use crate::record::OpenRecord;
use crate::snapshot::Snapshot;
use crate::state::{LONGEST_TICK, State, now};
use crate::store::Store;
use crate::walk::Scope;
use crate::{comparison, journal, system, tidy};

const LONGEST_UNCOUNTED: u64 = 2048;
const LITTLE_ROOM: u64 = 1 << 20;

/// Keeps what one run changes. It never fails the run: a problem is told at the end.
pub struct Recorder {
    store: Store,
    /// Worked out once something changes.
    scope: LazyLock<Scope, Box<dyn FnOnce() -> Scope + Send>>,
    /// Absent for an undo, which neither limits what it keeps nor tidies.
    terms: Option<Terms>,
    pub(crate) entry: Entry,
    /// Absent until something changes, so that other runs cost only their line in the log.
    open: Option<OpenRecord>,
    problem: Option<io::Error>,
}

/// How the recording of a run went.
#[derive(Debug)]
pub struct Recorded {
    /// The run's id, unless it could not be logged.
    pub id: Option<String>,
    /// What it changed.
    pub summary: Summary,
    /// Why some of that cannot be undone, other than for the stated limits.
    pub problem: Option<io::Error>,
}

impl Recorder {
    /// For a command of these `words`. Touches no file.
    pub fn new(
        store: Store,
        scope: impl FnOnce() -> Scope + Send + 'static,
        terms: Terms,
        words: Vec<String>,
    ) -> Self {
        Self::of(RunKind::Command, store, words).within(scope, terms)
    }

    pub(crate) fn of(kind: RunKind, store: Store, words: Vec<String>) -> Self {
        let entry = Entry::begin(kind, words);
        let scope = LazyLock::new(Box::new(Scope::default) as _);
        Self { store, scope, terms: None, entry, open: None, problem: None }
    }

    fn within(self, scope: impl FnOnce() -> Scope + Send + 'static, terms: Terms) -> Self {
        Self { scope: LazyLock::new(Box::new(scope)), terms: Some(terms), ..self }
    }

    /// Keeps what is at the key `path`, which an agent's own tool is about to change. What the
    /// tool made of it is found out when the history is next read.
    pub fn before_edit(store: Store, scope: Scope, terms: Terms, path: &Path) -> io::Result<()> {
        if !scope.covers(path.as_os_str()) {
            return Ok(());
        }
        let words = vec![path.to_string_lossy().into_owned()];
        let mut recorder = Self::of(RunKind::Edit, store, words).within(|| scope, terms);
        recorder.with_journal(|open, scope| {
            for above in folders_above(path.as_os_str()) {
                if open.contents.workspace.observe(above)? == State::Absent {
                    open.note(above, State::Absent, false);
                }
            }
            open.keep_existing(scope, path.as_os_str(), Touch::Change)
        });
        let added = recorder.open.take().map_or(0, |open| open.contents.added);
        recorder.problem.map_or_else(|| tidy::when_due(&recorder.store, &terms, added), Err)
    }

    /// Where it keeps things.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Keeps the whole workspace, for a run whose changes nobody will announce.
    pub fn take_snapshot(&mut self, progress: &dyn Fn(&str)) {
        if self.scope.is_empty() || self.open.as_ref().is_some_and(|it| it.snapshot.is_some()) {
            return;
        }
        let id = self.entry.id.clone();
        self.with_journal(|open, scope| {
            let (snapshot, shortfall) =
                Snapshot::take(&mut open.contents, scope, &id, open.max_size, progress)?;
            (open.snapshot, open.passed_over) = (Some(snapshot), shortfall);
            // Dates the snapshot. Whoever sees this run's changes does so later.
            open.note("".as_ref(), State::Absent, false);
            Ok(())
        });
    }

    /// Keeps what a supervisor says is about to change.
    pub fn hear(&mut self, notices: &[Notice]) {
        self.with_journal(|open, scope| {
            // One that fails does not keep the others from being heard.
            let outcomes: Vec<io::Result<()>> =
                notices.iter().map(|it| open.heed(scope, it)).collect();
            outcomes.into_iter().collect()
        });
    }

    /// Notes states whose content an undo has kept already.
    pub(crate) fn note_all(
        &mut self,
        states: Vec<(OsString, State)>,
        added: u64,
    ) -> io::Result<()> {
        self.with_journal(|open, _| {
            open.contents.added += added;
            states.into_iter().for_each(|(path, state)| open.note(&path, state, false));
            Ok(())
        });
        self.problem.take().map_or(Ok(()), Err)
    }

    fn with_journal(&mut self, act: impl FnOnce(&mut OpenRecord, &Scope) -> io::Result<()>) {
        if self.open.is_none() && self.is_still_full() {
            return;
        }
        let attempt = || {
            let _held = self.store.hold()?;
            let open = match &mut self.open {
                Some(open) => open,
                empty => empty.insert(OpenRecord::begin(
                    &self.store,
                    &self.entry,
                    &self.scope,
                    self.terms,
                )?),
            };
            let written = open.notes.len();
            open.foreseen = None;
            let outcome = act(open, &self.scope);
            open.journal.add(&open.notes[written..])?;
            outcome.and(open.shortfall.take().map_or(Ok(()), Err))
        };
        if let Err(error) = attempt() {
            self.problem.get_or_insert(error);
        }
    }

    /// The little room that a command has made on a full disk is left to the command.
    fn is_still_full(&self) -> bool {
        self.problem.as_ref().is_some_and(|error| error.kind() == ErrorKind::StorageFull)
            && system::disk_space(self.store.folder()).is_ok_and(|(free, _)| free < LITTLE_ROOM)
    }

    /// Looks for the run's changes while a thread does `other_work`, unless there are none to look
    /// for. That spares [`Self::finish`] the time, unless the work says that it changed a file.
    pub fn look_during(&mut self, other_work: impl FnOnce() -> bool + Send) {
        let Some(open) = &mut self.open else { return };
        std::thread::scope(|scope| {
            let Ok(other) = std::thread::Builder::new().spawn_scoped(scope, other_work) else {
                return;
            };
            let seen = open.look(&self.scope);
            let is_outdated = other.join().unwrap_or_else(|it| std::panic::resume_unwind(it));
            open.foreseen = (!is_outdated).then_some(seen);
        });
    }

    /// Finds out what the run changed, and logs it with its `outcome`.
    pub fn finish(mut self, outcome: Outcome) -> Recorded {
        self.entry.outcome = Some(outcome);
        let logged = self.conclude();
        let id = logged.is_ok().then_some(self.entry.id);
        let tidied = logged.and_then(|added| match &self.terms {
            Some(terms) => tidy::when_due(&self.store, terms, added),
            None => tidy::count(&self.store, added).map(drop),
        });
        Recorded { id, summary: self.entry.summary, problem: self.problem.or(tidied.err()) }
    }

    /// Whether another run that changed something has overlapped this one.
    fn has_had_company(&self) -> bool {
        let mut ids = journal::open_ids(&self.store).into_iter().flatten();
        ids.any(|id| id != self.entry.id && journal::abandoned_at(&self.store, &id).is_none())
            || self.store.last_recorded() + LONGEST_TICK > self.entry.started
    }

    /// Returns how much the store has grown.
    fn conclude(&mut self) -> io::Result<u64> {
        let _held = self.store.hold()?;
        let Some(mut open) = self.open.take() else {
            self.entry.ended = Some(now());
            let size = log::append(&self.store, &self.entry)?;
            // Tidying bounds the number of lines, so only a long one is worth counting.
            return Ok(if size > LONGEST_UNCOUNTED { size } else { 0 });
        };
        let (mut changes, ended) =
            open.foreseen.take().unwrap_or_else(|| open.look(&self.scope))?;
        let OpenRecord { contents, journal, passed_over, .. } = open;
        self.entry.ended = Some(ended);
        let passing = comparison::narrow(&contents, &mut changes);
        self.entry.summary = comparison::summarize(&contents, &changes);
        let mut lost = changes.iter().filter_map(|it| it.before.stamp());
        if passed_over.is_some() && lost.any(|it| it.size <= LARGEST_FILE && !contents.has(it)) {
            self.problem = self.problem.take().or(passed_over);
        }
        if !passing.is_empty() && self.entry.kind == RunKind::Command && self.has_had_company() {
            self.entry.has_passing_changes = true;
            changes.extend(passing);
        }
        let mut added = contents.added;
        if !changes.is_empty() {
            added += self.store.write_changes(&self.entry.id, &changes)?;
        }
        added += log::append(&self.store, &self.entry)?;
        drop(journal);
        journal::remove(&self.store, &self.entry.id);
        contents.await_tick(changes.iter().map(|it| it.after.last_change()).max().unwrap_or(0));
        Ok(added)
    }
}
