//! Keeping what a workspace's commands make in one of the host's temp folders.
//!
//! The last of its runs to end moves the entries into the [store](TempStore), and the next run
//! moves them back.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::OnceLock;

use hedgerow_policy::{TempStore, mark_for};
use rustix::fs::{self, CWD, FlockOperation, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::handles::Facts;
use crate::plan::Limits;

/// Each run that uses the store holds a shared lock on this file in it.
const IN_USE: &str = "in-use";
/// Locked from before an entry is made until it has its mark.
const MARKING: &str = "marking";
/// So many entries come back, since each slows the next launch. Older ones go to `older`.
const MOST_RESTORED: usize = 200;

/// One store, as one run uses it.
pub(crate) struct TempEntries {
    pub(super) store: TempStore,
    in_use: OnceLock<OwnedFd>,
}

impl TempEntries {
    /// Brings back what earlier runs made. With nothing stored, that is one failed call a folder.
    pub(crate) fn restore(limits: &Limits) -> Vec<Self> {
        let of = |store: &TempStore| {
            let entries = Self { store: store.clone(), in_use: OnceLock::new() };
            entries.join(false);
            entries
        };
        limits.temp_stores.iter().map(of).collect()
    }

    pub(super) fn owns(&self, name: &OsStr) -> bool {
        // Another thread or run may have made it just now.
        self.join(false)
            && (self.store.is_marked(name)
                || self.hold_marks().is_ok_and(|_held| self.store.is_marked(name)))
    }

    /// Keeps other threads and runs from making entries and judging new ones, until it is dropped.
    pub(super) fn hold_marks(&self) -> Result<OwnedFd> {
        if !self.join(true) {
            return Err(Errno::ACCESS);
        }
        self.lock(MARKING, FlockOperation::LockExclusive)
    }

    /// Marks the file at `entry` as the one that the temp folder has, or will have, under `name`.
    pub(super) fn mark(&self, name: &OsStr, entry: &Path) -> Result<()> {
        let (text, mark) = (mark_for(entry).ok_or(Errno::NOENT)?, self.store.marks().join(name));
        // Usually there is none.
        let _ = fs::unlink(&mark);
        fs::symlink(text, mark)
    }

    /// Drops the mark for `name` if its entry has gone. One that stays does no harm.
    pub(super) fn forget(&self, name: &OsStr) {
        if self.in_use.get().is_some()
            && let Ok(_held) = self.hold_marks()
            && !self.store.is_marked(name)
        {
            let _ = fs::unlink(self.store.marks().join(name));
        }
    }

    /// Takes the entries out of the host's way, unless another run still uses them. One that
    /// resists stays where it is, and keeps its mark.
    pub(crate) fn put_away(&self) {
        let is_last = |lock| fs::flock(lock, FlockOperation::NonBlockingLockExclusive).is_ok();
        if !self.in_use.get().is_some_and(is_last) {
            return;
        }
        let (store, marks) = (&self.store, self.store.marks());
        let mut names = Vec::from_iter(names_in(&marks));
        names.sort_by_cached_key(|name| marks.join(name).read_link().ok());
        for (position, name) in names.iter().rev().enumerate() {
            let shelf =
                if position < MOST_RESTORED { store.entries() } else { store.path.join("older") };
            if !store.is_marked(name) || shelve(&store.folder.join(name), &shelf, name).is_ok() {
                let _ = fs::unlink(marks.join(name));
            }
        }
        // Each folder goes only if it is empty.
        if fs::rmdir(marks).and(fs::rmdir(store.entries())).is_ok() {
            [MARKING, IN_USE].iter().for_each(|name| _ = fs::unlink(store.path.join(name)));
            let _ = fs::rmdir(&store.path);
        }
    }

    /// Whether this run holds the store, which an overlapping run may have made meanwhile.
    fn join(&self, creates: bool) -> bool {
        if self.in_use.get().is_some() {
            return true;
        }
        let mut attempts = std::iter::repeat_with(|| self.open_store(creates)).take(8);
        let is_settled = |opened: &Result<_>| !creates || !matches!(opened, Err(Errno::NOENT));
        let Some(Ok(lock)) = attempts.find(is_settled) else { return false };
        self.in_use.get_or_init(|| {
            self.bring_back();
            lock
        });
        true
    }

    /// Fails with `ENOENT` too if a run that was ending has just removed it.
    fn open_store(&self, creates: bool) -> Result<OwnedFd> {
        let path = &self.store.path;
        if creates {
            make_private(path)?;
        }
        let facts = Facts::at(CWD, path)?;
        if !facts.kind.is_dir() || facts.owner != rustix::process::geteuid().as_raw() {
            return Err(Errno::ACCESS);
        }
        // An agent's file tool may have made it.
        if facts.mode != Mode::RWXU {
            fs::chmod(path, Mode::RWXU)?;
        }
        let lock = self.lock(IN_USE, FlockOperation::LockShared)?;
        if Facts::of(&lock)?.links == 0 {
            return Err(Errno::NOENT);
        }
        make_private(&self.store.entries()).and(make_private(&self.store.marks()))?;
        Ok(lock)
    }

    /// Nobody may read the file and no command may write to it, so none can take the lock.
    fn lock(&self, name: &str, operation: FlockOperation) -> Result<OwnedFd> {
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = fs::open(self.store.path.join(name), flags, Mode::WUSR)?;
        fs::fchmod(&file, Mode::WUSR)?;
        rustix::io::retry_on_intr(|| fs::flock(&file, operation))?;
        Ok(file)
    }

    /// An entry whose name is taken stays in the store.
    fn bring_back(&self) {
        let Ok(_held) = self.lock(MARKING, FlockOperation::LockExclusive) else { return };
        let stored = self.store.entries();
        for name in names_in(&stored) {
            let (from, to) = (stored.join(&name), self.store.folder.join(&name));
            if Facts::at(CWD, &to).is_err() && self.mark(&name, &from).is_ok() {
                let _ = move_entry(&from, &to);
            }
        }
    }
}

fn shelve(entry: &Path, shelf: &Path, name: &OsStr) -> Result<()> {
    make_private(shelf)?;
    let place = shelf.join(name);
    // An older one is there if the host had the name when this run began.
    let _ = std::fs::remove_file(&place).or_else(|_| std::fs::remove_dir_all(&place));
    move_entry(entry, &place)
}

/// Moving a folder takes the right to write to it, which a command may have removed.
fn move_entry(from: &Path, to: &Path) -> Result<()> {
    let rename = || fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE);
    match (rename(), Facts::at(CWD, from)) {
        (Err(Errno::ACCESS), Ok(facts)) if facts.kind.is_dir() => {
            fs::chmod(from, facts.mode | Mode::WUSR)?;
            rename().and_then(|()| fs::chmod(to, facts.mode))
        }
        (renamed, _) => renamed,
    }
}

/// This thread may have taken on the command's umask.
fn make_private(folder: &Path) -> Result<()> {
    match fs::mkdir(folder, Mode::RWXU) {
        Err(Errno::EXIST) => Ok(()),
        made => made.and_then(|()| fs::chmod(folder, Mode::RWXU)),
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name())
}
