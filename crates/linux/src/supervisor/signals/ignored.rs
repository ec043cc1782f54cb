//! Undoing what an ignored signal does to a traced thread's call.
//!
//! The kernel wakes a traced thread even for a signal that it ignores. Most calls then go on by
//! themselves, but some fail with `EINTR`, and a long write comes up short. Those are made again
//! here. That takes the call's first argument, which aarch64 has overwritten by then.

use std::time::{Duration, Instant};

use rustix::io::Result;
use rustix::process::Pid;

use crate::sys::tracing::{ERESTARTNOHAND, Registers};

/// A call that is being made again for what was left of it.
pub(super) struct Remainder {
    /// As they were when it was cut short.
    before: Registers,
    /// When a wait for events is to time out. The kernel does not tell how much had passed.
    deadline: Option<Instant>,
}

impl Remainder {
    /// Whether `signal`, if it is ignored, has changed the result of the call in `registers`.
    pub(super) fn is_needed(Registers(registers): &Registers, signal: i32) -> bool {
        let (number, result) = (registers.orig_rax as i64, registers.rax as i64);
        match number {
            // The call itself causes these.
            _ if [libc::SIGPIPE, libc::SIGXFSZ].contains(&signal) && result > 0 => false,
            libc::SYS_write | libc::SYS_sendto if result > 0 => registers.rax < registers.rdx,
            // The descriptor has gone all the same.
            ..=-1 | libc::SYS_close => false,
            _ => result == -i64::from(libc::EINTR),
        }
    }

    /// `deadline` is what [`Self::finish`] returned, if this call has been cut short before.
    pub(super) fn start(thread: Pid, before: Registers, deadline: Option<Instant>) -> Result<Self> {
        let Registers(mut again) = before;
        let written = (again.rax as i64).max(0) as u64;
        again.rsi = again.rsi.wrapping_add(written);
        again.rdx -= written;
        again.rax = -ERESTARTNOHAND as u64;
        let waits = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait].contains(&(again.orig_rax as _));
        let timeout = u64::try_from(again.r10 as i32).ok().filter(|_| waits);
        let now = Instant::now();
        let deadline = timeout.map(|most| deadline.unwrap_or(now + Duration::from_millis(most)));
        if let Some(deadline) = deadline {
            again.r10 = deadline.saturating_duration_since(now).as_micros().div_ceil(1000) as u64;
        }
        Registers(again).give_to(thread).map(|()| Self { before, deadline })
    }

    /// Makes the two look like one call. `result` is the second's, unless it has not begun.
    pub(super) fn finish(self, thread: Pid, result: Option<i64>) -> Result<Option<Instant>> {
        let Registers(mut after) = self.before;
        let first = after.rax as i64;
        let result = match result {
            Some(rest) if first > 0 => first + rest.max(0),
            result => result.unwrap_or(first),
        };
        after.rax = result as u64;
        Registers(after).give_to(thread)?;
        Ok(self.deadline.filter(|_| result == -i64::from(libc::EINTR)))
    }
}
