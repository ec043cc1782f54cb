//! What becomes of one traced thread at each of its stops.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use rustix::io::Result;
use rustix::process::Pid;

use super::held::HeldSignals;
#[cfg(target_arch = "x86_64")]
use super::ignored::Remainder;
use crate::status::Status;
use crate::sys::signals::set_of;
use crate::sys::tracing::{self, ERESTARTNOHAND, ERESTARTSYS, Registers, Resume, Stop};

/// Whether the supervisor sees the call with this number and these arguments.
pub(super) type IsWatched = dyn Fn(i64, [u64; 6]) -> bool;

#[derive(Default)]
pub(super) struct Tracee {
    held: HeldSignals,
    /// When its call was first started again, if that has yet to return.
    holding_since: Option<Instant>,
    /// Whether its call has proved to be blocked, so that the held signals are to interrupt it.
    is_blocked: bool,
    /// Who waits for it to be let go, if that is wanted.
    pub(super) release: Option<Vec<Sender<()>>>,
    #[cfg(target_arch = "x86_64")]
    remainder: Option<Remainder>,
    /// From the remainder that ended at its last stop.
    #[cfg(target_arch = "x86_64")]
    deadline: Option<Instant>,
}

impl Tracee {
    /// Fails only if the thread has been killed.
    pub(super) fn at(&mut self, thread: Pid, stop: Stop, is_watched: &IsWatched) -> Result<Resume> {
        let result = if stop == Stop::Call { tracing::result_of_call(thread)? } else { None };
        #[cfg(target_arch = "x86_64")]
        if stop != Stop::Call || result.is_some() {
            let deadline = match self.remainder.take() {
                Some(remainder) => remainder.finish(thread, result)?,
                None => self.deadline.take(),
            };
            self.deadline = None;
            match stop {
                Stop::Signal(signal) if self.holding_since.is_none() => {
                    self.undo_if_ignored(thread, signal, deadline)?
                }
                _ => self.deadline = deadline,
            }
        }
        let starts_again = |result| (-ERESTARTNOHAND..=-ERESTARTSYS).contains(&result);
        if result.is_some_and(|result| self.is_blocked || !starts_again(result)) {
            self.stop_holding(thread)?;
        }
        let signal = match stop {
            Stop::Trap | Stop::JobControl(_) if self.release.is_some() => {
                self.stop_holding(thread)?;
                return Ok(Resume::Untraced);
            }
            // Executing has done away with the handlers.
            Stop::Executed => return Ok(Resume::Untraced),
            Stop::JobControl(_) => return Ok(Resume::StillStopped),
            Stop::Signal(signal) => self.signal_to_take(thread, signal, is_watched)?,
            Stop::Trap | Stop::Call | Stop::Forked => 0,
        };
        if self.release.is_some() {
            // Any stop uses up the interruption, but it is let go only at one outside a call.
            tracing::interrupt(thread)?;
        }
        let awaits_return = self.holding_since.is_some();
        #[cfg(target_arch = "x86_64")]
        let awaits_return = awaits_return || self.remainder.is_some();
        Ok(if awaits_return { Resume::UntilCall(signal) } else { Resume::Freely(signal) })
    }

    /// Lets the held signals interrupt its call, as they would with no supervisor.
    pub(super) fn interrupt_blocked_call(&mut self, thread: Pid) {
        self.is_blocked = tracing::interrupt(thread).is_ok();
    }

    /// For how long signals have waited for a call that has yet to return or prove blocked.
    pub(super) fn held_for(&self) -> Option<Duration> {
        self.holding_since.filter(|_| !self.is_blocked).map(|since| since.elapsed())
    }

    fn stop_holding(&mut self, thread: Pid) -> Result<()> {
        self.holding_since = None;
        self.held.send(thread)
    }

    /// `signal`, or 0 if that is held back.
    fn signal_to_take(&mut self, thread: Pid, signal: i32, is_watched: &IsWatched) -> Result<i32> {
        let call = Registers::of(thread)?.interrupted_call(thread);
        let would_fail_call = !self.is_blocked
            && call.is_some_and(|(number, arguments)| is_watched(number, arguments))
            && Status::of(thread)?.number("SigCgt", 16)? & set_of(signal) != 0;
        // A terminal sends that one in answer to a call, and would do so again for ever.
        if would_fail_call && signal != libc::SIGTTOU {
            self.holding_since.get_or_insert_with(Instant::now);
            return self.held.hold(thread).map(|()| 0);
        }
        if would_fail_call {
            self.stop_holding(thread)?;
        }
        if self.held.restore(thread, signal)? {
            self.is_blocked = false;
        }
        Ok(signal)
    }

    #[cfg(target_arch = "x86_64")]
    fn undo_if_ignored(&mut self, thread: Pid, signal: i32, end: Option<Instant>) -> Result<()> {
        const IGNORED_BY_DEFAULT: u64 = set_of(libc::SIGCHLD)
            | set_of(libc::SIGCONT)
            | set_of(libc::SIGURG)
            | set_of(libc::SIGWINCH);
        let registers = Registers::of(thread)?;
        if Remainder::is_needed(&registers, signal) {
            let status = Status::of(thread)?;
            let by_default = IGNORED_BY_DEFAULT & !status.number("SigCgt", 16)?;
            if (status.number("SigIgn", 16)? | by_default) & set_of(signal) != 0 {
                self.remainder = Some(Remainder::start(thread, registers, end)?);
            }
        }
        Ok(())
    }
}
