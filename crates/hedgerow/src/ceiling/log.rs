//! The administrator's log, which gets one line of JSON for each run.
//!
//! The line is written when the run ends. Until then a draft of it lies locked in the user's state
//! folder, so that a run whose Hedgerow is killed is logged by the next.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hedgerow_backend::Description;
use hedgerow_policy::text::shown;
use hedgerow_policy::{Access, Error, Reason, Result};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::Report;

const MOST_DENIALS: usize = 20;
const DRAFT: &str = "run-";

/// A run that is yet to be logged. Dropping it logs a run that did not start.
pub(crate) struct LogEntry {
    path: PathBuf,
    log: File,
    line: Value,
    draft: Option<NamedTempFile>,
}

impl LogEntry {
    /// Fails if there is a log that cannot be written, so that nothing runs unlogged.
    pub(crate) fn begin(description: &Description) -> Result<Option<Self>> {
        let policy = &description.policy;
        let Some(path) = policy.ceiling.as_ref().and_then(|ceiling| ceiling.log.as_ref()) else {
            return Ok(None);
        };
        // The log is closed to commands, and has the line of the run around this one.
        #[cfg(target_os = "linux")]
        if hedgerow_linux::is_inside_a_run() {
            return Ok(None);
        }
        let begin = || {
            let mut log = File::options().append(true).create(true).open(path)?;
            let drafts = policy.folders.state.join("unlogged");
            fs::create_dir_all(&drafts)?;
            log_abandoned(&drafts, &mut log)?;
            let line = opening(description);
            // Empty until it is locked, so that no other run takes it for abandoned.
            let mut draft = NamedTempFile::with_prefix_in(DRAFT, drafts)?;
            draft.as_file().lock()?;
            append(draft.as_file_mut(), &line)?;
            Ok(Some(Self { path: path.clone(), log, line, draft: Some(draft) }))
        };
        begin().map_err(|error| failure(path, error))
    }

    pub(crate) fn finish(mut self, report: &Report) -> Result<()> {
        let shown = &report.denials[..report.denials.len().min(MOST_DENIALS)];
        let unshown: u64 = report.denials[shown.len()..].iter().map(|denial| denial.count).sum();
        self.write(json!({
            "outcome": "ended",
            "ended_at": now(),
            "backend": report.backend,
            "exit_code": report.exit_code,
            "signal": report.signal,
            "timed_out": report.timed_out,
            "exceeded": report.exceeded,
            "usage": report.usage,
            "denials": shown,
            "denials_omitted": report.denials_omitted + unshown,
        }))
    }

    fn write(&mut self, more: Value) -> Result<()> {
        let Some(mut draft) = self.draft.take() else { return Ok(()) };
        for (key, value) in more.as_object().into_iter().flatten() {
            self.line[key] = value.clone();
        }
        append(&mut self.log, &self.line).map_err(|error| {
            draft.disable_cleanup(true);
            failure(&self.path, error)
        })
    }
}

impl Drop for LogEntry {
    fn drop(&mut self) {
        // If this fails the draft stays, and the next run logs that.
        let _ = self.write(json!({ "outcome": "failed", "ended_at": now() }));
    }
}

fn opening(description: &Description) -> Value {
    let Description { policy, program, arguments, .. } = description;
    let words = [program].into_iter().chain(arguments);
    let roots = policy.paths.iter().filter(|rule| {
        rule.access == Access::Write && !matches!(rule.reason, Reason::Temp | Reason::Cache)
    });
    json!({
        "version": 1,
        "started_at": now(),
        "outcome": "unknown",
        "user": super::administrator::account_name(),
        "workspace": policy.workspace.to_string_lossy(),
        "command": Vec::from_iter(words.map(|word| word.to_string_lossy())),
        "mode": policy.mode,
        "git": policy.git,
        "writable_roots": Vec::from_iter(roots.map(|root| root.path.to_string_lossy())),
        "network": { "access": policy.network.open, "allow": policy.network.allow },
    })
}

/// Moves to `log` the drafts that no process holds any more.
fn log_abandoned(drafts: &Path, log: &mut File) -> io::Result<()> {
    for entry in fs::read_dir(drafts)?.flatten() {
        let Ok(mut draft) = File::open(entry.path()) else { continue };
        let mut text = String::new();
        if draft.try_lock().is_ok()
            && draft.read_to_string(&mut text).is_ok()
            && let Ok(line) = serde_json::from_str(&text)
            && fs::remove_file(entry.path()).is_ok()
        {
            append(log, &line)?;
        }
    }
    Ok(())
}

/// In one call, so that the lines of overlapping runs do not mix.
fn append(file: &mut File, line: &Value) -> io::Result<()> {
    file.write_all(format!("{line}\n").as_bytes())
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn failure(log: &Path, cause: io::Error) -> Error {
    Error::system(format_args!("add this run to the log {}", shown(log)), cause)
        .with_remedy("ask your administrator to let you append to it, and check that your own state folder is writable")
}
