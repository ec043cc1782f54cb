//! What runs have changed, and taking that back.
//!
//! ```
//! use hedgerow::history::{Selection, UndoOptions};
//! use hedgerow::{Command, Policy};
//!
//! # #[cfg(target_os = "linux")] {
//! # let folder = tempfile::tempdir()?;
//! # let workspace = folder.path();
//! std::fs::write(workspace.join("notes"), "a day's work")?;
//! let policy = Policy::builder(workspace).build()?;
//! Command::new(&policy, "rm").arg("notes").status()?;
//!
//! policy.history().undo(&Selection::Latest, &[], UndoOptions::default())?;
//! assert_eq!(std::fs::read_to_string(workspace.join("notes"))?, "a day's work");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hedgerow_history::{Choice, Entry, Recorder, Session, Store};
pub use hedgerow_history::{
    Difference, Effect, LARGEST_FILE, Reversal, RunKind, Side, Summary, UndoOptions,
};
use hedgerow_policy::history::key;
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{Denial, Error, ErrorKind, Folders, Result, real_path, real_workspace};

use crate::{Policy, recording};

/// One workspace's history. Each method reads it afresh, and none works from inside a run.
///
/// Where a method takes `paths`, it keeps to what lies at or below them, unless there are none.
/// They are relative to the workspace, or absolute.
#[derive(Clone, Debug)]
pub struct History {
    store: Store,
}

/// Which runs are meant. An id may be cut short, as long as it fits only one run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// The latest that changed something and has not been undone.
    Latest,
    /// The one with this id.
    Run(String),
    /// The one with this id, and all that ended later.
    SinceRun(String),
    /// All that ended at this time or later.
    Since(SystemTime),
}

/// One entry of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// What a [`Report`](crate::Report) gives as `run_id`.
    pub id: String,
    /// Who made the changes.
    pub kind: RunKind,
    /// The command's words, the path that was edited, or the ids of what was taken back.
    pub words: Vec<String>,
    /// When it began.
    pub started: SystemTime,
    /// When it ended, unless it is still running.
    pub ended: Option<SystemTime>,
    /// Whether Hedgerow itself was killed, so that how the command ended is not known.
    pub was_interrupted: bool,
    /// The command's exit code, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// Whether the time limit ended the command.
    pub timed_out: bool,
    /// What it changed.
    pub changes: Summary,
    /// Whether all of that stands taken back.
    pub is_undone: bool,
    /// What was refused, the weightiest first.
    pub denials: Vec<Denial>,
    /// How many more refusals there were.
    pub denials_omitted: u64,
}

/// What some runs changed, in the order of the paths. Each file is read when its turn comes.
pub struct Diff {
    runs: Vec<String>,
    differences: Box<dyn Iterator<Item = Difference> + Send>,
}

impl Diff {
    /// The ids of those runs, oldest first.
    pub fn runs(&self) -> &[String] {
        &self.runs
    }
}

impl Iterator for Diff {
    type Item = Difference;

    fn next(&mut self) -> Option<Difference> {
        self.differences.next()
    }
}

impl fmt::Debug for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diff").field("runs", &self.runs).finish_non_exhaustive()
    }
}

impl Policy {
    /// The history of this policy's workspace.
    pub fn history(&self) -> History {
        History { store: Store::of(&self.resolved.folders, self.workspace()) }
    }

    /// Keeps the file at `path`, which a tool of your own is about to write outside the sandbox,
    /// so that its edit can be undone as a run can. Does nothing for a path that is not recorded.
    pub fn record_edit(&self, path: impl AsRef<Path>) -> Result<()> {
        let policy = &*self.resolved;
        let Ok(Some(store)) = recording::store_for(policy) else { return Ok(()) };
        let path = real_path(&policy.workspace.join(path));
        let (scope, path) = (recording::scope(policy), key(&policy.workspace, &path));
        Recorder::before_edit(store.clone(), scope, policy.history, path.as_ref())
            .map_err(|error| recording::failure(&store, &error))
    }
}

