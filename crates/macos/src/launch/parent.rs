//! The command's parent, which stays outside the sandbox. It keeps the time limit and the budget,
//! passes on signals and ends the tree.
//!
//! It shares the caller's process group, as the command does. So a signal that it receives
//! went to the whole group, and need not be forwarded.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use hedgerow_backend::Ending;
use hedgerow_backend::budget::{Amounts, Breach, Spending, Watchdog};
use hedgerow_policy::Result;
use hedgerow_policy::text::shown;
use hedgerow_unix::run::Control;
use hedgerow_unix::{FORWARDED_SIGNALS, channel, reexecution};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::gauge::FootprintGauge;
use super::helper::{self, failed};
use super::members::Mark;
use crate::sbpl::Tag;
use crate::sys;

const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// How long after the group's signal a forwarded one is taken for its echo.
const ECHO: Duration = Duration::from_secs(1);
/// How long the kernel may take between one member of a group and the next.
const GROUP_DELIVERY: Duration = Duration::from_millis(10);
/// How often to look for the caller's death, which a fork of it could hide by holding the socket.
const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) mark: Mark,
    /// The command line that leads to the starter.
    pub(super) chain: Vec<OsString>,
    pub(super) timeout: Option<Duration>,
    pub(super) budget: Amounts,
    /// Folders on the disks that the command can write to.
    pub(super) disks: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    /// A signal stopped the command.
    Stopped(i32),
    /// The answer to [`Control::Pause`]: whether every process has stopped.
    Paused(bool),
    /// The whole tree is gone.
    Ended(Ending, Spending),
}

/// The library's hold on a parent.
pub(super) struct Parent {
    pub(super) process: Child,
    pub(super) socket: UnixStream,
}

impl Parent {
    /// The starter will read `starters_end`, and `sandbox-exec` write to `complaints`.
    pub(super) fn start(job: &Job, starters_end: OwnedFd, complaints: &File) -> Result<Self> {
        let (socket, its_end) = channel::pair().map_err(failed("make a socket"))?;
        let complaints = complaints.try_clone().map_err(failed("copy a descriptor"))?;
        let process = helper::spawn(
            reexecution::command(helper::PARENT)?
                .stdin(OwnedFd::from(its_end))
                .stdout(starters_end)
                .stderr(complaints),
        )?;
        // The command must not start before the parent listens. If that has failed, the
        // starter's silence tells.
        let _ready =
            channel::send(&socket, job, &[]).and_then(|()| channel::receive::<()>(&socket));
        Ok(Self { process, socket })
    }
}

pub(super) fn run() -> io::Result<()> {
    let caller = process::getppid();
    let socket = helper::inherited_socket(0)?;
    let (job, _): (Job, _) = channel::receive(&socket)?;
    let (read, write) = UnixStream::pair()?;
    let mut signals = SignalDelivery::with_pipe(read, write, SignalOnly, [libc::SIGCHLD])?;
    let watchdog = Watchdog::new(job.budget.clone(), FootprintGauge::new(job.mark, &job.disks));
    let command = start(&job)?;
    // Only now, so that the command inherits what the caller ignores.
    FORWARDED_SIGNALS.into_iter().try_for_each(|signal| signals.handle().add_signal(signal))?;
    sys::unblock_signals();
    // The command may have come too late for these.
    signals.pending().for_each(drop);
    channel::send(&socket, &(), &[])?;

    let deadline = job.timeout.and_then(|limit| Instant::now().checked_add(limit));
    let mut watch = Watch {
        socket,
        signals,
        heard: Vec::new(),
        paused: None,
        command,
        mark: job.mark,
        watchdog,
        breach: None,
    };
    let ending = watch.until_end(caller, deadline);
    job.mark.kill_all();
    if matches!(process::waitpid(Some(command), WaitOptions::NOHANG), Ok(None)) {
        // The search finds nothing if the list of processes is withheld.
        send(command, Signal::KILL);
    }
    let (largest_process, processor_time) = hedgerow_unix::usage_of_children().unzip();
    let peak_memory = largest_process.max(Some(watch.watchdog.peak_memory()));
    watch.tell(&Event::Ended(ending?, Spending::new(peak_memory, processor_time, watch.breach)))
}

fn start(job: &Job) -> io::Result<Pid> {
    let (program, arguments) = job.chain.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let starters_end = io::stdout().as_fd().try_clone_to_owned()?;
    // The library learns of the command's start when the last copy of that end closes.
    rustix::stdio::dup2_stdout(io::stderr())?;
    let child = Command::new(program)
        .args(arguments)
        .env_clear()
        .env(reexecution::ROLE, helper::STARTER)
        .env(Tag::VARIABLE, job.mark.tag.to_string())
        .stdin(starters_end)
        .stdout(Stdio::null())
        .spawn()
        .map_err(|error| io::Error::other(format!("{}: {error}", shown(program.as_ref()))))?;
    Ok(Pid::from_child(&child))
}

