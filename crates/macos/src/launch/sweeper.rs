//! The sweeper: ends what is left of a run once the library lets go of it or dies.
//!
//! It has a process group of its own, so it outlives a `kill -9` of the caller's group, which
//! takes the parent too. `log stream` is its child for the same reason.

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use hedgerow_policy::Result;
use hedgerow_unix::run::Control;
use hedgerow_unix::{channel, reexecution};
use serde::{Deserialize, Serialize};

use super::helper::{self, failed};
use super::log::Reader;
use super::members::Mark;

#[derive(Serialize, Deserialize)]
struct Job {
    mark: Mark,
    /// The command line that streams the log, or nothing.
    log_stream: Vec<OsString>,
}

/// The library's hold on a sweeper. Dropping it waits until nothing of the run is left, and
/// what the log has shown is recorded.
pub(super) struct Sweeper {
    process: Child,
    lifeline: UnixStream,
    reading: Option<JoinHandle<()>>,
    log: Option<Arc<Reader>>,
}

impl Sweeper {
    pub(super) fn start(mark: Mark, log: Option<Reader>) -> Result<Self> {
        let (lifeline, its_end) = channel::pair().map_err(failed("make a socket"))?;
        let process = helper::spawn(
            reexecution::command(helper::SWEEPER)?
                .process_group(0)
                .stdin(OwnedFd::from(its_end))
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        )?;
        let mut sweeper = Self { process, lifeline, reading: None, log: log.map(Arc::new) };
        let log_stream = sweeper.log.as_ref().map(|log| log.stream_command()).unwrap_or_default();
        channel::send(&sweeper.lifeline, &Job { mark, log_stream }, &[])
            .map_err(failed("instruct a helper"))?;
        if let (Some(log), Some(stream)) = (sweeper.log.clone(), sweeper.process.stdout.take()) {
            let reading = thread::Builder::new().spawn(move || log.follow(BufReader::new(stream)));
            sweeper.reading = Some(reading.map_err(failed("start a thread"))?);
        }
        Ok(sweeper)
    }

    /// Ends the sweeper's watch, and returns the log for a last look.
    pub(super) fn dismiss(mut self) -> Option<Arc<Reader>> {
        self.log.take()
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // This fails only if the sweeper has finished first.
        let _ = self.lifeline.shutdown(Shutdown::Write);
        // Waiting fails, though not early, where the caller ignores SIGCHLD.
        if self.process.wait().is_ok_and(|status| !status.success()) {
            // Someone killed the sweeper, so its `log stream` may never end.
            return;
        }
        // An error here is a panic in the caller's listener, which has been shown.
        let _ = self.reading.take().map(JoinHandle::join);
    }
}

pub(super) fn run() -> io::Result<()> {
    let lifeline = helper::inherited_socket(0)?;
    let (job, _): (Job, _) = channel::receive(&lifeline)?;
    if let Some((program, arguments)) = job.log_stream.split_first() {
        // Without the log a run only reports less, as its guarantees say it may.
        let _ = Command::new(program).args(arguments).stdin(Stdio::null()).spawn();
    }
    Control::receive(&lifeline);
    job.mark.kill_all();
    Ok(())
}
