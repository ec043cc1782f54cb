//! A program that prints a secret. It runs unconfined, so no command may have had a hand in it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::LONGEST_VALUE;
use crate::paths::expansion::expand_path;
use crate::paths::links::follow_from;
use crate::text::{decode_lossy, shown};
use crate::{Access, Error, Policy, Result, Variables, same_variable};

/// Long enough to unlock a password manager.
const TIME_TO_PRINT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Program {
    pub(super) file: PathBuf,
    arguments: Vec<String>,
    /// The home folder, since many tools obey files in their current folder.
    folder: PathBuf,
    variables: Variables,
}

impl Program {
    /// Finds the program that `words` name, on the `PATH` in the caller's `variables`.
    pub(super) fn find(words: &[String], policy: &Policy, variables: &Variables) -> Result<Self> {
        let Some((name, arguments)) = words.split_first() else {
            return Err(Error::settings(
                "the command is empty",
                "name a program and its arguments",
            ));
        };
        let home = &policy.folders.home;
        let is_exposed = |path: &Path| {
            let path = follow_from(home, path);
            path.links.iter().chain([&path.real]).any(|place| {
                policy.paths.access(place) == Access::Write
                    || (place.starts_with(&policy.workspace)
                        && !home.starts_with(&policy.workspace))
            })
        };
        let mut variables = variables.clone();
        let mut search = None;
        for (_, path) in
            variables.iter_mut().filter(|(it, _)| same_variable(it, OsStr::new("PATH")))
        {
            let safe = std::env::split_paths(path).filter(|it| it.is_absolute() && !is_exposed(it));
            *path = std::env::join_paths(safe).unwrap_or_default();
            search = Some(path.clone());
        }
        let written = expand_path(name.as_ref(), true, &policy.folders)?;
        let file = which::which_in(&written, search, home).map_err(|_| {
            Error::settings(
                format!("cannot find the program {}", shown(&written)),
                "install it outside the workspace, or give its whole path",
            )
        })?;
        let named = arguments.iter().map(|word| home.join(word)).filter(|path| path.exists());
        if let Some(path) = named.chain([file.clone()]).find(|path| is_exposed(path)) {
            return Err(Error::refused(
                format!(
                    "{} would be used outside the sandbox, but a command can change it",
                    shown(&path)
                ),
                "move it out of the workspace and the writable roots",
            ));
        }
        Ok(Self { file, arguments: arguments.to_vec(), folder: home.clone(), variables })
    }

    /// What it prints. Its error output is dropped, as that may hold the value too.
    pub(super) fn output(&self) -> Result<String> {
        let failed = |why: &dyn std::fmt::Display| {
            Error::settings(
                format!("{} failed: {why}", shown(&self.file)),
                "run it yourself to see why",
            )
        };
        let mut child = Command::new(&self.file)
            .args(&self.arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.variables)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| failed(&error))?;
        match finish(&mut child) {
            Ok((status, printed)) if status.success() => Ok(decode_lossy(&printed)),
            Ok((status, _)) => Err(failed(&status)),
            Err(error) => {
                let _ = child.kill().and_then(|()| child.wait());
                Err(failed(&error))
            }
        }
    }
}

fn finish(child: &mut Child) -> io::Result<(ExitStatus, Vec<u8>)> {
    const MOST_PRINTED: usize = 2 * LONGEST_VALUE;
    let deadline = Instant::now() + TIME_TO_PRINT;
    let too_slow = || io::Error::other("it took more than a minute");
    let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let mut printed = Vec::new();
        sender.send(output.take(MOST_PRINTED as u64).read_to_end(&mut printed).map(|_| printed))
    })?;
    let printed = receiver.recv_timeout(TIME_TO_PRINT).map_err(|_| too_slow())??;
    if printed.len() == MOST_PRINTED {
        return Err(io::Error::other("it printed more than 16 KiB"));
    }
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok((status, printed));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(too_slow())
}
