//! The signals that one thread has yet to be given.

use rustix::io::Result;
use rustix::process::Pid;

use crate::sys::signals;
use crate::sys::tracing::{self, SignalDetails};

/// From this signal on, the kernel queues each one sent. Below it, a second is lost in the first.
const FIRST_QUEUED: i32 = 32;

/// A tracer cannot send a signal in another's name. So it sends a stand-in, and swaps the details
/// back as the thread takes that.
#[derive(Default)]
pub(super) struct HeldSignals {
    /// Oldest first, each with whether a stand-in for it is on its way.
    signals: Vec<(SignalDetails, bool)>,
    /// What the thread itself blocks, while it also blocks what is held.
    own_mask: Option<u64>,
}

impl HeldSignals {
    /// Keeps the signal that `thread` is about to take. The caller must not pass it on.
    pub(super) fn hold(&mut self, thread: Pid) -> Result<()> {
        let details = SignalDetails::of(thread)?;
        // More like it could otherwise come so quickly that the call never got through.
        let mask = tracing::mask_of(thread)?;
        self.own_mask.get_or_insert(mask);
        tracing::set_mask_of(thread, mask | signals::set_of(details.signal()))?;
        let mut alike =
            self.signals.iter_mut().filter(|(held, _)| held.signal() == details.signal());
        let is_new = details.signal() >= FIRST_QUEUED && !details.is_from_here();
        match alike.find(|(_, is_sent)| *is_sent || details.signal() < FIRST_QUEUED) {
            Some((_, is_sent)) if !is_new => *is_sent = false,
            _ => self.signals.push((details, false)),
        }
        Ok(())
    }

    /// `thread` must be stopped.
    pub(super) fn send(&mut self, thread: Pid) -> Result<()> {
        for (details, is_sent) in self.signals.iter_mut().filter(|(_, is_sent)| !is_sent) {
            signals::kill_thread(thread, details.signal());
            *is_sent = true;
        }
        self.own_mask.take().map_or(Ok(()), |mask| tracing::set_mask_of(thread, mask))
    }

    /// Gives the `signal` that `thread` is about to take the details of the oldest like it, and
    /// says whether there was one.
    pub(super) fn restore(&mut self, thread: Pid, signal: i32) -> Result<bool> {
        let Some(index) = self.signals.iter().position(|(held, _)| held.signal() == signal) else {
            return Ok(false);
        };
        let (current, (oldest, _)) = (SignalDetails::of(thread)?, self.signals.remove(index));
        // It has overtaken the stand-in, which now stands for it.
        if signal >= FIRST_QUEUED && !current.is_from_here() {
            self.signals.push((current, true));
        }
        oldest.give_to(thread).map(|()| true)
    }
}
