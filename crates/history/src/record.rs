//! What a run that is under way has noted and kept so far.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};

use hedgerow_policy::history::{Notice, Terms, Touch};
use hedgerow_policy::resolved::folders_above;
use rustc_hash::FxHashSet;

use crate::comparison;
use crate::contents::{Contents, LARGEST_FILE, footprint};
use crate::journal::{Journal, Note};
use crate::log::Entry;
use crate::snapshot::{Snapshot, too_much};
use crate::state::{Change, State, Time, now};
use crate::store::Store;
use crate::walk::{Scope, Walk};

pub(crate) struct OpenRecord {
    pub(crate) contents: Contents,
    pub(crate) journal: Journal,
    pub(crate) notes: Vec<Note>,
    /// Each noted path, with whether it is noted whole.
    noted: HashMap<OsString, bool>,
    /// The folders in which something that was there has been noted, so no tool rebuilds them.
    entered: HashSet<OsString>,
    /// What the run touched below the paths that are noted whole.
    reached: Option<FxHashSet<u64>>,
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) max_size: u64,
    /// The names of each file that has several, once they have been searched for.
    names: Option<HashMap<u64, Vec<OsString>>>,
    pub(crate) shortfall: Option<io::Error>,
    /// Why the snapshot lacks some files. That matters only if the run changes one of them.
    pub(crate) passed_over: Option<io::Error>,
    /// What [`Self::look`] gave, if it has been called since the last note.
    pub(crate) foreseen: Option<io::Result<(Vec<Change>, Time)>>,
}

impl OpenRecord {
    pub(crate) fn begin(
        store: &Store,
        entry: &Entry,
        scope: &Scope,
        terms: Option<Terms>,
    ) -> io::Result<Self> {
        Ok(Self {
            contents: Contents::open(store)?,
            journal: Journal::begin(store, entry, scope)?,
            notes: Vec::new(),
            noted: HashMap::new(),
            entered: HashSet::new(),
            reached: None,
            snapshot: None,
            max_size: terms.map_or(u64::MAX, |terms| terms.max_size),
            names: None,
            shortfall: None,
            passed_over: None,
            foreseen: None,
        })
    }

    pub(crate) fn heed(&mut self, scope: &Scope, notice: &Notice) -> io::Result<()> {
        match notice {
            Notice::New(path) | Notice::InRebuilt(path) if !scope.covers(path) => {}
            Notice::Unwatched | Notice::Enclosed => {}
            Notice::Reached(marks) => self.reached.get_or_insert_default().extend(marks),
            Notice::New(path) => self.note(path, State::Absent, true),
            Notice::Existing(path, touch) => self.keep_existing(scope, path, *touch)?,
            Notice::InRebuilt(path) => {
                let mut state = self.contents.workspace.observe(path)?;
                // A change further down leaves the folder's own time as it is.
                if let State::Sealed { stamp, .. } = &mut state {
                    stamp.modified = 0;
                }
                self.note(path, state, false);
            }
        }
        Ok(())
    }

    /// The changes until now, and when that is.
    pub(crate) fn look(&self, scope: &Scope) -> io::Result<(Vec<Change>, Time)> {
        let Self { contents, notes, reached, .. } = self;
        let changes = match &self.snapshot {
            Some(before) => comparison::since_snapshot(contents, scope, &before.listing, notes)?,
            None => comparison::since_notes(contents, scope, notes, reached.as_ref()),
        };
        Ok((changes, now()))
    }

    pub(crate) fn note(&mut self, path: &OsStr, before: State, is_whole: bool) {
        for folder in folders_above(path).filter(|_| before != State::Absent) {
            if !self.entered.insert(folder.into()) {
                break;
            }
        }
        *self.noted.entry(path.into()).or_default() |= is_whole;
        self.notes.push(Note { path: path.into(), before, seen_at: now(), is_whole });
    }

    /// Whether what is at `path` now may be the run's own work.
    fn has_seen(&self, path: &OsStr) -> bool {
        self.noted.contains_key(path)
            || folders_above(path).any(|above| self.noted.get(above) == Some(&true))
    }

    pub(crate) fn keep_existing(
        &mut self,
        scope: &Scope,
        path: &OsStr,
        touch: Touch,
    ) -> io::Result<()> {
        let state = self.contents.workspace.observe(path)?;
        let is_whole = match state {
            State::Folder { .. } | State::Sealed { .. } => touch == Touch::Move,
            _ => true,
        };
        let mut pending = vec![(path.to_owned(), state.clone())];
        if is_whole && state.is_folder() {
            let was_listed = |path: &OsStr| self.entered.contains(path);
            let walk = Walk { workspace: &self.contents.workspace, scope, was_listed: &was_listed };
            pending = walk.list(path).unwrap_or(pending);
        }
        while let Some((path, mut state)) = pending.pop() {
            if !scope.covers(&path) {
                continue;
            }
            // Even if the path has been seen: that may have been for a removal that failed.
            if let State::File { stamp, has_other_names: true, .. } = &state
                && touch != Touch::Removal
            {
                pending.extend(self.other_names(scope, stamp.identity)?);
            }
            if self.has_seen(&path) {
                continue;
            }
            if let State::File { stamp, .. } = &mut state {
                let kept = match self.contents.added + footprint(stamp.size) {
                    _ if stamp.size > LARGEST_FILE => Ok(()),
                    total if total > self.max_size => Err(too_much()),
                    _ => self.contents.keep(&path, stamp),
                };
                // A file that is gone or unreadable is named later, if it turns out to change.
                let is_general = |error: &io::Error| {
                    !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
                };
                self.shortfall = self.shortfall.take().or(kept.err().filter(is_general));
            }
            self.note(&path, state, false);
        }
        if is_whole && self.noted.contains_key(path) {
            self.note(path, state, true);
        }
        Ok(())
    }

    /// Writing to a file changes it under all its names. Each is returned once.
    fn other_names(&mut self, scope: &Scope, identity: u64) -> io::Result<Vec<(OsString, State)>> {
        let workspace = &self.contents.workspace;
        if self.names.is_none() {
            let names = self.names.insert(HashMap::new());
            for (path, state) in
                (Walk { workspace, scope, was_listed: &|_| false }).list("".as_ref())?
            {
                if let State::File { stamp, has_other_names: true, .. } = state {
                    names.entry(stamp.identity).or_default().push(path);
                }
            }
        }
        let names = self.names.as_mut().and_then(|names| names.remove(&identity));
        names
            .into_iter()
            .flatten()
            .map(|path| Ok((path.clone(), workspace.observe(&path)?)))
            .collect()
    }
}
