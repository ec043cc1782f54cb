//! Starting a real program confined, and unconfined as a control if that fails.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hedgerow_backend::checkup::{Fallbacks, Trial, TrialOutcome};
use hedgerow_backend::{Description, Launched, Request};
use hedgerow_policy::{BackendName, DenialLog, ErrorKind, Policy, Result};

use super::program;
use super::start::start_unconfined;
use super::tree::Audience;
use crate::plan::environment::Environment;
use crate::plumbing::failed;
use crate::win32::desktop::{FAILED_TO_INITIALISE, NO_DESKTOP};

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// A PowerShell script that is in the starting folder of every trial.
const SCRIPT: (&str, &str) = ("trial.ps1", "exit 0\r\n");
const LONGEST_QUOTE: usize = 400;

/// How a back end starts a confined command.
pub(crate) type Launcher = fn(Request, &Fallbacks, Audience) -> Result<Launched>;

/// Tries `tasks` until one fails.
pub(crate) fn try_in_turn(
    tasks: impl IntoIterator<Item = Task>,
    launch: Launcher,
    like: &Description,
    fallbacks: &Fallbacks,
) -> Result<Vec<Trial>> {
    let mut trials: Vec<Trial> = Vec::new();
    for task in tasks {
        if !trials.iter().any(Trial::has_failed) {
            trials.push(task.try_under(launch, like, fallbacks)?);
        }
    }
    Ok(trials)
}

/// A program, and something to do that it is known to find hard when confined.
pub(crate) struct Task {
    pub(super) name: &'static str,
    /// `None` where it is not installed.
    pub(super) program: Option<PathBuf>,
    pub(super) arguments: &'static [&'static str],
    pub(super) audience: Audience,
    /// Why it fails under the unelevated back end, if that is known.
    pub(super) unelevated_cause: Option<&'static str>,
}

/// An exit code, unless the time ran out, and what the program said.
type Ended = (Option<i32>, String);

