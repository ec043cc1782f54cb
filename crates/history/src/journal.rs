//! The record of a run that is under way. Each part is on disk before the change that it is for.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::log::{self, Entry, RunKind};
use crate::state::{State, Time, time_of};
use crate::store::Store;
use crate::walk::Scope;

/// How often a run shows that it is alive. What changes after a killed run's last sign is in doubt.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(200);

/// What was at a path before its first change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) path: OsString,
    pub(crate) before: State,
    pub(crate) seen_at: Time,
    /// Whether all below the path that has no note was absent.
    pub(crate) is_whole: bool,
}

pub(crate) struct Journal {
    file: File,
    /// Locked while the run lives.
    alive: File,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Journal {
    /// Also enters the run in the log. The store must be held.
    pub(crate) fn begin(store: &Store, entry: &Entry, scope: &Scope) -> io::Result<Self> {
        store.append_to(&alive_name(&entry.id))?;
        // Windows sets no time through a handle that can only append.
        let alive = File::options().write(true).open(store.path(&alive_name(&entry.id)))?;
        alive.lock()?;
        let file = store.append_to(&format!("open/{}", entry.id))?;
        let mut journal = Self { file, alive, heart: None };
        if entry.kind != RunKind::Edit {
            let (alive, (stop, stopped)) = (journal.alive.try_clone()?, mpsc::channel());
            let beat = move || {
                while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    let _ = alive.set_modified(SystemTime::now());
                }
            };
            journal.heart = Some((stop, std::thread::Builder::new().spawn(beat)?));
        }
        journal.file.write_all(&postcard::to_stdvec(scope).map_err(io::Error::other)?)?;
        log::append(store, entry).map(|_| journal)
    }

    pub(crate) fn add(&mut self, notes: &[Note]) -> io::Result<()> {
        let bytes =
            notes.iter().try_fold(Vec::new(), |bytes, note| postcard::to_extend(note, bytes));
        self.file.write_all(&bytes.map_err(io::Error::other)?)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.heart.take() {
            drop(stop);
            let _ = thread.join();
        }
        // A process that was forked meanwhile would keep the lock.
        let _ = self.alive.unlock();
    }
}

fn alive_name(id: &str) -> String {
    format!("open/{id}.alive")
}

pub(crate) fn snapshot_name(id: &str) -> String {
    format!("open/{id}.snapshot")
}

pub(crate) fn open_ids(store: &Store) -> io::Result<Vec<String>> {
    Ok(store.names_in("open")?.into_iter().filter(|name| !name.contains('.')).collect())
}

/// As much of the journal as is whole.
pub(crate) fn read(store: &Store, id: &str) -> io::Result<(Scope, Vec<Note>)> {
    let bytes = store.read(&format!("open/{id}"))?.unwrap_or_default();
    let (scope, mut rest) = postcard::take_from_bytes(&bytes).unwrap_or_default();
    let mut notes = Vec::new();
    while let Ok((note, more)) = postcard::take_from_bytes(rest) {
        notes.push(note);
        rest = more;
    }
    Ok((scope, notes))
}

/// The last sign of life of a run that has gone, or `None` while it lives.
pub(crate) fn abandoned_at(store: &Store, id: &str) -> Option<Time> {
    let written = |name: &str| fs::metadata(store.path(name)).and_then(|it| it.modified()).ok();
    let lock = File::open(store.path(&alive_name(id))).map(|alive| alive.try_lock_shared());
    if matches!(lock, Ok(Err(TryLockError::WouldBlock))) {
        return None;
    }
    Some(time_of(written(&format!("open/{id}"))?.max(written(&alive_name(id))?)))
}

pub(crate) fn remove(store: &Store, id: &str) {
    for name in [format!("open/{id}"), snapshot_name(id), alive_name(id)] {
        // What stays is removed by tidying.
        let _ = fs::remove_file(store.path(&name));
    }
}
