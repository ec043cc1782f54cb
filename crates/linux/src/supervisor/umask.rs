//! Taking on a caller's umask.

use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use rustix::fs::Mode;

use crate::sys::threads;

/// Guards the umask and the current folder of the threads that share them.
#[derive(Clone, Default)]
pub(super) struct Umask(Arc<RwLock<Option<Mode>>>);

/// Keeps other threads from using the umask and the current folder.
pub(super) type UmaskGuard<'a> = RwLockWriteGuard<'a, Option<Mode>>;

impl Umask {
    /// This thread's own if it can have one, and otherwise the process's, which is `self`.
    pub(super) fn for_this_thread(&self) -> Self {
        threads::detach_file_settings().map_or_else(|_| self.clone(), |()| Self::default())
    }

    /// Does `create` under `wanted`, alongside other threads that want the same.
    pub(super) fn with<T>(&self, wanted: Mode, create: impl FnOnce() -> T) -> T {
        let current = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if *current == Some(wanted) {
            return create();
        }
        drop(current);
        let _changed = RwLockWriteGuard::downgrade(self.hold(wanted));
        create()
    }

    pub(super) fn hold(&self, wanted: Mode) -> UmaskGuard<'_> {
        let mut current = self.0.write().unwrap_or_else(PoisonError::into_inner);
        rustix::process::umask(*current.insert(wanted));
        current
    }
}
