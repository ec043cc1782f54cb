//! Learning of the socket files that the kernel makes for a run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use super::handles::Entry;
use super::ledger::Token;
use super::run::SupervisedRun;

const MOST_UNSETTLED: usize = 16;
/// In seconds: how far a socket file's birth may lie from the call that made it.
const LEEWAY: u64 = 3;

/// A socket file that a permitted call is to make.
pub(super) struct Binding {
    pub(super) entry: Entry,
    runs: Vec<Arc<SupervisedRun>>,
    permitted_at: i64,
}

impl Binding {
    pub(super) fn new(entry: Entry, runs: &[Arc<SupervisedRun>]) -> Self {
        Self { entry, runs: runs.to_vec(), permitted_at: now() }
    }

    /// Claims the file if it has appeared, and says whether it still may.
    pub(super) fn settle(&self) -> bool {
        let is_timely = |seconds: i64| seconds.abs_diff(self.permitted_at) < LEEWAY;
        let Ok(facts) = self.entry.facts() else { return is_timely(now()) };
        // An older socket, of the host's, may have been renamed to here.
        if facts.born.is_none_or(|(seconds, _)| is_timely(seconds)) {
            self.runs.iter().for_each(|run| run.claim(Token::of_file(&facts)));
        }
        false
    }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64)
}

/// The binds that were let through, and whose files have yet to be seen.
#[derive(Default)]
pub(super) struct UnsettledBinds(Mutex<Vec<Binding>>);

impl UnsettledBinds {
    pub(super) fn add(&self, binding: Binding) {
        let mut unsettled = self.list();
        unsettled.truncate(MOST_UNSETTLED);
        unsettled.insert(0, binding);
    }

    /// Claims the socket files that have appeared.
    pub(super) fn settle(&self) {
        self.list().retain(Binding::settle);
    }

    fn list(&self) -> MutexGuard<'_, Vec<Binding>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
