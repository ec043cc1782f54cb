//! Keeping the supervisor and a caller on one processor while a descriptor changes hands.
//!
//! The kernel hands the processor straight over for a call and its answer, but not for a
//! descriptor. Each side would be woken on an idle processor, which costs more than the open.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The processors of a thread that nobody has tied to any.
pub(super) struct Processors {
    /// What the kernel says of such a thread.
    usual: CpuSet,
    /// What makes a thread such again, even if its container later gets more.
    any: CpuSet,
}

impl Processors {
    /// `None` if there is one only, or if this thread has been given a choice of them.
    pub(super) fn of_this_thread() -> Option<Self> {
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

    /// Does `hand_over` with `caller` tied to this processor. The caller must be unable to leave
    /// its call meanwhile, so that it neither sees the tie nor passes it on.
    pub(super) fn beside<T>(&self, caller: Pid, hand_over: impl FnOnce() -> T) -> T {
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
