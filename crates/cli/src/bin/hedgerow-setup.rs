//! `hedgerow-setup.exe`: the only part of Hedgerow that runs as an administrator.

#[path = "../setup_options.rs"]
mod setup_options;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

const FAILED: u8 = 125;

/// Set up, or remove, one user's sandbox accounts and network filters on Windows
///
/// `hedgerow setup` starts this for you. An administrator's script may run it directly, from a
/// folder that also holds hedgerow-runner.exe.
#[derive(Parser)]
#[command(name = "hedgerow-setup", version)]
struct Cli {
    /// Whose sandbox it is, by name or SID [default: whoever runs this]
    #[arg(long)]
    user: Option<String>,

    /// Remove the setup. The user should run `hedgerow uninstall` instead, which also restores
    /// their files' permissions
    #[arg(long, conflicts_with_all = ["ports", "forget_ports", "account_filters_only"])]
    remove: bool,

    #[command(flatten)]
    flags: setup_options::SetupFlags,

    /// Report to the hedgerow.exe that waits on this pipe
    #[arg(long, hide = true)]
    caller: Option<u128>,

    /// Grant the read access that is noted in this state folder, as the user
    #[arg(long, hide = true, exclusive = true)]
    grant_reading: Option<PathBuf>,
}

impl Cli {
    #[cfg(windows)]
    fn execute(self) -> hedgerow::Result<()> {
        let Self { user, remove, flags, caller, grant_reading } = self;
        if let Some(state) = grant_reading {
            return hedgerow::setup::grant_reading(&state);
        }
        let mut task = hedgerow::setup::Administration::default();
        (task.user, task.remove, task.options, task.caller) = (user, remove, flags.into(), caller);
        hedgerow::setup::administer(&task, &|step| drop(writeln!(io::stdout(), "{step}")))
    }

    #[cfg(not(windows))]
    fn execute(self) -> hedgerow::Result<()> {
        Err(hedgerow::Error::refused("only Windows needs setting up", "use `hedgerow run`"))
    }
}

fn main() -> ExitCode {
    let Err(error) = Cli::parse().execute() else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "hedgerow-setup: {error}");
    FAILED.into()
}
