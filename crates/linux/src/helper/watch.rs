//! Init's life once the command runs: reaping, signals, the time limit, the budget and connections.

use std::cell::Cell;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use hedgerow_backend::Ending;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, Result};
use rustix::net::RecvFlags;
use rustix::process::{self, Pid, WaitOptions};

use super::ports::Ports;
use crate::budget::Warden;
use crate::protocol::{Caller, Control, Event};
use crate::supervisor::{self, SupervisedRun, Supervisor, Tracer};
use crate::sys::process::group_of;
use crate::sys::signals;
use crate::tree::Processes;

/// How long a timed-out tree has between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(1);
/// How often to try for a published port that an overlapping run holds.
const PUBLISH_RETRY: Duration = Duration::from_millis(100);
/// The signals of job control.
const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

pub(super) struct Watch {
    command: Pid,
    processes: Processes,
    child_signals: OwnedFd,
    deadline: Option<Instant>,
    timed_out: bool,
    /// The signal that stopped the command, while the caller has yet to forward its own copy.
    /// Were the caller stopped first, it would forward that after being continued.
    unreported_stop: Cell<Option<i32>>,
    paused: Vec<Pid>,
    /// Started by its first call, which many commands never make.
    idle_supervisor: Option<Supervisor>,
    tracer: Option<Tracer>,
}

impl Watch {
    pub(super) fn new(
        command: Pid,
        processes: Processes,
        timeout: Option<Duration>,
        idle_supervisor: Option<Supervisor>,
        tracer: Option<Tracer>,
    ) -> Result<Self> {
        Ok(Self {
            command,
            processes,
            child_signals: signals::pending_descriptor(signals::set_of(libc::SIGCHLD))?,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            timed_out: false,
            unreported_stop: Cell::new(None),
            paused: Vec::new(),
            idle_supervisor,
            tracer,
        })
    }

    /// Returns once every process of the run is gone. `enclosing` brings the denials that an
    /// enclosing run's supervisor makes for this one.
    pub(super) fn until_the_end(
        mut self,
        caller: &Caller,
        keeper: &UnixStream,
        mut ports: Ports,
        run: Option<&SupervisedRun>,
        enclosing: Option<&OwnedFd>,
        warden: &mut Warden,
    ) -> std::io::Result<Ending> {
        let pass_on = |ports: &Ports| {
            ports.hand_over(caller, run);
            for denial in enclosing.into_iter().flat_map(supervisor::handed_back_denials) {
                caller.tell(&Event::Denied(denial), &[]);
            }
        };
        let status = loop {
            let retry = ports.retry_publishing().then_some(PUBLISH_RETRY);
            let wait = self
                .keep_time()
                .into_iter()
                .chain(retry)
                .chain([warden.keep_time(self.command)])
                .chain(run.and_then(|run| run.journal.as_ref()?.keep_time()))
                .chain(self.tracer.as_mut().and_then(Tracer::keep_time))
                .min()
                .and_then(|wait| Timespec::try_from(wait).ok());
            let own = [keeper.as_fd(), caller.socket().as_fd(), self.child_signals.as_fd()];
            let calls = self.idle_supervisor.as_ref().map(Supervisor::calls);
            let others = enclosing.iter().map(AsFd::as_fd).chain(ports.descriptors());
            let all = own.into_iter().chain(calls).chain(others);
            let mut watched: Vec<_> =
                all.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
            let is_broken = rustix::event::poll(&mut watched, wait.as_ref())
                .is_err_and(|errno| errno != Errno::INTR);
            let ready: Vec<bool> = watched.iter().map(|file| !file.revents().is_empty()).collect();
            // The listener hangs up as the last process exits.
            let has_callers = watched.get(3).is_some_and(|it| it.revents() != PollFlags::HUP);
            if is_broken || ready[0] || (ready[1] && !self.obey(caller)) {
                break Ok(ExitStatus::from_raw(libc::SIGKILL));
            }
            if let Some(status) = self.reap(caller) {
                let programs = self.processes.programs();
                if !programs.is_empty() {
                    caller.tell(&Event::LeftRunning(programs), &[]);
                }
                break Ok(status);
            }
            if let Some(supervisor) = self.idle_supervisor.take_if(|_| ready[3])
                && has_callers
                && let Err(error) = supervisor.start()
            {
                break Err(error);
            }
            if ready[3..].contains(&true) {
                pass_on(&ports);
            }
        };
        self.processes.end();
        pass_on(&ports);
        Ok(hedgerow_unix::ending(status?, self.timed_out))
    }

