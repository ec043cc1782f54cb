//! The answer to a call.

use std::os::fd::OwnedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use libc::seccomp_notif;
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::handles::Entry;
use super::turns::{Turn, Turns};

/// How long a signal handler may take before the call that it interrupted starts again.
const TIME_TO_RESTART: Duration = Duration::from_secs(1);

pub(super) type Work = Box<dyn FnOnce() -> Result<Reply> + Send>;

pub(super) enum Reply {
    Continue,
    Value(i64),
    /// An error that is passed on as it is, even `EINTR` from work that blocked. A call that
    /// starts again without having heard it is not tried anew.
    Failed(Errno),
    Descriptor {
        file: OwnedFd,
        closes_on_exec: bool,
        effect: Effect,
    },
    /// Work that can block. If a signal makes it fail with `EINTR`, the caller restarts or fails
    /// as its handler asks.
    Later(Work),
}

/// What an `open` does besides opening. It must not happen if the caller has no room for the file.
pub(super) enum Effect {
    None,
    /// The file was created here.
    Created(Entry),
    /// The file is yet to be emptied: through this descriptor, if its own cannot write.
    Empties(Option<OwnedFd>),
}

impl Reply {
    pub(super) fn descriptor(file: OwnedFd, closes_on_exec: bool) -> Self {
        Self::Descriptor { file, closes_on_exec, effect: Effect::None }
    }
}

/// Replies that a signal kept from their callers, as happens before Linux 5.19. The kernel starts
/// such a call again, and it must not be performed twice.
#[derive(Default)]
pub(super) struct Unheard {
    replies: Mutex<Vec<(Instant, seccomp_notif, Reply)>>,
    callers: Turns<Pid>,
}

impl Unheard {
    /// Waits until the work on `caller`'s previous call is over, and its reply kept.
    pub(super) fn await_previous(&self, caller: Pid) -> Turn<'_, Pid> {
        self.callers.wait_for(caller)
    }

    pub(super) fn keep(&self, call: seccomp_notif, reply: Reply) {
        self.replies().push((Instant::now(), call, reply));
    }

    pub(super) fn take(&self, call: &seccomp_notif) -> Option<Reply> {
        let marks = |call: &seccomp_notif| {
            (call.pid, call.data.nr, call.data.instruction_pointer, call.data.args)
        };
        let mut replies = self.replies();
        replies.retain(|(since, ..)| since.elapsed() < TIME_TO_RESTART);
        let index = replies.iter().position(|(_, earlier, _)| marks(earlier) == marks(call))?;
        Some(replies.swap_remove(index).2)
    }

    fn replies(&self) -> MutexGuard<'_, Vec<(Instant, seccomp_notif, Reply)>> {
        self.replies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
