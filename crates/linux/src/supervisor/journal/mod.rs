//! Giving the caller notice of each path's first change, so that it can keep what was there.
//!
//! The caller keeps it, since neither the command nor its supervisor may reach the history.

mod sieve;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hedgerow_policy::history::Notice;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Result, retry_on_intr};

use self::sieve::Sieve;
pub(super) use self::sieve::Step;
use crate::protocol::{Caller, Event, Recorded};
use crate::sys::signals;

/// Nothing is lost with a new path, so those are told in batches and nobody waits for them.
const LONGEST_UNTOLD: Duration = Duration::from_millis(10);

pub(crate) struct Journal {
    caller: Caller,
    /// The caller counts it up once it has kept something. If the caller dies, it never closes, so
    /// no change goes through unkept while the run is being ended.
    receipts: OwnedFd,
    /// Held until the receipt is in, or another thread could change the path first.
    turn: Mutex<()>,
    state: Mutex<State>,
}

struct State {
    sieve: Sieve,
    untold: Vec<Notice>,
    due: Option<Instant>,
}

impl Journal {
    pub(crate) fn new(recorded: Recorded, caller: Caller) -> Result<Self> {
        let sieve = Sieve::new(recorded);
        let state = State { sieve, untold: Vec::new(), due: None };
        let receipts = eventfd(0, EventfdFlags::CLOEXEC)?;
        Ok(Self { caller, receipts, turn: Mutex::default(), state: Mutex::new(state) })
    }

    /// The caller gets it at launch. Later, the user's programs may have so many descriptors on
    /// their way that the kernel passes no more.
    pub(crate) fn receipts(&self) -> BorrowedFd<'_> {
        self.receipts.as_fd()
    }

    /// Returns once `path` may be changed.
    pub(super) fn before(&self, step: Step, path: &Path) {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = self.state();
        let is_first = !state.sieve.has_told();
        let Some(notice) = state.sieve.sift(step, path) else { return };
        // The first notice opens the run's record, which tells overlapping runs that they have company.
        let can_wait = matches!(notice, Notice::New(_)) && !is_first;
        state.untold.push(notice);
        if can_wait {
            if state.due.is_none() {
                state.due = Some(Instant::now() + LONGEST_UNTOLD);
                // Init's first thread then keeps the time.
                signals::raise_sigchld();
            }
            return;
        }
        let notices = std::mem::take(&mut state.untold);
        self.caller.tell_or_hang_up(&Event::Changing { notices, awaits_receipt: true }, &[]);
        drop(state);
        // Reading a counter of this process's own cannot fail.
        let _ = retry_on_intr(|| rustix::io::read(&self.receipts, &mut [0; 8]));
    }

    /// Tells what is due, and says how long until more is.
    pub(crate) fn keep_time(&self) -> Option<Duration> {
        let mut state = self.state();
        let left = state.due?.checked_duration_since(Instant::now());
        if left.is_none() {
            self.tell_the_rest(&mut state);
        }
        left
    }

    /// Once every process of the run is gone.
    pub(crate) fn finish(&self) {
        let mut state = self.state();
        let reached = state.sieve.reached();
        state.untold.extend(reached);
        self.tell_the_rest(&mut state);
    }

    fn tell_the_rest(&self, state: &mut State) {
        state.due = None;
        let notices = std::mem::take(&mut state.untold);
        if !notices.is_empty() {
            self.caller.tell(&Event::Changing { notices, awaits_receipt: false }, &[]);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
