//! Trying the installed shells and tools confined, at what each is known to find hard.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hedgerow_policy::checkup::Finding;
use hedgerow_policy::launch::Request;
use hedgerow_policy::{Access, Backend, DenialLog, ErrorKind, Mode, Policy, Reason, Result, Rule};

use super::doctor::{failure, finding};
use super::{FAILED_TO_INITIALISE, NO_DESKTOP, failed, launch, program};
use crate::plan::environment::Environment;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const SET_UP: &str = "run `hedgerow setup`: the elevated back end's token is made to pass that";

struct Trial {
    subject: &'static str,
    program: &'static str,
    arguments: &'static [&'static str],
    /// Why it fails without setup, if that is known.
    unelevated_cause: Option<&'static str>,
}

const FULL_LANGUAGE: &[&str] = &[
    "-NoProfile",
    "-NonInteractive",
    "-Command",
    "if ($ExecutionContext.SessionState.LanguageMode -ne 'FullLanguage') { throw 'ConstrainedLanguage' }",
];

const TRIALS: [Trial; 7] = [
    Trial {
        subject: "cmd",
        program: "cmd",
        arguments: &["/d", "/c", "echo ok>trial.txt"],
        unelevated_cause: None,
    },
    Trial {
        subject: "powershell",
        program: "powershell",
        arguments: FULL_LANGUAGE,
        unelevated_cause: None,
    },
    Trial { subject: "pwsh", program: "pwsh", arguments: FULL_LANGUAGE, unelevated_cause: None },
    Trial {
        subject: "git-bash",
        program: "bash",
        arguments: &["--noprofile", "--norc", "-c", "echo ok | (read line)"],
        unelevated_cause: Some("MSYS2 grants its signal pipe and shared memory to you alone"),
    },
    Trial {
        subject: "git",
        program: "git",
        arguments: &["init", "--quiet", "trial"],
        unelevated_cause: None,
    },
    Trial {
        subject: "python",
        program: "python",
        arguments: &[
            "-I",
            "-c",
            "import os, tempfile; open(os.path.join(tempfile.mkdtemp(dir='.'), 'f'), 'w').close()",
        ],
        unelevated_cause: Some("mkdtemp makes a folder that grants its owner alone"),
    },
    Trial {
        subject: "node",
        program: "node",
        arguments: &["-e", "require('child_process').execFileSync(process.execPath, ['-v'])"],
        unelevated_cause: Some("the named pipes of its child processes grant their creator alone"),
    },
];

/// They run in a folder of their own, so that the workspace needs no grant.
pub(super) fn try_all(policy: &Policy, backend: Backend) -> Vec<Finding> {
    let folder = [&policy.cache, &policy.temp].into_iter().try_for_each(fs::create_dir_all);
    let folder = match folder.and_then(|()| tempfile::tempdir_in(&policy.temp)) {
        Ok(folder) => folder,
        Err(error) => {
            return vec![failure("tools", &failed("make a folder to try them in")(error))];
        }
    };
    let is_kept = |rule: &&Rule| {
        rule.access == Access::Hidden && rule.reason == Reason::Credentials
            || matches!(rule.reason, Reason::Temp | Reason::Cache)
    };
    let policy = Policy {
        workspace: folder.path().to_owned(),
        paths: policy.paths.iter().filter(is_kept).cloned().collect::<Vec<_>>().into(),
        shown: Vec::new(),
        mode: policy.mode.max(Mode::WorkspaceWrite),
        backend,
        timeout: Some(TIME_LIMIT),
        strict: false,
        ..policy.clone()
    };
    TRIALS.iter().map(|trial| trial.judge(backend, trial.attempt(&policy))).collect()
}

impl Trial {
    /// The `bash` on `PATH` is usually WSL's.
    fn locate(&self, policy: &Policy) -> Result<OsString> {
        if self.subject != "git-bash" {
            return Ok(self.program.into());
        }
        let environment: Environment = policy.environment.iter().collect();
        let git = program::find("git".as_ref(), &environment, &policy.workspace)?;
        let beside = git.ancestors().skip(1).take(3).map(|folder| folder.join(r"bin\bash.exe"));
        let mut candidates: Vec<PathBuf> = beside.collect();
        candidates.sort_by_key(|candidate| !candidate.is_file());
        Ok(candidates.into_iter().next().unwrap_or_default().into())
    }

    /// Its exit code, and what it said.
    fn attempt(&self, policy: &Policy) -> Result<(Option<i32>, String)> {
        let unheard = failed("collect the tool's output");
        let mut said = tempfile::tempfile_in(&policy.workspace).map_err(&unheard)?;
        let streams = [File::open("NUL"), said.try_clone(), said.try_clone()];
        let launched = launch(Request {
            policy: policy.clone(),
            program: self.locate(policy)?,
            arguments: self.arguments.iter().map(OsString::from).collect(),
            current_dir: policy.workspace.clone(),
            streams: streams.map(std::io::Result::ok),
            denials: DenialLog::default(),
            ask: None,
            progress: Arc::new(|_| ()),
            on_stop: None,
        })?;
        let ending = launched.tree.wait()?;
        let mut bytes = Vec::new();
        said.rewind()
            .and_then(|()| said.take(1 << 16).read_to_end(&mut bytes))
            .map_err(&unheard)?;
        Ok((
            ending.exit_code.filter(|_| !ending.timed_out),
            String::from_utf8_lossy(&bytes).into_owned(),
        ))
    }

    fn judge(&self, backend: Backend, attempt: Result<(Option<i32>, String)>) -> Finding {
        let (code, said) = match attempt {
            Ok((Some(0), _)) => return finding(self.subject, "works confined", None),
            Ok(ended) => ended,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return finding(
                    self.subject,
                    "not installed, or only from the Microsoft Store",
                    None,
                );
            }
            Err(error) => return failure(self.subject, &error),
        };
        let last_line = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("nothing");
        let (cause, remedy) = match (code.map(i32::cast_unsigned), self.unelevated_cause) {
            (None, _) => (
                "it did not finish".to_owned(),
                "run it under `hedgerow run` to see where it waits",
            ),
            (_, Some(cause)) if backend == Backend::Unelevated => (cause.to_owned(), SET_UP),
            (Some(FAILED_TO_INITIALISE), _) => (
                "it has no access to the window station or the desktop (0xC0000142)".to_owned(),
                NO_DESKTOP,
            ),
            _ if said.contains("ConstrainedLanguage") => (
                "it is in ConstrainedLanguage mode, which policy or an unwritable TEMP brings on"
                    .to_owned(),
                "leave TEMP to Hedgerow, or ask your administrator about AppLocker",
            ),
            (Some(code), _) => (
                format!("it ended with {code:#x} and said: {}", last_line.trim()),
                "check that it works unconfined; if it cannot read something, add --read",
            ),
        };
        finding(self.subject, format!("fails confined: {cause}"), Some(remedy))
    }
}
