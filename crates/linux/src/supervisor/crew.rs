//! The threads that answer calls, and how many of them are at it.
//!
//! The kernel wakes every receiving thread for each call, so usually only one receives. Another
//! joins when calls queue up, or when all are held up. A lookout notices the latter.
//!
//! A caller that waits for its answer takes no signal. So the lookout also watches for one on its
//! behalf, and interrupts blocked work as the signal would have.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use crate::status::Status;
use crate::sys::interruption;
use crate::sys::seccomp::Listener;

/// How long a call can wait behind slow ones, give or take as much again.
const PATIENCE: Duration = Duration::from_millis(2);
/// How often blocked callers are checked for signals.
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// For how many calls a second thread keeps receiving after calls have queued up.
const RUSH: u64 = 16;
/// For how many calls after that the callers stay where they are. A lone caller is quickest on this
/// process's processor, but several would all be drawn there and leave the others idle.
const APART: u64 = 256;
const MOST_RESTING: usize = 8;
/// Makes the kernel restart the call or fail it, as the signal's handler asks.
const ERESTARTSYS: Errno = Errno::from_raw_os_error(512);

pub(super) struct Crew {
    state: Mutex<State>,
    /// Wakes a resting thread.
    summons: Condvar,
    /// Wakes the lookout.
    alarm: Condvar,
}

#[derive(Default)]
struct State {
    /// The threads that wait for a call, or have been told to.
    receiving: usize,
    /// The threads that have a call.
    working: usize,
    resting: usize,
    /// How many of the resting threads have been told to receive.
    summoned: usize,
    calls: u64,
    rush_ends: u64,
    /// While callers are kept apart, the call at which that ends.
    apart_until: Option<u64>,
    last_caller: Option<Pid>,
    processors: Option<usize>,
    blocked: Vec<Blocked>,
    is_lookout_dozing: bool,
}

#[derive(Clone, Copy)]
struct Blocked {
    id: u64,
    caller: Pid,
    server: Pid,
    is_signalled: bool,
}

/// Starts one more thread, which begins by receiving, and says whether it could.
pub(super) type Recruit<'a> = &'a dyn Fn() -> bool;

impl Crew {
    /// Counts on one thread that begins by receiving.
    pub(super) fn new() -> Self {
        let state = Mutex::new(State { receiving: 1, ..State::default() });
        Self { state, summons: Condvar::new(), alarm: Condvar::new() }
    }

    /// Notes that this thread has received a call from `caller`.
    pub(super) fn begin(&self, caller: Pid, listener: &Listener, recruit: Recruit) {
        let mut state = self.state();
        (state.receiving, state.working) = (state.receiving - 1, state.working + 1);
        state.calls += 1;
        let calls = state.calls;
        self.rouse_lookout(&mut state);
        // While one thread makes all the calls, none can be queued, and asking is spared.
        let has_company = state.last_caller.replace(caller).is_some_and(|last| last != caller);
        if has_company
            && state.receiving == 0
            && state.working - state.blocked.len()
                < *state.processors.get_or_insert_with(processors)
            && listener.has_queued_call()
        {
            state.rush_ends = calls + RUSH;
            if state.apart_until.replace(calls + APART).is_none() {
                listener.share_processors(false);
            }
            self.relieve(state, recruit);
        } else if state.apart_until.take_if(|end| *end < calls).is_some() {
            listener.share_processors(true);
        }
    }

    /// Notes that this thread has answered, and waits until it is to receive. False if it is to
    /// end instead.
    pub(super) fn finish(&self) -> bool {
        let mut state = self.state();
        state.working -= 1;
        if state.receiving < if state.calls < state.rush_ends { 2 } else { 1 } {
            state.receiving += 1;
            return true;
        }
        if state.resting >= MOST_RESTING {
            return false;
        }
        state.resting += 1;
        let woken = self.summons.wait_while(state, |state| state.summoned == 0);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        (state.resting, state.summoned) = (state.resting - 1, state.summoned - 1);
        true
    }

    /// Does `work`, which can block, for the call `id`. It ends early if `caller` gets a signal.
    pub(super) fn block_on<T>(
        &self,
        (id, caller): (u64, Pid),
        recruit: Recruit,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut state = self.state();
        let server = rustix::thread::gettid();
        state.blocked.push(Blocked { id, caller, server, is_signalled: false });
        // It dozes off while a call is slow to get this far.
        self.rouse_lookout(&mut state);
        self.relieve(state, recruit);
        let result = interruption::allow_during(work);
        let own = self.state().blocked.extract_if(.., |blocked| blocked.id == id).next();
        match result {
            Err(Errno::INTR) if own.is_some_and(|own| own.is_signalled) => Err(ERESTARTSYS),
            result => result,
        }
    }

    /// The lookout's whole life.
    pub(super) fn look_out(&self, listener: &Listener, recruit: Recruit) -> ! {
        let (mut seen, mut checked) = (0, Instant::now());
        loop {
            let mut state = self.state();
            let is_quiet = std::mem::replace(&mut seen, state.calls) == state.calls;
            let is_held_up = is_quiet && state.receiving == 0;
            state.is_lookout_dozing = is_quiet && !is_held_up;
            if is_held_up {
                self.relieve(state, recruit);
                std::thread::sleep(PATIENCE);
            } else if !is_quiet {
                drop(state);
                std::thread::sleep(PATIENCE);
            } else if state.blocked.is_empty() {
                drop(self.alarm.wait(state));
            } else {
                drop(self.alarm.wait_timeout(state, CHECK_EVERY));
            }
            if checked.elapsed() >= CHECK_EVERY {
                checked = Instant::now();
                self.interrupt_the_signalled(listener);
            }
        }
    }

    fn rouse_lookout(&self, state: &mut State) {
        if std::mem::take(&mut state.is_lookout_dozing) {
            self.alarm.notify_one();
        }
    }

    fn interrupt_the_signalled(&self, listener: &Listener) {
        let blocked = self.state().blocked.clone();
        for Blocked { id, caller, .. } in blocked {
            let is_signalled = has_been_signalled(caller);
            if (is_signalled || !listener.is_waiting(id))
                && let Some(still) = self.state().blocked.iter_mut().find(|it| it.id == id)
            {
                still.is_signalled = is_signalled;
                interruption::interrupt(still.server);
            }
        }
    }

    /// Sees to it that some thread receives.
    fn relieve(&self, mut state: MutexGuard<State>, recruit: Recruit) {
        if state.receiving > 0 {
            return;
        }
        state.receiving += 1;
        if state.resting > state.summoned {
            state.summoned += 1;
            drop(state);
            return self.summons.notify_one();
        }
        drop(state);
        if !recruit() {
            self.state().receiving -= 1;
            // The lookout tries again.
            self.alarm.notify_one();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn processors() -> usize {
    rustix::thread::sched_getaffinity(None).map_or(1, |allowed| allowed.count() as usize)
}

/// A caller sleeps interruptibly until a signal, a stop or a debugger picks that very thread. Only
/// then does it switch to the deeper sleep, and only then will the kernel act on [`ERESTARTSYS`].
fn has_been_signalled(caller: Pid) -> bool {
    Status::of(caller)
        .is_ok_and(|status| status.text("State").is_some_and(|it| it.starts_with('D')))
}
