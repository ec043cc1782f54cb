//! `hedgerow check`.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::ValueHint;
use hedgerow::Result;
use hedgerow::text::printable;

use crate::options::PolicyOptions;
use crate::output::{self, denials};

const EXAMPLES: &str = "\
Examples:
  hedgerow check write .git/config
  hedgerow check read ~/.ssh/config
  hedgerow check connect example.com:443 --profile online
  hedgerow check connect /run/docker.sock

Exit status:
  0    allowed
  1    denied
  125  Hedgerow failed";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Check {
    /// What the command would do
    action: Action,

    /// A path or, for `connect`, HOST[:PORT], a URL or the path of a socket
    #[arg(value_hint = ValueHint::AnyPath)]
    target: OsString,

    #[command(flatten)]
    options: PolicyOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    Read,
    Write,
    Connect,
}

impl Check {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let policy = self.options.resolve()?;
        policy.notices().for_each(output::say);
        let target = self.target.to_string_lossy();
        let (action, decision) = match self.action {
            Action::Read => ("read", policy.check_read(&self.target)),
            Action::Write => ("write", policy.check_write(&self.target)),
            Action::Connect if is_path(&target) => ("connect", policy.check_socket(&self.target)),
            Action::Connect => ("connect", policy.check_host(&target)?),
        };
        let what = printable(&format!("{action} {} ({})", decision.target, decision.rule));
        let Some(remedy) = &decision.remedy else {
            output::print(format!("allowed {what}"))?;
            return Ok(ExitCode::SUCCESS);
        };
        output::print(format!("denied {what}\n{}", denials::advice(remedy)))?;
        Ok(ExitCode::FAILURE)
    }
}

pub(crate) fn is_path(target: &str) -> bool {
    target.contains(['/', '\\']) && !target.contains("://")
}
