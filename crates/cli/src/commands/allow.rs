//! `hedgerow allow`.

use std::path::PathBuf;
use std::process::ExitCode;

use hedgerow::Result;

use crate::commands::allow_last::AllowLast;
use crate::commands::permission::Permission;
use crate::options::Workspace;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  hedgerow allow write ../assets          Always pass --write ../assets here
  hedgerow allow host example.com:443     Always pass --allow-host example.com:443 here
  hedgerow allow git commit
  hedgerow allow last                     Whatever the last denied run needed
  hedgerow allow -C ~/src/app host-port 5432

To take a permission back, delete its line from the file.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("folder", |folder| folder.global(true)))]
pub(crate) struct Allow {
    #[command(flatten)]
    workspace: Workspace,

    /// Save in FILE, in place of your config.toml
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,

    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Show the remedies of the last run that was denied something, and save the safe ones
    Last(AllowLast),
    #[command(flatten)]
    Named(Permission),
}

impl Allow {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let workspace = self.workspace.real_path()?;
        let config = self.config.as_deref();
        match self.what {
            What::Last(last) => last.execute(&workspace, config),
            What::Named(permission) => {
                output::print(permission.save(&workspace, config)?).map(|()| ExitCode::SUCCESS)
            }
        }
    }
}