struct Watch {
    socket: UnixStream,
    signals: SignalDelivery<UnixStream, SignalOnly>,
    /// The group's recent signals.
    heard: Vec<(i32, Instant)>,
    /// The processes to continue, while the tree is paused.
    paused: Option<HashSet<Pid>>,
    command: Pid,
    mark: Mark,
    watchdog: Watchdog<FootprintGauge>,
    breach: Option<Breach>,
}

impl Watch {
    /// Returns how the command has ended, or how it is about to.
    fn until_end(&mut self, caller: Option<Pid>, deadline: Option<Instant>) -> io::Result<Ending> {
        let mut is_wanted = true;
        let mut next_look = Instant::now() + self.watchdog.first_pause();
        loop {
            self.listen();
            if let Some(status) = self.reap()? {
                return Ok(hedgerow_unix::ending(status, false));
            }
            if next_look <= Instant::now() {
                match self.watchdog.look() {
                    Ok(pause) => next_look = Instant::now() + pause,
                    Err(breach) => (self.breach, is_wanted) = (Some(breach), false),
                }
            }
            let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
            let timed_out = left == Some(Duration::ZERO);
            if timed_out || !is_wanted || process::getppid() != caller {
                return Ok(Ending { exit_code: None, signal: Some(libc::SIGKILL), timed_out });
            }
            if let Some(paused) = &mut self.paused {
                // Job control may have continued the group.
                self.mark.stop_all(paused);
            }
            let pause = next_look.saturating_duration_since(Instant::now()).min(HEARTBEAT);
            if self.await_order(left.map_or(pause, |left| left.min(pause)))? {
                is_wanted = self.obey(Control::receive(&self.socket))?;
            }
        }
    }

    fn tell(&self, event: &Event) -> io::Result<()> {
        channel::send(&self.socket, event, &[])
    }

    /// The command's status if it has ended. Reports a stop.
    fn reap(&self) -> io::Result<Option<ExitStatus>> {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        let Some((_, status)) = process::waitpid(Some(self.command), options)? else {
            return Ok(None);
        };
        match status.stopping_signal() {
            None => return Ok(Some(ExitStatus::from_raw(status.as_raw()))),
            Some(signal) if self.paused.is_none() => self.tell(&Event::Stopped(signal))?,
            Some(_) => {}
        }
        Ok(None)
    }

    /// Waits for an order, a signal or `limit`, and says whether it was an order.
    fn await_order(&self, limit: Duration) -> io::Result<bool> {
        let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
        let sources = [self.socket.as_fd(), self.signals.get_read().as_fd()];
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        match poll(&mut sources, Some(&limit)) {
            Ok(_) | Err(Errno::INTR) => Ok(!sources[0].revents().is_empty()),
            Err(error) => Err(error.into()),
        }
    }

    /// Says whether the run is still wanted.
    fn obey(&mut self, order: Control) -> io::Result<bool> {
        match order {
            Control::Kill => return Ok(false),
            Control::Pause => {
                let is_still = self.mark.stop_all(self.paused.get_or_insert_default());
                self.tell(&Event::Paused(is_still))?;
            }
            Control::Resume => {
                self.paused.take().into_iter().flatten().for_each(|id| send(id, Signal::CONT));
            }
            Control::Forward(number) => {
                let signal = Signal::from_named_raw(number.into());
                if let Some(signal) = signal.filter(|signal| !self.command_got(signal.as_raw())) {
                    send(self.command, signal);
                    if STOPS.contains(&signal.as_raw()) {
                        // The group's earlier SIGCONT does not undo this.
                        self.heard.retain(|&(heard, _)| heard != libc::SIGCONT);
                    }
                }
            }
        }
        Ok(true)
    }

    fn command_got(&mut self, signal: i32) -> bool {
        let went_to_group = self.take_heard(signal) || {
            std::thread::sleep(GROUP_DELIVERY);
            self.take_heard(signal)
        };
        went_to_group && sys::shares_process_group(self.command)
    }

    fn take_heard(&mut self, signal: i32) -> bool {
        self.listen();
        let position = self.heard.iter().position(|&(heard, _)| heard == signal);
        position.map(|position| self.heard.remove(position)).is_some()
    }

    fn listen(&mut self) {
        self.heard.retain(|(_, when)| when.elapsed() < ECHO);
        for signal in self.signals.pending() {
            if signal == libc::SIGCONT {
                // It cancels a stop that the caller has yet to forward, so no echo may come.
                self.heard.retain(|(heard, _)| !STOPS.contains(heard));
            }
            self.heard.push((signal, Instant::now()));
        }
    }
}

/// Fails only for a process that has just ended.
fn send(id: Pid, signal: Signal) {
    let _ = process::kill_process(id, signal);
}
