//! What is known of files that have several names, some of which may lie outside the roots.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rustc_hash::FxHashSet;

use super::handles::FileKey;
use super::turns::Turns;

#[derive(Default)]
pub(super) struct Links {
    /// Counts the moves of folders and of shared files.
    tree: RwLock<u64>,
    /// Counts all renames and new links.
    pub(super) new_names: AtomicU64,
    /// Shared files that a command has moved or removed a name of. Their count of links no longer
    /// tells, since the one that is left may be the one outside.
    suspects: Mutex<FxHashSet<FileKey>>,
    /// Each shared file that has been copied, with the copies that took its place.
    copies: Mutex<HashMap<FileKey, Vec<FileKey>>>,
    pub(super) copying: Turns<FileKey>,
}

impl Links {
    /// Keeps folders and shared files where they are, while ordinary files move.
    pub(super) fn steady_tree(&self) -> RwLockReadGuard<'_, u64> {
        self.tree.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps every other thread from moving anything. Whoever moves something adds to the count.
    pub(super) fn hold_tree(&self) -> RwLockWriteGuard<'_, u64> {
        self.tree.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn suspects(&self) -> MutexGuard<'_, FxHashSet<FileKey>> {
        self.suspects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn copies(&self) -> MutexGuard<'_, HashMap<FileKey, Vec<FileKey>>> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
