//! `hedgerow uninstall`.

use std::process::ExitCode;

use hedgerow::Result;

use crate::{agents, output, refuse_inside_a_run};

const EXAMPLES: &str = "\
Examples:
  hedgerow uninstall --dry-run    See what would go
  hedgerow init claude --remove   Take an agent's hook out, before deleting the executable";

/// Remove Hedgerow's state, and every workspace's temp and cache folders
///
/// On Windows it also undoes the grants and the setup. Your config.toml and the executable stay.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Uninstall {
    /// Show what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Uninstall {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        refuse_inside_a_run("uninstall")?;
        // A closed stream must not stop the undoing half way.
        let report = |line: &str| drop(output::print(line));
        let agents_temp = agents::temp::remove_all(self.dry_run, &report);
        hedgerow::setup::uninstall(self.dry_run, &report).and(agents_temp)?;
        Ok(ExitCode::SUCCESS)
    }
}
