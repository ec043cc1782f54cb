//! `hedgerow doctor`.

use std::process::ExitCode;

use hedgerow::text::printable;
use hedgerow::{Result, doctor};

use crate::options::PolicyOptions;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  hedgerow doctor                      Does the sandbox hold on this machine?
  hedgerow doctor --backend landlock   Would it without user namespaces?
  hedgerow doctor --json               All that a bug report needs

Exits with 1 if commands cannot run, if a probe shows less than the back end claims, or on
Windows if an installed shell or tool works only outside the sandbox.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Windows: first restore the access that the writable roots' files lack
    #[arg(long)]
    fix: bool,

    #[command(flatten)]
    options: PolicyOptions,
}

impl Doctor {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let policy = self.options.resolve()?;
        if self.fix {
            crate::refuse_inside_a_run("doctor --fix")?;
            doctor::repair(&policy, &|step| output::say(printable(step)))?;
        }
        let mut diagnosis = doctor::diagnose(&policy);
        crate::agents::add_findings(policy.workspace(), &mut diagnosis);
        output::print(if self.json { output::json(&diagnosis)? } else { diagnosis.to_string() })?;
        Ok(if diagnosis.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
