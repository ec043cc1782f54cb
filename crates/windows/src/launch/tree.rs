//! Seeing a started command through to its end.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use hedgerow_backend::budget::{Meter, Spending};
use hedgerow_backend::{Ending, Tree};
use hedgerow_policy::{DenialLog, Result};

use crate::plumbing::{failed, locked};
use crate::runner::protocol::Interrupt;
use crate::win32::console;

/// A command and all that it started, here or under a runner.
pub(crate) trait Command: Send + Sync {
    /// Its exit code if it ends within `limit`, by when its whole tree is gone.
    fn wait(&self, limit: Option<Duration>) -> Result<Option<u32>>;
    /// The programs that were still running when it ended by itself.
    fn left_running(&self) -> Vec<String>;
    /// What it used, once it has ended.
    fn spending(&self) -> Spending;
    fn kill(&self);
    /// Says whether every process is now in that state.
    fn set_paused(&self, is_paused: bool) -> bool;
    /// Passes on what the caller's console raised, if the command is on another.
    fn forward(&self, _interrupt: Interrupt) {}
}

/// Who watches a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// The user, if one of its streams is their console.
    AsStreamsSay,
    /// Nobody, but it gets a pseudo-console all the same, so that the self-check can try one.
    UnseenTerminal,
}

static RUNS: Mutex<Vec<Weak<Run>>> = Mutex::new(Vec::new());

/// Lets this process outlive Ctrl-C and Ctrl-Break while it has a command, which gets them
/// instead. Until then they end it, as a first grant may be slow. For the CLI.
pub fn leave_interrupts_to_the_command() {
    // It fails only for want of memory, and then an interrupt ends the whole run.
    let _ = console::on_interrupt(|interrupt| {
        let runs: Vec<Arc<Run>> = locked(&RUNS).iter().filter_map(Weak::upgrade).collect();
        runs.iter().for_each(|run| run.command.forward(interrupt));
        !runs.is_empty()
    });
}

struct Run {
    command: Box<dyn Command>,
    ending: OnceLock<Result<Ending>>,
}

/// Keeps the time limit, notes in `log` what had to be ended and in `meter` what was used, and
/// calls `clear_up` before anyone hears of the end.
pub(crate) fn supervise(
    command: Box<dyn Command>,
    (limit, log, meter): (Option<Duration>, DenialLog, Meter),
    clear_up: impl FnOnce() + Send + 'static,
) -> Result<Arc<dyn Tree>> {
    let run = Arc::new(Run { command, ending: OnceLock::new() });
    let mut runs = locked(&RUNS);
    runs.retain(|run| run.strong_count() > 0);
    runs.push(Arc::downgrade(&run));
    let supervised = Arc::clone(&run);
    let supervisor = std::thread::Builder::new().spawn(move || {
        let ending = supervised.see_out(limit);
        log.record_ended(supervised.command.left_running());
        meter.record(supervised.command.spending());
        supervised.kill();
        clear_up();
        supervised.ending.get_or_init(|| ending);
    });
    supervisor.map_err(failed("start a thread"))?;
    Ok(run)
}

impl Run {
    fn see_out(&self, limit: Option<Duration>) -> Result<Ending> {
        let in_time = self.command.wait(limit)?;
        let code = match in_time {
            Some(code) => Some(code),
            None => {
                self.kill();
                self.command.wait(None)?
            }
        };
        Ok(Ending {
            exit_code: code.map(u32::cast_signed),
            signal: None,
            timed_out: in_time.is_none(),
        })
    }
}

impl Tree for Run {
    fn wait(&self) -> Result<Ending> {
        self.ending.wait().clone()
    }

    fn try_wait(&self) -> Result<Option<Ending>> {
        self.ending.get().cloned().transpose()
    }

    fn kill(&self) {
        self.command.kill();
    }

    fn set_paused(&self, is_paused: bool) -> bool {
        self.command.set_paused(is_paused)
    }
}