impl Task {
    pub(crate) fn new(
        name: &'static str,
        program: Option<PathBuf>,
        arguments: &'static [&'static str],
    ) -> Self {
        Self { name, program, arguments, audience: Audience::AsStreamsSay, unelevated_cause: None }
    }

    /// Fails only where Hedgerow refuses to start it. The control runs with `like`'s `PATH`, so
    /// that must name no folder that commands can write to.
    pub(super) fn try_under(
        &self,
        launch: Launcher,
        like: &Description,
        fallbacks: &Fallbacks,
    ) -> Result<Trial> {
        let Some(program) = self.program.as_deref().filter(|program| program.is_file()) else {
            let detail = "not installed, or only from the Microsoft Store";
            return Ok(self.trial(TrialOutcome::NotInstalled, None, detail, None));
        };
        let (code, cause, remedy) = match self.run_confined(launch, program, like, fallbacks) {
            Ok((Some(0), _)) => {
                return Ok(self.trial(TrialOutcome::Works, Some(0), "works confined", None));
            }
            Ok((code, said)) => {
                let (cause, remedy) = self.explain(&like.policy, code, &said);
                (code, cause, remedy.to_owned())
            }
            Err(error) if error.kind() == ErrorKind::Refused => return Err(error),
            Err(error) => (None, error.reason().to_owned(), error.remedy().to_owned()),
        };
        Ok(match self.run_unconfined(program, like) {
            Ok(Some(control)) if control != 0 => {
                let detail = format!("fails without Hedgerow too: {cause}");
                self.trial(TrialOutcome::FailsUnconfined, code, &detail, None)
            }
            _ => self.failure(code, &cause, &remedy),
        })
    }

    pub(super) fn failure(&self, code: Option<i32>, cause: &str, remedy: &str) -> Trial {
        self.trial(TrialOutcome::Fails, code, &format!("fails confined: {cause}"), Some(remedy))
    }

    fn trial(
        &self,
        outcome: TrialOutcome,
        exit_code: Option<i32>,
        detail: &str,
        remedy: Option<&str>,
    ) -> Trial {
        let (detail, remedy) = (detail.to_owned(), remedy.map(str::to_owned));
        Trial { name: self.name, outcome, exit_code, detail, remedy }
    }

    fn words(&self) -> Vec<OsString> {
        self.arguments.iter().map(OsString::from).collect()
    }

    fn run_confined(
        &self,
        launch: Launcher,
        program: &Path,
        like: &Description,
        fallbacks: &Fallbacks,
    ) -> Result<Ended> {
        let (mut said, streams) = furnish(&like.current_dir).map_err(failed("prepare a trial"))?;
        let description = Description {
            program: program.into(),
            arguments: self.words(),
            timeout: Some(TIME_LIMIT),
            ..like.clone()
        };
        let streams = streams.map(Some);
        let request = Request { streams, ..Request::new(description, DenialLog::default(), None) };
        let ending = launch(request, fallbacks, self.audience)?.tree.wait()?;
        let mut bytes = Vec::new();
        let heard = said.rewind().and_then(|()| said.take(1 << 16).read_to_end(&mut bytes));
        heard.map_err(failed("collect a trial's output"))?;
        let code = ending.exit_code.filter(|_| !ending.timed_out);
        Ok((code, String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// With the caller's own variables and a fresh folder, which no command has had a hand in.
    fn run_unconfined(&self, program: &Path, like: &Description) -> Result<Option<i32>> {
        let unprepared = failed("prepare a trial's control");
        let folder = tempfile::tempdir_in(&like.policy.folders.state).map_err(&unprepared)?;
        let (_said, streams) = furnish(folder.path()).map_err(&unprepared)?;
        let mut environment: Environment = std::env::vars_os().collect();
        let confined: Environment = like.environment.iter().collect();
        environment.set("PATH", confined.get("PATH").unwrap_or_default());
        let invocation = program::invocation(program, &self.words(), &environment, folder.path())?;
        let code = start_unconfined(&invocation, &streams)?.wait(Some(TIME_LIMIT))?;
        Ok(code.map(u32::cast_signed))
    }

    /// The cause and the remedy.
    fn explain(&self, policy: &Policy, code: Option<i32>, said: &str) -> (String, &'static str) {
        match (code.map(i32::cast_unsigned), self.unelevated_cause) {
            (None, _) => (
                "it did not finish".to_owned(),
                "run it under `hedgerow run` to see where it waits",
            ),
            (Some(FAILED_TO_INITIALISE), _) => (
                "it has no access to the window station or the desktop (0xC0000142)".to_owned(),
                NO_DESKTOP,
            ),
            (_, Some(cause)) if policy.backend == BackendName::Unelevated => (
                cause.to_owned(),
                "run `hedgerow setup`: the elevated back end's token is made to pass that",
            ),
            _ if said.contains("ConstrainedLanguage") => (
                "it is in ConstrainedLanguage mode, which policy or an unwritable TEMP brings on"
                    .to_owned(),
                "leave TEMP to Hedgerow, or ask your administrator about AppLocker",
            ),
            (Some(code), _) => (
                format!("it ended with {code:#x} and said {:?}", quote(said, &policy.folders.home)),
                "if it cannot read something, wait for the background grants or add --read",
            ),
        }
    }
}

/// Writes the script, and makes a file that collects what the streams that follow it are given.
fn furnish(folder: &Path) -> io::Result<(File, [File; 3])> {
    // Never through a name that is there already, which an earlier trial's program has had.
    match File::create_new(folder.join(SCRIPT.0)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        script => script?.write_all(SCRIPT.1.as_bytes())?,
    }
    let said = tempfile::tempfile_in(folder)?;
    let streams = [File::open("NUL")?, said.try_clone()?, said.try_clone()?];
    Ok((said, streams))
}

/// The start of `said`, fit for a public bug report: on one line, with no address that may hold a
/// password, and without the user's name.
fn quote(said: &str, home: &Path) -> String {
    let said = said.replace(&*home.to_string_lossy(), "~");
    let words = said
        .split_whitespace()
        .map(|word| if word.contains("://") { "(an address)" } else { word });
    words.collect::<Vec<_>>().join(" ").chars().take(LONGEST_QUOTE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_has_no_password_and_no_name() {
        let said = "cannot read C:\\Users\\me\\x\r\n  via http://me:secret@example.com\r\n";
        assert_eq!(quote(said, r"C:\Users\me".as_ref()), r"cannot read ~\x via (an address)");
    }
}
