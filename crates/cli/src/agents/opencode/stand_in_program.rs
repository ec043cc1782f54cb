//! opencode's stand-in for PowerShell. Windows starts no script as a shell, so it is a copy of
//! Hedgerow under that shell's name.
//!
//! The copy only hands over to the installed Hedgerow, which a file beside it names. So it does
//! not matter if an upgrade leaves it behind.

use std::path::{Path, PathBuf};
use std::process::{self, Command};

use hedgerow::text::shown;
use hedgerow::{Error, Result};

use crate::agents::agent::path_variable;
use crate::agents::edit::Edit;
use crate::agents::shell::{is_installed, this_program};

const NAMES: [&str; 2] = ["pwsh", "powershell"];
const POINTER: &str = "hedgerow-path.txt";

/// opencode tells the model by this name which PowerShell to write for.
pub(super) fn path_in(folder: &Path) -> PathBuf {
    let paths = NAMES.map(|name| folder.join(format!("{name}.exe")));
    let made = paths.iter().find(|path| path.is_file());
    made.unwrap_or(&paths[usize::from(!is_installed(NAMES[0]))]).clone()
}

pub(super) fn edits(folder: &Path) -> Result<Vec<Edit>> {
    Ok(vec![
        Edit::whole(folder.join(POINTER), this_program()?),
        Edit::copy_of_hedgerow(path_in(folder)),
    ])
}

/// If this process is such a copy, does its work and exits.
pub(crate) fn serve_if_one() {
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let stem = called.file_stem().unwrap_or_default();
    let Some(shell) = NAMES.into_iter().find(|name| stem.eq_ignore_ascii_case(name)) else {
        return;
    };
    let code = hand_over(shell).unwrap_or_else(|error| {
        crate::output::say(&error);
        error.exit_code().into()
    });
    // An `ExitCode` would keep only the lowest byte.
    process::exit(code)
}

fn hand_over(shell: &str) -> Result<i32> {
    let failed = |what: &Path, error| {
        Error::system(format_args!("use {}", shown(what)), error)
            .with_remedy("the user must run `hedgerow init opencode`, and restart opencode")
    };
    let mut command = if std::env::var("HEDGEROW_OPENCODE_CALLER").is_ok_and(|it| it == "user") {
        // By its name alone, Windows would find this copy first.
        Command::new(
            which::which_global(shell).map_err(|_| {
                Error::settings(format!("cannot find {shell}"), "put it on your PATH")
            })?,
        )
    } else {
        let pointer = PathBuf::from(this_program()?).with_file_name(POINTER);
        let hedgerow = std::fs::read_to_string(&pointer).map_err(|e| failed(&pointer, e))?;
        let workspace = path_variable("HEDGEROW_OPENCODE_WORKSPACE").unwrap_or_else(|| ".".into());
        let mut command = Command::new(hedgerow);
        command.args(["run", "--agent", "opencode", "--cd"]).arg(workspace).args(["--", shell]);
        command
    };
    let status = command.args(std::env::args_os().skip(1)).status();
    let status = status.map_err(|error| failed(command.get_program().as_ref(), error))?;
    Ok(status.code().unwrap_or(crate::FAILED.into()))
}
