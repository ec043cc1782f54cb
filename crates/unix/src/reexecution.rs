//! Running the caller's own executable as a helper, so that embedders ship no second file.
//!
//! A library may run no code after forking its caller, which may have threads. So it executes the
//! caller's program again, and a function given to [`before_main!`](crate::before_main) takes that
//! process over when it finds a role in the environment.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use hedgerow_policy::{Error, Result};

use crate::sys::process;

/// Names a helper's role in its environment.
pub const ROLE: &str = "HEDGEROW_INTERNAL_HELPER";

/// The role that this process was executed for. A set-user-ID program takes no orders from
/// whoever started it.
pub fn role() -> Option<OsString> {
    std::env::var_os(ROLE).filter(|_| !process::has_gained_privileges())
}

/// The real path of the file that becomes a helper when it is executed with a role.
pub fn executable() -> Result<PathBuf> {
    let path = std::env::current_exe().and_then(std::fs::canonicalize);
    path.map_err(|error| Error::system("find this executable", error))
}

/// A command that starts a helper for `role`, which is also what `ps` calls it. The role is
/// all that it has in its environment.
pub fn command(role: &str) -> Result<Command> {
    let refuse = |cause| Err(Error::refused(cause, "run the `hedgerow` program with --report"));
    if !process::is_in_executable() {
        return refuse("Hedgerow is part of a shared library here, so it cannot be its own helper");
    }
    if process::has_gained_privileges() {
        return refuse("a set-user-ID or set-group-ID program cannot embed Hedgerow");
    }
    // On Linux, this leads to the running file even once an upgrade has replaced it.
    let file = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { executable()? };
    let mut command = Command::new(file);
    command.arg0(role).env_clear().env(ROLE, role);
    Ok(command)
}
