//! One confined command, waited for on a thread of its own.

use std::io::{self, PipeReader};
use std::sync::Arc;
use std::thread;

use hedgerow::{Child, Command, Denial, Error, Handle, Report, Result, Stdio};
use serde_json::{Value, json};
use tokio::sync::{SetOnce, oneshot};

use super::capture::Capture;
use crate::output::changes::losses;

/// More would crowd out a model's context.
const MOST_DENIALS: usize = 20;

/// Dropping it ends the command.
pub(super) struct Job {
    handle: Handle,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    stdout: Capture,
    stderr: Capture,
    ending: SetOnce<Result<Report>>,
}

impl Job {
    pub(super) async fn start(mut command: Command) -> Result<Self> {
        let progress = Arc::new(Progress::default());
        // Standard input is the client's connection, which no command may touch.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let (started, start) = oneshot::channel();
        let work = move || match command.spawn() {
            // If the call was cancelled meanwhile, the job is dropped here.
            Ok(child) => {
                drop(started.send(Ok(Self { handle: child.handle(), progress: progress.clone() })));
                drop(progress.ending.set(progress.follow(child)));
            }
            Err(error) => drop(started.send(Err(error))),
        };
        thread::Builder::new().spawn(work).map_err(failed)?;
        start.await.map_err(|error| failed(io::Error::other(error)))?
    }

    pub(super) fn kill(&self) {
        self.handle.kill();
    }

    pub(super) fn is_running(&self) -> bool {
        !self.progress.ending.initialized()
    }

    /// Waits until the command and all that it started are gone, and their output is in.
    pub(super) async fn end(&self) {
        self.progress.ending.wait().await;
    }

    /// The output since the last call, with the report or, until there is one, the denials.
    pub(super) fn news(&self) -> Result<Value> {
        let ending = self.progress.ending.get().cloned().transpose()?;
        let is_running = ending.is_none();
        let (denials, omitted) = self.handle.denials();
        let (shown, rest) = denials.split_at(denials.len().min(MOST_DENIALS));
        let count = |denial: &Denial| denial.count;

        let mut news = ending.as_ref().map_or_else(|| json!({}), |report| json!(report));
        if let Some(losses) = ending.as_ref().and_then(losses) {
            news["warning"] = losses.into();
        }
        news["running"] = is_running.into();
        news["stdout"] = self.progress.stdout.take(is_running).into();
        news["stderr"] = self.progress.stderr.take(is_running).into();
        news["denials"] = json!(shown);
        news["denials_omitted"] = (omitted + rest.iter().map(count).sum::<u64>()).into();
        Ok(news)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Progress {
    fn follow(&self, mut child: Child) -> Result<Report> {
        let copy = |pipe: Option<PipeReader>, mut capture: &Capture| {
            pipe.map_or(Ok(0), |mut pipe| io::copy(&mut pipe, &mut capture))
        };
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        thread::scope(|scope| {
            let errors =
                thread::Builder::new().spawn_scoped(scope, || copy(stderr, &self.stderr))?;
            copy(stdout, &self.stdout)?;
            errors.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
        .map_err(failed)?;
        child.wait()
    }
}

fn failed(error: io::Error) -> Error {
    Error::system("follow the command", error)
}