    /// Acts on a deadline that has passed, and says how long until the next.
    fn keep_time(&mut self) -> Option<Duration> {
        if self.deadline? <= Instant::now() {
            self.processes.signal(if self.timed_out { libc::SIGKILL } else { libc::SIGTERM });
            self.processes.signal(libc::SIGCONT);
            (self.timed_out, self.deadline) = (true, Some(Instant::now() + GRACE));
        }
        Some(self.deadline?.saturating_duration_since(Instant::now()))
    }

    /// Carries out the caller's next message. False if the caller has gone.
    fn obey(&mut self, caller: &Caller) -> bool {
        let mut byte = [0];
        match rustix::net::recv(caller.socket(), &mut byte, RecvFlags::DONTWAIT) {
            Ok((1, _)) => match Control::from_byte(byte[0]) {
                Control::Kill => _ = self.processes.signal(libc::SIGKILL),
                Control::Pause => {
                    self.tracer.iter_mut().for_each(|tracer| tracer.set_paused(true));
                    caller.tell(&Event::Paused(self.processes.pause(&mut self.paused)), &[]);
                }
                Control::Resume => {
                    self.processes.resume(std::mem::take(&mut self.paused));
                    self.tracer.iter_mut().for_each(|tracer| tracer.set_paused(false));
                }
                Control::Forward(signal) => self.forward(signal.into(), caller),
            },
            other => return matches!(other, Err(Errno::AGAIN | Errno::INTR)),
        }
        true
    }

    /// Init is in the caller's process group with all signals blocked. So one that is pending
    /// here went to the whole group, and has reached the command if that is still in it.
    fn forward(&self, signal: i32, caller: &Caller) {
        let settles_stop = signal == libc::SIGCONT || self.unreported_stop.get() == Some(signal);
        if settles_stop && self.unreported_stop.take() == Some(signal) {
            return caller.tell(&Event::Stopped(signal), &[]);
        }
        let has_arrived =
            signals::take_pending(signal) && group_of(Some(self.command)) == group_of(None);
        if !has_arrived {
            if STOPS.contains(&signal) {
                // The group's earlier `SIGCONT` does not undo this.
                signals::take_pending(libc::SIGCONT);
            }
            // The command is not reaped yet, so this fails only if it has become another user.
            let _ = signals::kill(self.command.as_raw_pid(), signal);
        }
    }

    /// Reaps what has ended, and returns the command's status if that has.
    fn reap(&mut self, caller: &Caller) -> Option<ExitStatus> {
        signals::take_pending(libc::SIGCHLD);
        self.tracer.iter_mut().for_each(Tracer::answer_requests);
        // Bounded, so that traced threads cannot keep init from its other duties.
        for _ in 0..256 {
            let (child, status) =
                process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()??;
            let stop = match &mut self.tracer {
                Some(tracer) => tracer.observe(child, status),
                None => status.stopping_signal(),
            };
            match stop {
                _ if child != self.command => {}
                None if status.stopped() => {}
                Some(signal) if !STOPS.contains(&signal) => {}
                // A stop that this process ignores, the caller ignores too.
                Some(signal) if signals::take_pending(signal) && !signals::is_ignored(signal) => {
                    self.unreported_stop.set(Some(signal))
                }
                Some(signal) => caller.tell(&Event::Stopped(signal), &[]),
                None => return Some(ExitStatus::from_raw(status.as_raw())),
            }
        }
        signals::raise_sigchld();
        None
    }
}
