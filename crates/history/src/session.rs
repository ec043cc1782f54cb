//! Reading a workspace's history, and taking parts of it back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::resolved::folders_above;

use crate::contents::Contents;
use crate::difference::Difference;
use crate::log::{self, Entry, Outcome, RunKind};
use crate::recorder::Recorder;
use crate::reversal;
use crate::state::{Change, Rights, State, Time};
use crate::steps::{Reversal, Steps};
use crate::store::Store;
use crate::{recovery, restore};

/// Which runs are meant.
#[derive(Clone, Debug)]
pub enum Choice {
    /// The latest that changed something and has not been undone.
    Latest,
    /// The one with this id.
    One(String),
    /// All that ended at or after this time, in nanoseconds since 1970.
    Since(i64),
}

/// How to undo or redo.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// Only say what would be done.
    pub dry_run: bool,
    /// Also replace what has changed since. It is kept, so a redo brings it back.
    pub force: bool,
}

/// A workspace's history as it was when this was opened. One undo at a time can be made from it.
pub struct Session {
    contents: Contents,
    entries: Vec<Entry>,
    _held: File,
    _turn: File,
}

impl Session {
    /// Waits for any undo that is under way, and concludes the runs that were killed.
    pub fn open(store: &Store) -> io::Result<Self> {
        let turn = store.append_to("turn")?;
        turn.lock()?;
        let held = store.hold()?;
        recovery::conclude_abandoned(store)?;
        Ok(Self {
            contents: Contents::open(store)?,
            entries: log::read(store)?,
            _held: held,
            _turn: turn,
        })
    }

    /// Every entry, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The ids of the entries that stand taken back.
    pub fn undone(&self) -> HashSet<&str> {
        let mut undone = HashSet::new();
        for entry in self.entries.iter().rev() {
            if !undone.contains(&*entry.id) {
                undone.extend(entry.reverses.iter().map(String::as_str));
            }
        }
        undone
    }

    /// The ids of the chosen runs, and what they changed at or below `paths`, or anywhere if there
    /// are none. Each file is read only when its turn comes.
    pub fn differences(
        self,
        choice: &Choice,
        paths: &[PathBuf],
    ) -> io::Result<(Vec<String>, impl Iterator<Item = Difference> + Send + use<>)> {
        let selected = self.select(choice, paths)?;
        let runs = selected.iter().map(|entry| entry.id.clone()).collect();
        let mut changes = self.combine(&selected)?;
        let contents = self.contents;
        changes.retain(|it| {
            is_among(paths, &it.path) && !contents.are_alike(&it.path, &it.before, &it.after)
        });
        Ok((runs, changes.into_iter().map(move |change| Difference::of(&contents, change))))
    }

    /// Takes back what the selected runs changed at or below `paths`, or anywhere if there are none.
    pub fn undo(
        self,
        choice: &Choice,
        paths: &[PathBuf],
        options: UndoOptions,
    ) -> io::Result<Reversal> {
        let selected = self.select(choice, paths)?;
        let changes = self.combine(&selected)?;
        let is_single = matches!(choice, Choice::One(_));
        let undone = self.undone();
        let stands = |entry: &Entry| !entry.is_reversal() && !undone.contains(&*entry.id);
        let runs = selected.iter().filter(|entry| is_single || stands(entry));
        let runs = runs.map(|entry| entry.id.clone()).collect();
        self.reverse(RunKind::Undo, runs, &changes, paths, options)
    }

    /// Takes back the latest undo that still stands.
    pub fn redo(self, options: UndoOptions) -> io::Result<Reversal> {
        let undone = self.undone();
        let stands = |entry: &&Entry| {
            let did_something = !entry.summary.is_empty() || !entry.reverses.is_empty();
            entry.kind == RunKind::Undo && did_something && !undone.contains(&*entry.id)
        };
        let Some(id) = self.entries.iter().rfind(stands).map(|entry| entry.id.clone()) else {
            return Ok(Reversal::default());
        };
        let changes = self.contents.store.changes(&id)?;
        self.reverse(RunKind::Redo, vec![id], &changes, &[], options)
    }

    fn select(&self, choice: &Choice, paths: &[PathBuf]) -> io::Result<Vec<&Entry>> {
        let changing = self.entries.iter().filter(|entry| !entry.summary.is_empty());
        Ok(match choice {
            Choice::One(id) => changing.filter(|entry| entry.id == *id).collect(),
            Choice::Since(time) => (self.entries.iter().filter(|entry| entry.has_record()))
                .skip_while(|entry| entry.ended < Some(*time) || entry.is_reversal())
                .collect(),
            Choice::Latest => {
                let undone = self.undone();
                for entry in
                    changing.rev().filter(|it| !it.is_reversal() && !undone.contains(&*it.id))
                {
                    let changes = self.contents.store.changes(&entry.id)?;
                    if changes.iter().any(|it| !it.is_passing && is_among(paths, &it.path)) {
                        return Ok(vec![entry]);
                    }
                }
                Vec::new()
            }
        })
    }

