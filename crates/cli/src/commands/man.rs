//! `hedgerow man`, for packagers.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use hedgerow::text::shown;
use hedgerow::{Error, Result};

use crate::Cli;

/// Write the manual pages
#[derive(clap::Args)]
pub(crate) struct Man {
    /// The folder to write them to
    folder: PathBuf,
}

impl Man {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .map_err(|error| Error::system(format_args!("fill {}", shown(&self.folder)), error))?;
        Ok(ExitCode::SUCCESS)
    }
}
