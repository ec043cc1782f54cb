//! What the supervisor's threads ask of the tracer, and how they know when to ask.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;

use crate::sys::signals;

/// These ask a program to end, and are what crash reporters catch besides the faults.
const ENDING: [i32; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGXCPU];
const MOST_CRASH_HANDLERS: usize = 64;

/// Why a thread is traced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    /// Only for the function at this address, which may yet prove to be a crash reporter's.
    EndingHandler(u64),
    Handlers,
}

#[derive(Clone, Copy)]
pub(super) enum TracerRequest {
    /// Trace this thread's process. Done once that has been tried.
    Trace(Pid, Reason),
    /// Let go of a thread that waits for this answer. Done once it has been told to stop.
    ReleaseCaller(Pid),
    /// Let go of a thread, and leave it to its debugger. Done once it is free.
    ReleaseToDebugger(Pid),
}

/// Shared between the tracer and the supervisor.
#[derive(Clone, Default)]
pub(crate) struct TracingRequests(Arc<Mutex<Shared>>);

#[derive(Default)]
pub(super) struct Shared {
    pub(super) traced: HashMap<Pid, Reason>,
    /// Each is done when its sender is dropped.
    pub(super) waiting: Vec<(TracerRequest, Sender<()>)>,
    /// The latest handlers for `SIGILL`, with who set them.
    crash_handlers: VecDeque<(Pid, u64)>,
}

impl TracingRequests {
    pub(super) fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The result hangs up when `request` is done.
    pub(super) fn send(&self, request: TracerRequest) -> Receiver<()> {
        let (done, waiting) = mpsc::channel();
        self.lock().waiting.push((request, done));
        signals::raise_sigchld();
        waiting
    }
}

impl Shared {
    /// What must happen before `thread` catches `signal` with the function at `handler`.
    ///
    /// No work goes on after a crash reporter's handler, and test frameworks that have one break
    /// into any tracer when an assertion fails. It shows by serving for `SIGILL` too.
    pub(super) fn before_catching(
        &mut self,
        thread: Pid,
        signal: i32,
        handler: u64,
        restarts: bool,
    ) -> Option<TracerRequest> {
        if signal == libc::SIGILL {
            self.crash_handlers.truncate(MOST_CRASH_HANDLERS);
            self.crash_handlers.push_front((thread, handler));
            let was_mistaken = self.traced.get(&thread) == Some(&Reason::EndingHandler(handler));
            return was_mistaken.then_some(TracerRequest::ReleaseCaller(thread));
        }
        let is_ending = ENDING.contains(&signal);
        if restarts || (is_ending && self.crash_handlers.contains(&(thread, handler))) {
            return None;
        }
        let reason = if is_ending { Reason::EndingHandler(handler) } else { Reason::Handlers };
        let Some(known) = self.traced.get_mut(&thread) else {
            return Some(TracerRequest::Trace(thread, reason));
        };
        if *known != reason {
            *known = Reason::Handlers;
        }
        None
    }
}
