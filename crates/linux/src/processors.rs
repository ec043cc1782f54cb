//! Telling the scheduler where a thread should run, at two moments when it guesses badly.
//!
//! It hands the processor straight over for a supervised call and its answer, but not for a
//! descriptor. Each side would be woken on an idle processor, which costs more than the open.
//! And it often queues a new process behind its parent, although both have work to do.

use rustix::io::Result;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::sys::process;

/// The processors of a thread that nobody has tied to any.
pub(crate) struct Processors {
    /// What the kernel says of such a thread.
    usual: CpuSet,
    /// What makes a thread such again, even if its container later gets more.
    any: CpuSet,
}

impl Processors {
    /// `None` if there is one only, or if this thread has been given a choice of them.
    pub(crate) fn of_this_thread() -> Option<Self> {
        let usual = sched_getaffinity(None).ok().filter(|usual| usual.count() > 1)?;
        let mut any = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|processor| any.set(processor));
        sched_setaffinity(None, &any).ok()?;
        if sched_getaffinity(None) != Ok(usual) {
            let _ = sched_setaffinity(None, &usual);
            return None;
        }
        Some(Self { usual, any })
    }

    /// Moves `thread` off the processor `here`, and leaves it free to run anywhere.
    fn send_away(&self, thread: Option<Pid>, here: usize) {
        let mut others = self.usual;
        others.unset(here.min(CpuSet::MAX_CPU - 1));
        if sched_setaffinity(thread, &others).is_ok() {
            let _ = sched_setaffinity(thread, &self.any);
        }
    }

    /// Does `hand_over` with `caller` tied to this processor. The caller must be unable to leave
    /// its call meanwhile, so that it neither sees the tie nor passes it on.
    pub(crate) fn beside<T>(&self, caller: Pid, hand_over: impl FnOnce() -> T) -> T {
        let here = sched_getcpu();
        if here >= CpuSet::MAX_CPU || sched_getaffinity(Some(caller)) != Ok(self.usual) {
            return hand_over();
        }
        let tie_both = |to: &CpuSet| {
            // A failure costs only time.
            let _ = (sched_setaffinity(Some(caller), to), sched_setaffinity(None, to));
        };
        let mut one = CpuSet::new();
        one.set(here);
        tie_both(&one);
        let result = hand_over();
        tie_both(&self.any);
        result
    }
}

/// Forks, and sees to it that both processes can run at once. The child must start no process
/// before it has heard from its parent, or that could be left with fewer processors.
pub(crate) fn fork_apart() -> Result<Option<Pid>> {
    let (processors, here) = (Processors::of_this_thread(), sched_getcpu());
    let child = process::fork()?;
    // Both move the child, since either may be the one that waits.
    processors.inspect(|processors| processors.send_away(child, here));
    Ok(child)
}
