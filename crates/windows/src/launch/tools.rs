//! The real programs that the self-check and `hedgerow doctor` try.

use std::fs;
use std::path::{Path, PathBuf};

use hedgerow_backend::Description;
use hedgerow_backend::checkup::{Fallbacks, Trial};
use hedgerow_policy::{BackendName, Mode, Policy, Result, Use, real_path};

use super::program;
use super::start::launch_for;
use super::tree::Audience;
use super::trials::{Launcher, Task, try_in_turn};
use crate::plan::departures::probe;
use crate::plan::environment::Environment;
use crate::plumbing::failed;
use crate::win32::system;

pub(crate) const START_A_CHILD: &[&str] = &[
    "-NoProfile",
    "-NonInteractive",
    "-Command",
    r"$ErrorActionPreference = 'Stop'; & ($env:SystemRoot + '\System32\whoami.exe') | Out-Null; exit $LASTEXITCODE",
];
const FULL_LANGUAGE: &[&str] = &[
    "-NoProfile",
    "-NonInteractive",
    "-Command",
    "if ($ExecutionContext.SessionState.LanguageMode -ne 'FullLanguage') { throw 'ConstrainedLanguage' }",
];
const RUN_A_SCRIPT: &[&str] = &["-NoProfile", "-NonInteractive", "-File", "trial.ps1"];
/// Under this policy PowerShell looks the script's zone up, in settings that belong to a profile.
const RUN_A_LOCAL_SCRIPT: &[&str] =
    &["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "RemoteSigned", "-File", "trial.ps1"];
/// In PowerShell `npm` is a script, which the execution policy must let run.
const RUN_NPM: &[&str] = &["-NoProfile", "-NonInteractive", "-Command", "npm --version"];
const FORK_AND_PIPE: &[&str] = &["--noprofile", "--norc", "-c", "echo ok | (read line)"];
const MAKE_A_TEMP_FOLDER: &[&str] = &[
    "-I",
    "-c",
    "import os, tempfile; open(os.path.join(tempfile.mkdtemp(dir='.'), 'f'), 'w').close()",
];
const PIPE_TO_A_CHILD: &[&str] =
    &["-e", "require('child_process').execFileSync(process.execPath, ['-v'])"];

/// Starts programs that any account can read, until one fails. They show whether the forms that
/// `fallbacks` stand for work on this machine.
pub(crate) fn try_programs(like: &Description, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
    let under = |id, path: &str| system::known_folder(id).ok().map(|folder| folder.join(path));
    // `cmd.exe` starts without a desktop, and so shows nothing. This one imports user32.
    let whoami = |name| Task::new(name, under(system::SYSTEM, "whoami.exe"), &[]);
    let powershell = under(system::SYSTEM, r"WindowsPowerShell\v1.0\powershell.exe");
    let bash = under(system::PROGRAM_FILES, r"Git\bin\bash.exe");
    let mut tasks = vec![
        whoami(probe::USER32),
        Task { audience: Audience::UnseenTerminal, ..whoami(probe::TERMINAL) },
        Task::new(probe::POWERSHELL, powershell.clone(), START_A_CHILD),
    ];
    if like.policy.backend == BackendName::Elevated {
        tasks.push(Task::new(probe::GIT_BASH, bash, FORK_AND_PIPE));
        tasks.push(Task::new(probe::SCRIPT, powershell, RUN_A_LOCAL_SCRIPT));
    }
    try_in_turn(tasks, launch_for, like, fallbacks)
}

/// Tries each shell and tool that is installed. They run in a folder of their own, so that the
/// workspace needs no grant.
pub(crate) fn try_tools(
    launch: Launcher,
    like: &Description,
    fallbacks: &Fallbacks,
) -> Result<Vec<Trial>> {
    let policy = &*like.policy;
    let folder = [&policy.cache, &policy.temp].into_iter().try_for_each(fs::create_dir_all);
    let folder = folder.and_then(|()| tempfile::tempdir_in(&policy.temp));
    let folder = folder.map_err(failed("make a folder to try the tools in"))?;
    let environment = without_writable_programs(like.environment.iter().collect(), policy);
    let like = Description {
        environment: environment
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        ..Description::new(policy.for_trials(folder.path().to_owned()))
    };
    let try_one = |task: Task| {
        let tried = task.try_under(launch, &like, fallbacks);
        tried.unwrap_or_else(|refusal| task.failure(None, refusal.reason(), refusal.remedy()))
    };
    Ok(tools(&environment, folder.path()).into_iter().map(try_one).collect())
}

/// A tool that fails is run again unconfined, so it must not be one that a command has planted.
fn without_writable_programs(mut environment: Environment, policy: &Policy) -> Environment {
    let mut folders = environment.search_path();
    folders.retain(|folder| {
        policy.mode == Mode::DangerFullAccess
            || !policy.paths.allows(Use::Modify, &real_path(folder))
    });
    environment.set("PATH", std::env::join_paths(folders).unwrap_or_default());
    environment
}

fn tools(environment: &Environment, folder: &Path) -> Vec<Task> {
    let find = |name: &str| program::find(name.as_ref(), environment, folder).ok();
    let tool = |name, arguments| Task::new(name, find(name), arguments);
    let hard_unelevated = |cause, task| Task { unelevated_cause: Some(cause), ..task };
    let pipes = "the named pipes of its child processes grant their creator alone";
    vec![
        tool("cmd", &["/d", "/c", "echo ok>trial.txt"]),
        tool("powershell", FULL_LANGUAGE),
        Task::new("ps1", find("powershell"), RUN_A_SCRIPT),
        tool("pwsh", FULL_LANGUAGE),
        Task::new("git-bash", find("git").and_then(|git| bash_beside(&git)), FORK_AND_PIPE),
        tool("git", &["init", "--quiet", "trial"]),
        hard_unelevated(
            "mkdtemp makes a folder that grants its owner alone",
            tool("python", MAKE_A_TEMP_FOLDER),
        ),
        hard_unelevated(pipes, tool("node", PIPE_TO_A_CHILD)),
        Task::new("npm", find("npm").and(find("powershell")), RUN_NPM),
        tool("cargo", &["--version"]),
    ]
}

/// The `bash` on `PATH` is usually WSL's.
fn bash_beside(git: &Path) -> Option<PathBuf> {
    let folders = git.ancestors().skip(1).take(3);
    folders.map(|folder| folder.join(r"bin\bash.exe")).find(|bash| bash.is_file())
}
