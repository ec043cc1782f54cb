//! `hedgerow setup`.

use std::process::ExitCode;

use hedgerow::Result;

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
        #[cfg(windows)]
        {
            let policy = hedgerow_policy::Sources::new(".").resolve()?;
            // A closed stream must not stop the work half way.
            let report = |line: &str| drop(output::print(hedgerow_policy::text::printable(line)));
            hedgerow_windows::setup(&policy, &self.flags.into(), &report)?;
        }
        #[cfg(not(windows))]
        output::print("Only Windows needs setting up.")?;
        Ok(ExitCode::SUCCESS)
    }
}
