//! `hedgerow completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use hedgerow::Result;

use crate::{Cli, output};

const EXAMPLES: &str = "\
Examples:
  hedgerow completions bash >~/.local/share/bash-completion/completions/hedgerow
  hedgerow completions fish >~/.config/fish/completions/hedgerow.fish
  hedgerow completions powershell | Out-String | Invoke-Expression";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "hedgerow", &mut script);
        output::print(String::from_utf8_lossy(&script).trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}
