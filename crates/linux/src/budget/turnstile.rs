//! The supervisor's part: it sees each new process, and disk space that is taken without writing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use hedgerow_backend::budget::Breach;
use hedgerow_policy::Resource;
use rustix::io::{Errno, Result};

use super::gauge::headcount;
use crate::tree::Processes;

pub(crate) struct Turnstile {
    processes: Processes,
    most: Option<u64>,
    /// No fewer than there are, since those that end are noticed only by counting again.
    admitted: Mutex<u64>,
    breach: OnceLock<Breach>,
    reserved_bytes: AtomicU64,
}

impl Turnstile {
    pub(super) fn new(processes: Processes, most: Option<u64>) -> Self {
        let (breach, reserved_bytes) = Default::default();
        Self { processes, most, admitted: 1.into(), breach, reserved_bytes }
    }

    /// Lets one more process or thread start, or else ends the run.
    pub(crate) fn admit(&self) -> Result<()> {
        let Some(most) = self.most else { return Ok(()) };
        let mut admitted = self.admitted.lock().unwrap_or_else(PoisonError::into_inner);
        if *admitted >= most && self.breach.get().is_none() {
            *admitted = headcount(self.processes);
        }
        if *admitted < most {
            *admitted += 1;
            return Ok(());
        }
        self.breach.get_or_init(|| Breach::Limit(Resource::Processes, most));
        self.processes.signal(libc::SIGKILL);
        Err(Errno::AGAIN)
    }

    pub(crate) fn note_reservation(&self, bytes: u64) {
        // No disk is larger, and the sum must not wrap.
        let add = |sum: u64| Some(sum.saturating_add(bytes.min(1 << 50)));
        let _ = self.reserved_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    }

    pub(super) fn reserved_bytes(&self) -> u64 {
        self.reserved_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn breach(&self) -> Option<Breach> {
        self.breach.get().copied()
    }
}
