//! The record of every entry that Hedgerow has written, made before the entry is.
//!
//! Each record is a file of its own, named by a digest of what it says. So a run reads only
//! its own records, damage is noticed, and it never spreads beyond one record.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::{digest, shown};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file_system::{FileSystem, Identity, Locking, folded, if_present};
use crate::security::Ace;

pub(crate) const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) version: u32,
    #[serde(with = "hedgerow_policy::text::os")]
    pub(crate) path: PathBuf,
    pub(crate) identity: Identity,
    pub(crate) entries: Vec<Ace>,
    pub(crate) is_leased: bool,
    /// Whether the whole tree has inherited them. The top alone cannot tell.
    pub(crate) is_complete: bool,
    /// The first object in the tree that could not be given them.
    pub(crate) missed: Option<String>,
    /// Whether the walk keeps a root's rights off hard links. A root without it is walked again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) guards_hard_links: bool,
}

impl Record {
    fn name(&self) -> String {
        let entries: String = self.entries.iter().map(Ace::to_string).collect();
        let said = format!("{}{entries}", folded(&self.path).display());
        digest(said.as_bytes())[..32].to_owned()
    }
}

/// What a file of the journal turned out to hold.
pub(crate) enum Stored<T> {
    Missing,
    Damaged,
    Sound(T),
}

pub(crate) struct Journal<'a, F> {
    pub(crate) fs: &'a F,
    folder: PathBuf,
    /// The lock by which another process asks this one to stop.
    stop: Option<&'static str>,
}

impl<'a, F: FileSystem> Journal<'a, F> {
    /// The journal in Hedgerow's `state` folder.
    pub(crate) fn new(fs: &'a F, state: &Path) -> Self {
        Self { fs, folder: journal_folder(state), stop: None }
    }

    /// The same journal, for work that ends early while someone holds the lock `stop`.
    pub(crate) fn stoppable_by(&self, stop: &'static str) -> Self {
        Self { fs: self.fs, folder: self.folder.clone(), stop: Some(stop) }
    }

    /// Gives [`io::ErrorKind::Interrupted`] if this work is asked to stop.
    pub(crate) fn heed_stop(&self) -> io::Result<()> {
        let Some(stop) = self.stop else { return Ok(()) };
        self.lock_if_free(stop)?.map(drop).ok_or(io::ErrorKind::Interrupted.into())
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn lock_path(&self, name: &str) -> PathBuf {
        self.path("locks").join(name)
    }

    pub(crate) fn lock(&self, name: &str, locking: Locking) -> io::Result<F::Lock> {
        self.fs.lock(&self.lock_path(name), locking)
    }

    /// The lock `name`, unless someone holds it.
    pub(crate) fn lock_if_free(&self, name: &str) -> io::Result<Option<F::Lock>> {
        match self.lock(name, Locking::IfFree) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            other => other.map(Some),
        }
    }

    /// The lock `name`. `announce` is called first if it has to be waited for.
    pub(crate) fn lock_aloud(&self, name: &str, announce: impl FnOnce()) -> io::Result<F::Lock> {
        self.lock_if_free(name)?.map(Ok).unwrap_or_else(|| {
            announce();
            self.lock(name, Locking::Exclusive)
        })
    }

    /// Runs that need a lease share this lock, and whoever ends the lease takes it whole.
    pub(crate) fn lease_lock(record: &Record) -> String {
        format!("lease-{}", record.name())
    }

    /// Held while a list is read, changed and written back.
    pub(crate) fn lock_for_editing(&self) -> io::Result<F::Lock> {
        self.lock("edit", Locking::Exclusive)
    }

    /// A file that cannot be read counts as damaged.
    pub(crate) fn load<T: DeserializeOwned>(&self, file: &Path) -> Stored<T> {
        self.try_load(file).unwrap_or(Stored::Damaged)
    }

    pub(crate) fn try_load<T: DeserializeOwned>(&self, file: &Path) -> io::Result<Stored<T>> {
        let Some(bytes) = if_present(self.fs.read(file))? else { return Ok(Stored::Missing) };
        Ok(serde_json::from_slice(&bytes).map_or(Stored::Damaged, Stored::Sound))
    }

    pub(crate) fn store(&self, file: &Path, value: &impl Serialize) -> io::Result<()> {
        self.fs.write(file, &serde_json::to_vec_pretty(value)?)
    }

    /// The JSON files in the journal's folder `name`.
    pub(crate) fn files(&self, name: &str) -> io::Result<Vec<PathBuf>> {
        let folder = self.path(name);
        let names = if_present(self.fs.list(&folder))?.unwrap_or_default();
        let files = names.iter().map(|name| folder.join(name));
        Ok(files.filter(|file| file.extension().is_some_and(|end| end == "json")).collect())
    }

    pub(crate) fn record_files(&self, are_leased: bool) -> io::Result<Vec<PathBuf>> {
        self.files(shelf(are_leased))
    }

    pub(crate) fn file_of(&self, record: &Record) -> PathBuf {
        self.path(shelf(record.is_leased)).join(record.name()).with_extension("json")
    }

    pub(crate) fn enter(&self, record: &Record) -> io::Result<()> {
        self.store(&self.file_of(record), record)
    }

    /// One that cannot be read counts as damaged.
    pub(crate) fn record(&self, file: &Path) -> Stored<Record> {
        self.try_record(file).unwrap_or(Stored::Damaged)
    }

    pub(crate) fn try_record(&self, file: &Path) -> io::Result<Stored<Record>> {
        let unreadable = |error| io::Error::other(format!("cannot read {}: {error}", shown(file)));
        Ok(match self.try_load::<Record>(file).map_err(unreadable)? {
            Stored::Sound(record) if record.version != VERSION || self.file_of(&record) != file => {
                Stored::Damaged
            }
            stored => stored,
        })
    }
}

pub(crate) fn journal_folder(state: &Path) -> PathBuf {
    state.join("journal")
}

fn shelf(is_leased: bool) -> &'static str {
    if is_leased { "leases" } else { "grants" }
}
