//! A command that is running.

use std::fmt;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::{Arc, Weak};

use hedgerow_backend::budget::Meter;
use hedgerow_backend::{Ending, Guarantees, Launched, Level, Tree};
use hedgerow_policy::{BackendName, Denial, DenialLog, Error, Result, Withheld};

use crate::Report;
use crate::ceiling::log::LogEntry;
use crate::foreground::ask::Asker;
use crate::foreground::{self, Foreground};
use crate::inspection::Inspection;
use crate::prepare::maven::MavenSettings;
use crate::prepare::secrets::TrustFiles;
use crate::prepare::tools::StandIns;
use crate::recording::Recording;
use crate::report_file::ReportFile;

/// A confined command and every process that it started.
///
/// Unlike [`std::process::Child`], dropping it ends them all and waits until they are gone.
#[must_use = "dropping a Child ends its command"]
pub struct Child {
    /// Writes to the command's input, if that is [piped](crate::Stdio::piped).
    pub stdin: Option<PipeWriter>,
    /// Reads the command's output, if that is piped.
    pub stdout: Option<PipeReader>,
    /// Reads the command's error output, if that is piped.
    pub stderr: Option<PipeReader>,
    pub(crate) launched: Launched,
    pub(crate) denials: DenialLog,
    pub(crate) asker: Option<Arc<Asker>>,
    pub(crate) foreground: Option<Foreground>,
    pub(crate) withheld: Withheld,
    pub(crate) inspection: Arc<Inspection>,
    pub(crate) recording: Arc<Recording>,
    pub(crate) report_file: Option<ReportFile>,
    pub(crate) meter: Meter,
    pub(crate) log_entry: Option<LogEntry>,
    pub(crate) stand_ins: Arc<StandIns>,
    pub(crate) _trust_files: Option<TrustFiles>,
    pub(crate) _maven_settings: Option<Arc<MavenSettings>>,
}

/// What a finished command wrote to its pipes, and the report of its run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// How the run ended, what held and what was refused.
    pub report: Report,
    /// Its output.
    pub stdout: Vec<u8>,
    /// Its error output.
    pub stderr: Vec<u8>,
}

/// Ends or observes a [`Child`] from any thread. It keeps no process alive.
///
/// ```
/// # #[cfg(target_os = "linux")] {
/// # let folder = tempfile::tempdir()?;
/// # let policy = hedgerow::Policy::builder(folder.path()).build()?;
/// let mut child = hedgerow::Command::new(&policy, "sleep").arg("600").spawn()?;
/// let handle = child.handle();
/// std::thread::spawn(move || handle.kill());
/// assert!(!child.wait()?.success());
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Handle {
    tree: Weak<dyn Tree>,
    denials: DenialLog,
}

impl Handle {
    /// Does what [`Child::kill`] does.
    pub fn kill(&self) {
        if let Some(tree) = self.tree.upgrade() {
            tree.kill();
        }
    }

    /// What has been refused so far, as a [`Report`] would list it, and how many more refusals
    /// did not fit in that list.
    pub fn denials(&self) -> (Vec<Denial>, u64) {
        self.denials.snapshot()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

impl Child {
    /// The back end in use: never [`Auto`](crate::Backend::Auto).
    pub fn backend(&self) -> BackendName {
        self.launched.backend
    }

    /// How well each part of the policy holds.
    pub fn guarantees(&self) -> &Guarantees {
        &self.launched.guarantees
    }

    /// Closes the command's input, and waits until it and all that it started are gone.
    pub fn wait(&mut self) -> Result<Report> {
        self.stdin = None;
        self.conclude(self.launched.tree.wait()?)
    }

    /// The report, if the run has ended.
    pub fn try_wait(&mut self) -> Result<Option<Report>> {
        self.launched.tree.try_wait()?.map(|ending| self.conclude(ending)).transpose()
    }

    /// Like [`wait`](Self::wait), but also collects all that the command writes to its pipes.
    pub fn wait_with_output(mut self) -> Result<Output> {
        self.stdin = None;
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let drain = |pipe: Option<PipeReader>| {
            let mut bytes = Vec::new();
            pipe.map_or(Ok(0), |mut pipe| pipe.read_to_end(&mut bytes)).map(|_| bytes)
        };
        // Both at once, or a command that fills one pipe would never close the other.
        let (stdout, stderr) = std::thread::scope(|scope| {
            let errors = std::thread::Builder::new().spawn_scoped(scope, || drain(stderr))?;
            let stdout = drain(stdout);
            let stderr = errors.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            io::Result::Ok((stdout?, stderr?))
        })
        .map_err(|error| Error::system("read the command's output", error))?;
        Ok(Output { report: self.wait()?, stdout, stderr })
    }

    /// Ends the command and all that it started, at once. Does nothing if they have ended.
    pub fn kill(&self) {
        self.launched.tree.kill();
    }

    /// A way to kill the command while another thread waits for it.
    pub fn handle(&self) -> Handle {
        Handle {
            tree: Arc::downgrade(&self.launched.tree),
            denials: self.denials.without_listener(),
        }
    }

    fn conclude(&mut self, ending: Ending) -> Result<Report> {
        let report = self.report(ending);
        let logged = self.log_entry.take().map_or(Ok(()), |entry| entry.finish(&report));
        self.report_file.take().map_or(Ok(()), |file| file.write(&report))?;
        logged?;
        Ok(report)
    }

    fn report(&self, ending: Ending) -> Report {
        let mut report =
            Report::new(self.backend(), ending, self.guarantees().clone(), &self.denials);
        report.add_account(&self.meter.account());
        self.stand_ins.finish();
        // Both search what the command made.
        let inspection = &self.inspection;
        self.recording.look_during(|| inspection.finish().has_changed_files);
        let outcome = inspection.finish();
        if outcome.is_partial {
            let why = "the roots are too large to search them all for new repositories";
            report.guarantees.protected.lower(Level::Partial, why);
        }
        let account = self.recording.finish(ending, &self.denials, &outcome.set_aside);
        (report.run_id, report.changes) = (account.run_id, account.changes);
        report.history_problem = account.problem;
        report.set_aside = outcome.all_set_aside().collect();
        let ended_itself = !report.timed_out && report.exceeded.is_none();
        let has_failed = report.exit_code.filter(|_| ended_itself).map(|code| code != 0);
        report.hints = self.withheld.hints(has_failed, &report.denials, self.denials.ended());
        report
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        // Nobody is left to hear of a failure, but the report's file must not stay the command's.
        let ending = self.launched.tree.wait().ok();
        if let Some(ending) = ending
            && (self.report_file.is_some() || self.log_entry.is_some())
        {
            let _ = self.conclude(ending);
        }
        self.recording.finish(ending.unwrap_or_default(), &self.denials, &[]);
        foreground::finish(self.asker.take(), self.foreground.take());
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("backend", &self.backend()).finish_non_exhaustive()
    }
}
