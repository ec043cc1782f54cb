//! A command that this very process starts: `hedgerow.exe` when unelevated, or else the runner.

use std::io;
use std::os::windows::io::BorrowedHandle;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use hedgerow_backend::budget::Spending;
use hedgerow_policy::Result;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::budget::Warden;
use super::program::unstartable;
use super::tree::Command;
use crate::plan::Restriction;
use crate::plumbing::{failed, locked};
use crate::runner::protocol::{Interrupt, Invocation, Size};
use crate::win32::console::{self, PseudoConsole};
use crate::win32::hardening::programs_of;
use crate::win32::job::{Frozen, Job};
use crate::win32::process::Process;
use crate::win32::startup::Startup;
use crate::win32::token::Token;

/// The console that a command is on.
pub(crate) enum Console {
    /// This process's.
    Shared,
    Pseudo(PseudoConsole),
    /// One with no window, which the command makes as it starts.
    Own,
}

impl Console {
    /// This process's, if it has one.
    pub(crate) fn usual() -> Self {
        if console::is_attached() { Self::Shared } else { Self::Own }
    }
}

/// The restricted token that confines a command.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub(crate) restriction: &'a Restriction,
    pub(crate) desktop: &'a str,
    /// Whether its job stands alone, instead of nesting in those of this process.
    pub(crate) leaves_outer_jobs: bool,
}

pub(crate) struct Local {
    process: Process,
    job: Arc<Job>,
    warden: Mutex<Warden>,
    frozen: Mutex<Vec<Frozen>>,
    console: Mutex<Option<PseudoConsole>>,
    is_on_shared_console: bool,
    /// Whether it is confined, and yet can queue keys for whoever reads this console next.
    can_type: bool,
    left_running: OnceLock<Vec<String>>,
}

impl Local {
    /// An absent stream leads to `console`.
    pub(crate) fn start(
        invocation: &Invocation,
        limits: Option<Limits>,
        streams: [Option<BorrowedHandle>; 3],
        console: Console,
    ) -> Result<Self> {
        let token = limits.map(|limits| Token::restricted(limits.restriction)).transpose();
        let token = token.map_err(failed("make the restricted token"))?;
        let create = |startup: Startup, job: &Job| {
            let desktop = limits.map(|limits| limits.desktop);
            let startup = Startup { token: token.as_ref(), desktop, ..startup };
            match limits.is_some_and(|limits| limits.leaves_outer_jobs) {
                true => startup.start_apart(invocation, job),
                false => Startup { job: Some(job), ..startup }.start(invocation),
            }
        };
        Self::start_by(create, limits.is_some(), invocation, streams, console)
    }

    /// `create` adds what confines the command to its streams and console, and starts it in the job.
    pub(crate) fn start_by(
        create: impl FnOnce(Startup, &Job) -> io::Result<Process>,
        is_confined: bool,
        invocation: &Invocation,
        streams: [Option<BorrowedHandle>; 3],
        console: Console,
    ) -> Result<Self> {
        let job = Arc::new(Job::new().map_err(failed("make the command's job"))?);
        let warden = Warden::new(&job, &invocation.allowance, &streams[1..]);
        let warden = warden.map_err(failed("limit the command's job"))?;
        let is_on_shared_console = matches!(console, Console::Shared);
        let (console, flags) = match console {
            Console::Shared => (None, 0),
            Console::Pseudo(console) => (Some(console), 0),
            Console::Own => (None, CREATE_NO_WINDOW),
        };
        let startup = Startup { streams, console: console.as_ref(), flags, ..Startup::default() };
        let process = create(startup, &job);
        Ok(Self {
            process: process.map_err(|error| unstartable(invocation, error))?,
            job,
            warden: warden.into(),
            frozen: Mutex::default(),
            console: console.into(),
            is_on_shared_console,
            can_type: is_confined && is_on_shared_console,
            left_running: OnceLock::new(),
        })
    }

    /// The programs in the job besides the command itself and the hosts of its consoles.
    fn others(&self) -> io::Result<Vec<String>> {
        let mut ids = self.job.members()?;
        ids.retain(|&id| id != self.process.id());
        let mut programs = if ids.is_empty() { Vec::new() } else { programs_of(&ids)? };
        programs.retain(|name| !name.eq_ignore_ascii_case("conhost.exe"));
        Ok(programs)
    }

    pub(crate) fn resize(&self, size: Size) -> io::Result<()> {
        locked(&self.console).as_ref().map_or(Ok(()), |console| console.resize(size))
    }

    /// Raises `interrupt` on the command's console. For the runner, which may leave its own.
    pub(crate) fn raise(&self, interrupt: Interrupt) -> io::Result<()> {
        // Under the lock, since closing a console ends all who are on it.
        let _open = locked(&self.console);
        match self.is_on_shared_console {
            true => console::interrupt_all(interrupt),
            false => console::interrupt_console_of(self.process.id(), interrupt),
        }
    }
}

/// A console with no window, for a caller that has none: a restricted command may fail to
/// make its own.
pub(super) fn unseen_console() -> io::Result<PseudoConsole> {
    let ((input, keys), (mut screen, output)) = (io::pipe()?, io::pipe()?);
    std::thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut screen, &mut io::sink());
        drop(keys);
    })?;
    PseudoConsole::new([120, 30], (input, output), false)
}

impl Command for Local {
    fn wait(&self, limit: Option<Duration>) -> Result<Option<u32>> {
        let started = Instant::now();
        let code = loop {
            let left = limit.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            let pause = locked(&self.warden).keep_time().max(Duration::from_millis(1)).min(left);
            let code = self.process.wait(Some(pause)).map_err(failed("wait for the command"))?;
            if code.is_some() || pause == left {
                break code;
            }
        };
        if code.is_some() {
            self.left_running.get_or_init(|| self.others().unwrap_or_default());
            self.job.end().map_err(failed("end the command's processes"))?;
            drop(locked(&self.console).take());
            // It fails only once the console has gone.
            let _ = self.can_type.then(console::discard_typed);
        }
        Ok(code)
    }

    fn left_running(&self) -> Vec<String> {
        self.left_running.get().cloned().unwrap_or_default()
    }

    fn spending(&self) -> Spending {
        locked(&self.warden).spending()
    }

    fn kill(&self) {
        // What goes with a command that is killed was not left behind by it.
        self.left_running.get_or_init(Vec::new);
        self.job.kill();
    }

    fn set_paused(&self, is_paused: bool) -> bool {
        let mut frozen = locked(&self.frozen);
        let Ok(now) = (if is_paused { self.job.freeze() } else { Ok(Vec::new()) }) else {
            return false;
        };
        *frozen = now;
        true
    }
}
