//! A command that this very process starts: `hedgerow.exe` when unelevated, or else the runner.

use std::io;
use std::os::windows::io::BorrowedHandle;
use std::sync::Mutex;
use std::time::Duration;

use hedgerow_policy::Result;

use super::program::unstartable;
use super::tree::Command;
use super::{failed, locked};
use crate::plan::Restriction;
use crate::runner::protocol::{Interrupt, Invocation, Size};
use crate::win32::console::{self, PseudoConsole};
use crate::win32::job::{Frozen, Job};
use crate::win32::process::{Process, Startup};
use crate::win32::token::Token;

pub(crate) struct Local {
    process: Process,
    job: Job,
    frozen: Mutex<Vec<Frozen>>,
    console: Mutex<Option<PseudoConsole>>,
    /// Whether it is confined, and yet can queue keys for whoever reads this console next.
    can_type: bool,
}

impl Local {
    /// `limits` are a token's and the name of a desktop. An absent stream leads to `console`.
    pub(crate) fn start(
        invocation: &Invocation,
        limits: Option<(&Restriction, &str)>,
        streams: [Option<BorrowedHandle>; 3],
        console: Option<PseudoConsole>,
    ) -> Result<Self> {
        let token = limits.map(|(restriction, _)| Token::restricted(restriction)).transpose();
        let token = token.map_err(failed("make the restricted token"))?;
        let job = Job::new().map_err(failed("make the command's job"))?;
        let startup = Startup {
            token: token.as_ref(),
            desktop: limits.map(|(_, desktop)| desktop),
            job: Some(&job),
            streams,
            console: console.as_ref(),
            flags: 0,
        };
        let process = startup.start(invocation).map_err(|error| unstartable(invocation, error))?;
        let can_type = limits.is_some() && console.is_none();
        Ok(Self { process, job, frozen: Mutex::default(), console: console.into(), can_type })
    }

    pub(crate) fn resize(&self, size: Size) -> io::Result<()> {
        locked(&self.console).as_ref().map_or(Ok(()), |console| console.resize(size))
    }

    /// Raises `interrupt` on the command's console. For the runner, which may leave its own.
    pub(crate) fn raise(&self, interrupt: Interrupt) -> io::Result<()> {
        // Under the lock, since closing a console ends all who are on it.
        match &*locked(&self.console) {
            Some(_) => console::interrupt_console_of(self.process.id(), interrupt),
            None => console::interrupt_all(interrupt),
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
        let code = self.process.wait(limit).map_err(failed("wait for the command"))?;
        if code.is_some() {
            self.job.end().map_err(failed("end the command's processes"))?;
            drop(locked(&self.console).take());
            // It fails only once the console has gone.
            let _ = self.can_type.then(console::discard_typed);
        }
        Ok(code)
    }

    fn kill(&self) {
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
