//! Answering a call.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use libc::seccomp_notif;
use rustix::io::Result;

use super::handles::Entry;

/// How long a signal handler may take before the call that it interrupted starts again.
const TIME_TO_RESTART: Duration = Duration::from_secs(1);

pub(super) type Work = Box<dyn FnOnce() -> Result<Reply> + Send>;

pub(super) enum Reply {
    Continue,
    Value(i64),
    Descriptor {
        file: OwnedFd,
        closes_on_exec: bool,
        /// What was created for it, and must go again if the caller has no room for it.
        made: Option<Entry>,
    },
    /// Work that can block.
    Later(Work),
}

impl Reply {
    pub(super) fn descriptor(file: OwnedFd, closes_on_exec: bool) -> Self {
        Self::Descriptor { file, closes_on_exec, made: None }
    }
}

/// Replies that a signal kept from their callers. The kernel starts such a call again, and it
/// must not be performed twice.
#[derive(Default)]
pub(super) struct Unheard(Vec<(Instant, seccomp_notif, Reply)>);

impl Unheard {
    pub(super) fn keep(&mut self, call: seccomp_notif, reply: Reply) {
        self.0.push((Instant::now(), call, reply));
    }

    pub(super) fn take(&mut self, call: &seccomp_notif) -> Option<Reply> {
        let marks = |call: &seccomp_notif| {
            (call.pid, call.data.nr, call.data.instruction_pointer, call.data.args)
        };
        self.0.retain(|(since, ..)| since.elapsed() < TIME_TO_RESTART);
        let index = self.0.iter().position(|(_, earlier, _)| marks(earlier) == marks(call))?;
        Some(self.0.swap_remove(index).2)
    }
}
