//! `hedgerow setup`.

use std::io::{self, IsTerminal};
use std::process::{Command, ExitCode};

use hedgerow::text::printable;
use hedgerow::{Backend, Error, Result, setup};

use crate::setup_options::SetupFlags;
use crate::{output, refuse_inside_a_run};

const EXAMPLES: &str = "\
Examples:
  hedgerow setup --dry-run     See every change first
  hedgerow setup               One UAC prompt. Run it again to repair or update
  hedgerow setup --port 5432   Make a port available to --host-port and --publish";

/// Windows: prepare the elevated back end, which blocks the network and hides credentials
///
/// It adds two local accounts, a group, network filters and a folder in Program Files.
/// `hedgerow uninstall` removes them all.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Setup {
    #[command(flatten)]
    flags: SetupFlags,
}

impl Setup {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        refuse_inside_a_run("setup")?;
        // A closed stream must not stop the work half way.
        setup::install(&self.flags.into(), &|line| drop(output::print(printable(line))))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs setup if `backend` needs it and the user agrees. Otherwise the refusal that follows names
/// the command.
pub(crate) fn offer(backend: Backend) -> Result<()> {
    let can_ask = || io::stdin().is_terminal() && io::stderr().is_terminal();
    if !setup::is_needed(backend) || !can_ask() || std::env::var_os("HEDGEROW").is_some() {
        return Ok(());
    }
    output::say(
        "this machine needs `hedgerow setup` once. It adds two local accounts and network filters, \
         and Windows will ask for an administrator's consent.",
    );
    output::say("run it now? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(|error| Error::system("read the answer", error))?;
    if !["y", "yes"].iter().any(|yes| yes.eq_ignore_ascii_case(answer.trim())) {
        return Ok(());
    }
    // Standard output is the command's, and may be a file.
    let set_up = |program| Command::new(program).arg("setup").stdout(io::stderr()).status();
    match std::env::current_exe().and_then(set_up) {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => {
            Err(Error::refused("setup did not finish", "see above, then run `hedgerow setup`"))
        }
        Err(error) => Err(Error::system("start `hedgerow setup`", error)),
    }
}
