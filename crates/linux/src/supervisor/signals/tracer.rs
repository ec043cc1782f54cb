//! Init's side of tracing. It belongs to init's first thread, which also waits for children.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitStatus};

use super::requests::{Reason, TracerRequest, TracingRequests};
use super::tracee::{IsWatched, Tracee};
use crate::plan::Supervision;
use crate::status::Status;
use crate::supervisor::filter::{self, Arguments};
use crate::supervisor::run::SupervisedRun;
use crate::sys::tracing::{self, Resume, Stop};

/// How often to look whether a call that keeps signals waiting is blocked.
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// After this, a call counts as blocked even if others keep the supervisor busy.
const LONGEST_HOLD: Duration = Duration::from_secs(3);
/// How long a thread that was let go for a debugger is left alone, for that to attach.
const TIME_TO_ATTACH: Duration = Duration::from_secs(5);

pub(crate) struct Tracer {
    requests: TracingRequests,
    /// Is readable while some call has yet to be received.
    listener: OwnedFd,
    is_watched: Box<IsWatched>,
    tracees: HashMap<Pid, Tracee>,
    left_to_debuggers: HashMap<Pid, Instant>,
    /// While the run is paused, the threads that have stopped and must stay so.
    unserved: Option<Vec<(Pid, Stop)>>,
}

impl Tracer {
    pub(crate) fn new(
        requests: TracingRequests,
        listener: impl AsFd,
        run: Arc<SupervisedRun>,
    ) -> std::io::Result<Self> {
        let rows = LazyCell::new(move || filter::rows(run.limits(), Supervision::Own));
        Ok(Self {
            requests,
            listener: listener.as_fd().try_clone_to_owned()?,
            is_watched: Box::new(move |number, arguments| {
                filter::decode(&rows, number, Arguments(arguments)).is_some()
            }),
            tracees: HashMap::new(),
            left_to_debuggers: HashMap::new(),
            unserved: None,
        })
    }

    /// Takes in what `wait` said of `thread`. Returns the signal that has stopped its process, if
    /// a parent that traced nothing would have been told of one.
    pub(crate) fn observe(&mut self, thread: Pid, status: WaitStatus) -> Option<i32> {
        if !status.stopped() {
            self.forget(thread);
            return None;
        }
        let stop = Stop::from_status(status.as_raw());
        match stop {
            Stop::Signal(signal) if !self.tracees.contains_key(&thread) => return Some(signal),
            _ => self.serve(thread, stop),
        }
        if let Stop::JobControl(signal) = stop { Some(signal) } else { None }
    }

    fn serve(&mut self, thread: Pid, stop: Stop) {
        if let Some(unserved) = &mut self.unserved {
            return unserved.push((thread, stop));
        }
        // A traced thread's child has its handlers, and is first heard of by stopping.
        let tracee = self.tracees.entry(thread).or_insert_with(|| {
            self.requests.lock().traced.insert(thread, Reason::Handlers);
            Tracee::default()
        });
        let taken = if let Stop::Signal(signal) = stop { signal } else { 0 };
        let how = tracee.at(thread, stop, &self.is_watched).unwrap_or(Resume::Freely(taken));
        let mut gone = Vec::new();
        if let Resume::Untraced = how {
            let former = (stop == Stop::Executed).then(|| tracing::former_id(thread)).flatten();
            gone.extend([thread].into_iter().chain(former).map(|id| self.forget(id)));
        }
        // This fails if it has been killed, which `wait` will tell.
        let _ = tracing::resume(thread, how);
        // Only now may a waiting debugger go on.
        drop(gone);
    }

    fn forget(&mut self, thread: Pid) -> Option<Tracee> {
        self.requests.lock().traced.remove(&thread);
        self.tracees.remove(&thread)
    }

    /// Keeps each thread that stops from going on, or lets them all go on again.
    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        let unserved = std::mem::replace(&mut self.unserved, is_paused.then(Vec::new));
        unserved.into_iter().flatten().for_each(|(thread, stop)| self.serve(thread, stop));
    }

    /// Does what the supervisor has asked for since it last raised `SIGCHLD`.
    pub(crate) fn answer_requests(&mut self) {
        let waiting = std::mem::take(&mut self.requests.lock().waiting);
        for (request, done) in waiting {
            self.left_to_debuggers.retain(|_, since| since.elapsed() < TIME_TO_ATTACH);
            match request {
                TracerRequest::Trace(thread, reason) => self.trace_process(thread, reason),
                TracerRequest::ReleaseCaller(thread) => self.release(thread, None),
                TracerRequest::ReleaseToDebugger(thread) => {
                    self.left_to_debuggers.insert(thread, Instant::now());
                    self.release(thread, Some(done));
                }
            }
        }
    }

    /// A thread that is traced already, perhaps by a debugger, stays as it is.
    fn trace_process(&mut self, member: Pid, reason: Reason) {
        loop {
            let entries = std::fs::read_dir(format!("/proc/{member}/task")).into_iter().flatten();
            let ids = entries.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
            let seized: Vec<Pid> = (ids.filter_map(Pid::from_raw))
                .filter(|thread| !self.left_to_debuggers.contains_key(thread))
                .filter(|thread| tracing::seize(*thread).is_ok())
                .collect();
            self.tracees.extend(seized.iter().map(|thread| (*thread, Tracee::default())));
            self.requests.lock().traced.extend(seized.iter().map(|thread| (*thread, reason)));
            // The member waits for its answer, but any other may have started a thread meanwhile.
            if seized.iter().all(|thread| *thread == member) {
                return;
            }
        }
    }

    fn release(&mut self, thread: Pid, done: Option<Sender<()>>) {
        // A first thread that has ended before its process would never stop.
        if tracing::interrupt(thread).is_ok() && state_of(thread) != Some('Z') {
            self.tracees.entry(thread).or_default().release.get_or_insert_default().extend(done);
        }
    }

    /// Interrupts the calls that are blocked while signals wait, and says when to look again.
    pub(crate) fn keep_time(&mut self) -> Option<Duration> {
        let mut next = None;
        for (thread, tracee) in &mut self.tracees {
            let Some(held_for) = tracee.held_for() else { continue };
            // If it sleeps across a moment at which no call waits to be received, its own has been.
            let sleeps = || matches!(state_of(*thread), Some('S' | 'D'));
            if held_for >= LOOK_EVERY
                && sleeps()
                && (!is_readable(&self.listener) || held_for >= LONGEST_HOLD)
                && sleeps()
            {
                tracee.interrupt_blocked_call(*thread);
            } else {
                next = Some(LOOK_EVERY);
            }
        }
        next
    }
}

fn state_of(thread: Pid) -> Option<char> {
    Status::of(thread).ok()?.text("State")?.chars().next()
}

fn is_readable(file: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}