impl History {
    /// The history of `folder` or, if nothing has run there, of the nearest folder above it in the
    /// same checkout that has one. It reads no settings, so it works whatever became of them.
    pub fn around(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, folders) = (real_workspace(folder.as_ref())?, Folders::of_this_process()?);
        for above in folder.ancestors() {
            let store = Store::of(&folders, above);
            if store.folder().exists() {
                return Ok(Self { store });
            }
            if above.join(".git").exists() {
                break;
            }
        }
        Ok(Self { store: Store::of(&folders, &folder) })
    }

    /// The workspace's real path.
    pub fn workspace(&self) -> &Path {
        self.store.workspace()
    }

    /// Every run that is remembered, newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let Some(session) = self.open()? else { return Ok(Vec::new()) };
        let undone = session.undone();
        // An agent's tool need not go on to write what it was allowed to.
        let is_shown = |entry: &&Entry| entry.kind != RunKind::Edit || !entry.summary.is_empty();
        let entries = session.entries().iter().rev().filter(is_shown);
        Ok(entries.map(|entry| Run::of(entry.clone(), undone.contains(&*entry.id))).collect())
    }

    /// What the selected runs changed.
    pub fn diff(&self, selection: &Selection, paths: &[PathBuf]) -> Result<Diff> {
        let Some((session, choice)) = self.choose(selection)? else {
            return Ok(Diff { runs: Vec::new(), differences: Box::new(std::iter::empty()) });
        };
        let found = session.differences(&choice, &self.keys(paths));
        let (runs, differences) = found.map_err(|error| self.failure(error))?;
        Ok(Diff { runs, differences: Box::new(differences) })
    }

    /// Takes back what the selected runs changed. A path that has changed since is left alone, and
    /// all that the undo replaces is kept for [`redo`](Self::redo).
    pub fn undo(
        &self,
        selection: &Selection,
        paths: &[PathBuf],
        options: UndoOptions,
    ) -> Result<Reversal> {
        let Some((session, choice)) = self.choose(selection)? else {
            return Ok(Reversal::default());
        };
        session.undo(&choice, &self.keys(paths), options).map_err(|error| self.failure(error))
    }

    /// Takes back the latest undo that still stands.
    pub fn redo(&self, options: UndoOptions) -> Result<Reversal> {
        let Some(session) = self.open()? else { return Ok(Reversal::default()) };
        session.redo(options).map_err(|error| self.failure(error))
    }

    /// `None` if nothing has been recorded.
    fn open(&self) -> Result<Option<Session>> {
        if std::env::var_os("HEDGEROW").is_some() {
            return Err(Error::refused(
                "the history is out of reach inside a run",
                "ask the user to run this in a terminal of their own",
            ));
        }
        let exists = self.store.folder().try_exists();
        let opened = exists.and_then(|it| it.then(|| Session::open(&self.store)).transpose());
        opened.map_err(|error| self.failure(error))
    }

    fn choose(&self, selection: &Selection) -> Result<Option<(Session, Choice)>> {
        let session = self.open()?;
        let entries = session.as_ref().map_or(&[][..], Session::entries);
        let choice = match selection {
            Selection::Latest => Choice::Latest,
            Selection::Run(id) => Choice::One(find(entries, id)?.0.to_owned()),
            Selection::SinceRun(id) => Choice::Since(find(entries, id)?.1),
            Selection::Since(time) => {
                let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
                Choice::Since(since.as_nanos().try_into().unwrap_or(i64::MAX))
            }
        };
        Ok(session.map(|session| (session, choice)))
    }

    fn keys(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let workspace = self.workspace();
        let key_of = |path: &PathBuf| {
            let path = workspace.join(path);
            // The last name may be a link that a run made or removed.
            let real = match path.parent().zip(path.file_name()) {
                Some((folder, name)) => real_path(folder).join(name),
                None => real_path(&path),
            };
            key(workspace, &real).into()
        };
        paths.iter().map(key_of).collect()
    }

    fn failure(&self, error: io::Error) -> Error {
        let (workspace, folder) = (shown(self.workspace()), shown(self.store.folder()));
        Error::system(format_args!("use the history of {workspace}"), error).with_remedy(format!(
            "check that you can enter the workspace and write to {folder}, and that its disk has room"
        ))
    }
}

/// The whole id of the run that `id` means, and when that ended.
fn find<'a>(entries: &'a [Entry], id: &str) -> Result<(&'a str, i64)> {
    let mut fitting = entries.iter().filter(|entry| !id.is_empty() && entry.id.starts_with(id));
    let (cause, remedy) = match (fitting.next(), fitting.next()) {
        (Some(Entry { id, ended: Some(ended), .. }), None) => return Ok((id, *ended)),
        (Some(_), None) => (format!("run {id} has not ended"), "end it, or wait for it"),
        (Some(_), Some(_)) => (format!("several runs' ids start with {id}"), "give more of it"),
        (None, _) => (format!("this workspace has no run {id}"), "`hedgerow log` lists its runs"),
    };
    Err(Error::new(ErrorKind::Settings, printable(&cause), remedy))
}

impl Run {
    fn of(entry: Entry, is_undone: bool) -> Self {
        let time = |nanos: i64| UNIX_EPOCH + Duration::from_nanos(nanos.max(0).cast_unsigned());
        let Entry { id, kind, words, started, ended, summary, outcome, .. } = entry;
        let was_interrupted = ended.is_some() && outcome.is_none() && kind != RunKind::Edit;
        let outcome = outcome.unwrap_or_default();
        Self {
            id,
            kind,
            words,
            started: time(started),
            ended: ended.map(time),
            was_interrupted,
            exit_code: outcome.exit_code,
            signal: outcome.signal,
            timed_out: outcome.timed_out,
            changes: summary,
            is_undone,
            denials: outcome.denials,
            denials_omitted: outcome.denials_omitted,
        }
    }
}
