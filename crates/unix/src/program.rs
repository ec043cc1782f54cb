//! A command's start and end: which file it names, and what its wait status means.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use hedgerow_backend::Ending;
use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, ErrorKind, Result};
use rustix::fs::Access;
use rustix::io::Errno;

/// Where `execvp` looks when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// Refuses a descriptor to keep that this process does not have.
pub fn require_open(numbers: &[i32]) -> Result<()> {
    numbers.iter().find(|number| !crate::sys::is_open(**number)).map_or(Ok(()), |closed| {
        Err(Error::settings(
            format!("descriptor {closed} is not open"),
            "give --keep-fd one that is",
        ))
    })
}

/// The file that `execvp` would run for `program`, given this environment and folder.
///
/// The result always holds a slash. It is relative to `current_dir` where `program` or the
/// entry of `PATH` is, so that a script sees the `$0` that it would see outside.
pub fn find_program(
    program: &OsStr,
    environment: &BTreeMap<OsString, OsString>,
    current_dir: &Path,
) -> Result<PathBuf> {
    if has_slash(program) {
        return check_executable(&current_dir.join(program))
            .map(|()| program.into())
            .map_err(|error| exec_error(program, &error));
    }
    let mut failure = io::Error::from(Errno::NOENT);
    if !program.is_empty() {
        let search = environment.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), |p| &**p);
        for folder in std::env::split_paths(search) {
            let folder = if folder.as_os_str().is_empty() { ".".into() } else { folder };
            let candidate = folder.join(program);
            let file = current_dir.join(&candidate);
            match check_executable(&file) {
                Ok(()) => return Ok(candidate),
                // A folder that cannot be searched is no sign that the program is in it.
                Err(error) if file.exists() => failure = error,
                Err(_) => {}
            }
        }
    }
    Err(exec_error(program, &failure))
}

/// Why `program` could not be executed: "not found" (127) or "not executable" (126).
pub fn exec_error(program: &OsStr, source: &io::Error) -> Error {
    let name = shown(program.as_ref());
    let (kind, remedy) = match source.kind() {
        io::ErrorKind::NotFound => (
            ErrorKind::NotFound,
            "check its spelling and PATH, and that a script's interpreter is installed",
        ),
        io::ErrorKind::ArgumentListTooLong => {
            (ErrorKind::NotExecutable, "pass fewer or shorter arguments and variables")
        }
        _ => (ErrorKind::NotExecutable, "check that it is a program that you may execute"),
    };
    if kind == ErrorKind::NotFound && !has_slash(program) {
        return Error::new(kind, format!("{name}: command not found"), remedy);
    }
    Error::new(kind, format!("cannot execute {name}: {source}"), remedy)
}

/// How a command ended, from its wait status.
pub fn ending(status: ExitStatus, timed_out: bool) -> Ending {
    Ending { exit_code: status.code(), signal: status.signal(), timed_out }
}

fn has_slash(program: &OsStr) -> bool {
    program.as_encoded_bytes().contains(&b'/')
}

fn check_executable(file: &Path) -> io::Result<()> {
    if !file.metadata()?.is_file() {
        return Err(Errno::ACCESS.into());
    }
    Ok(rustix::fs::access(file, Access::EXEC_OK)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn searches_as_execvp_does() {
        let top = tempfile::tempdir().unwrap();
        for (file, mode) in [("plain/tool", 0o644), ("bin/tool", 0o755), ("here", 0o755)] {
            let file = top.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(&file, "").unwrap();
            std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        }
        for (program, search, expected) in [
            ("tool", "absent:plain:bin", Ok("bin/tool")),
            ("here", "bin:", Ok("./here")),
            ("bin/tool", "plain", Ok("bin/tool")),
            ("tool", "plain:absent", Err(126)),
            ("plain/tool", "bin", Err(126)),
            ("./bin", "bin", Err(126)),
            ("here", "bin", Err(127)),
            ("./absent", "bin", Err(127)),
            ("", "bin", Err(127)),
        ] {
            let environment = BTreeMap::from([("PATH".into(), search.into())]);
            let found = find_program(program.as_ref(), &environment, top.path());
            assert_eq!(found.map_err(|e| e.exit_code()), expected.map(PathBuf::from), "{program}");
        }
        assert!(find_program("sh".as_ref(), &BTreeMap::new(), top.path()).unwrap().is_absolute());
    }
}