    /// One change for each path, from its first state to its last. It is in doubt if someone else
    /// changed the path between two of the runs.
    fn combine(&self, entries: &[&Entry]) -> io::Result<Vec<Change>> {
        let mut all = Vec::new();
        for entry in entries {
            all.extend(self.contents.store.changes(&entry.id)?.into_iter().map(|it| (it, *entry)));
        }
        all.sort_by_key(|(change, _)| change.seen_at);
        let mut combined: BTreeMap<OsString, (Change, Option<Time>)> = BTreeMap::new();
        for (next, entry) in all {
            let Some((change, ended)) = combined.get_mut(&next.path) else {
                // An undo among them counts only for the paths of the runs among them.
                if !entry.is_reversal() || entries.len() == 1 {
                    combined.insert(next.path.clone(), (next, entry.ended));
                }
                continue;
            };
            let follows_on = Some(next.seen_at) <= *ended
                || (change.after.is_folder() && next.before.is_folder())
                || self.contents.are_alike(&next.path, &change.after, &next.before);
            change.is_passing &= next.is_passing;
            change.is_in_doubt |= next.is_in_doubt || !follows_on;
            if entry.ended >= *ended {
                (change.after, *ended) = (next.after, entry.ended);
            }
        }
        // A run that overlaps another can meet its passing files, where there was no folder at first.
        let firsts = combined.values().filter(|(change, _)| !change.before.is_folder());
        let no_folders: HashMap<OsString, Time> =
            firsts.map(|(change, _)| (change.path.clone(), change.seen_at)).collect();
        let settled = combined.into_values().map(|(mut change, ended)| {
            let seen = |above| no_folders.get(above).is_some_and(|time| *time < change.seen_at);
            if entries.len() > 1 && folders_above(&change.path).any(seen) {
                change.before = State::Absent;
            }
            if change.is_passing && !change.is_in_doubt && change.before != State::Absent {
                // Each run left the path as it found it, but one found it amid another's work.
                let differs = !self.contents.are_alike(&change.path, &change.before, &change.after);
                // A run gives no notice below a folder that it has made or moved.
                let outlasts = |it: &&Entry| Some(it.started) <= ended && it.ended > ended;
                change.is_in_doubt = !differs && entries.iter().any(outlasts);
                change.is_passing = !differs && !change.is_in_doubt;
            }
            change
        });
        Ok(settled.filter(|change| !change.is_passing).collect())
    }

    fn reverse(
        mut self,
        kind: RunKind,
        runs: Vec<String>,
        changes: &[Change],
        paths: &[PathBuf],
        options: UndoOptions,
    ) -> io::Result<Reversal> {
        let mut reversal = Reversal { runs: runs.clone(), ..Reversal::default() };
        if runs.is_empty() {
            return Ok(reversal);
        }
        let mut recorder = Recorder::of(kind, self.contents.store.clone(), runs.clone());
        let chosen = |path: &OsStr| is_among(paths, path);
        if !options.dry_run {
            self.open_locked_folders(
                changes.iter().filter(|it| chosen(&it.path)),
                &mut recorder,
                &mut reversal,
            )?;
        }
        let mut steps =
            reversal::plan(&self.contents, changes, chosen, options.force, &mut reversal);
        if !options.dry_run {
            self.keep_current(&mut steps, &mut reversal);
            let states = steps.iter().map(|(path, step)| (path.clone(), step.current.clone()));
            recorder.note_all(states.collect(), self.contents.added)?;
            for (path, error) in restore::apply(&self.contents, &steps, &recorder.entry.id) {
                steps.remove(&path);
                reversal.failed.push((path.into(), error.to_string()));
            }
            if reversal.is_complete() && changes.iter().all(|change| chosen(&change.path)) {
                recorder.entry.reverses = runs;
            }
            recorder.finish(Outcome::default()).problem.map_or(Ok(()), Err)?;
        }
        for (path, step) in steps {
            let is_gone = step.wanted == State::Absent;
            if is_gone { &mut reversal.removed } else { &mut reversal.restored }.push(path.into());
        }
        reversal.restored.sort();
        reversal.conflicts.sort();
        reversal.not_kept.sort();
        reversal.failed.sort();
        Ok(reversal)
    }

    /// Gives back the permissions of folders that the run closed to their owner, to see into them.
    fn open_locked_folders<'a>(
        &self,
        changes: impl Iterator<Item = &'a Change>,
        recorder: &mut Recorder,
        reversal: &mut Reversal,
    ) -> io::Result<()> {
        let is_open = |rights: Rights| rights.mode & 0o500 == 0o500;
        for Change { path, before, after, .. } in changes.filter(|it| it.before.is_folder()) {
            if let Some(rights) = before.rights().filter(|rights| is_open(*rights))
                && (*after == State::Unseen || after.rights().is_some_and(|it| !is_open(it)))
                && let Ok(current) = self.contents.workspace.observe(path)
                && current.is_folder()
                && current.rights().is_some_and(|rights| !is_open(rights))
                && (*after == State::Unseen || current.mode() == after.mode())
            {
                recorder.note_all(vec![(path.clone(), current)], 0)?;
                restore::set_rights(&self.contents, path, rights)?;
                reversal.restored.push(path.into());
            }
        }
        Ok(())
    }

    /// Keeps every file that is about to go, whatever its size. One that cannot be kept stays.
    fn keep_current(&mut self, steps: &mut Steps, reversal: &mut Reversal) {
        steps.retain(|path, step| {
            let is_staying = step.is_carried_off || step.is_in_place(&self.contents);
            let (State::File { rights, stamp, .. }, false) = (&mut step.current, is_staying) else {
                return true;
            };
            let contents = &mut self.contents;
            let kept = if rights.mode & 0o400 == 0 {
                restore::set_rights(contents, path, Rights { mode: rights.mode | 0o400, ..*rights })
                    .and_then(|()| {
                        contents.keep(path, stamp).and(restore::set_rights(contents, path, *rights))
                    })
            } else {
                contents.keep(path, stamp)
            };
            let why = |error| (path.into(), format!("cannot keep what is there now: {error}"));
            kept.map_err(|error| reversal.failed.push(why(error))).is_ok()
        });
    }
}

fn is_among(paths: &[PathBuf], path: &OsStr) -> bool {
    paths.is_empty() || paths.iter().any(|chosen| Path::new(path).starts_with(chosen))
}
