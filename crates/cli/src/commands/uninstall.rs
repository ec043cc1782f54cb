//! `hedgerow uninstall`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow::{Error, Result};
use hedgerow_policy::text::shown;
use hedgerow_policy::{Entry, Folders, real_path};

use crate::{output, refuse_inside_a_run};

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
        let folders = Folders::of_this_process()?;
        let mut doomed = hedgerow::selfcheck::uninstall(&folders, self.dry_run, &|line| {
            // A closed stream must not stop the undoing half way.
            let _ = output::print(line);
        })?;

        let config = folders.config_file();
        for folder in [&folders.state, &folders.scratch] {
            doomed.extend(all_but(&config, folder).map_err(|error| failure(folder, error))?);
        }
        doomed.dedup();
        if doomed.is_empty() {
            output::print("There is no state or cache to remove.")?;
        }
        // What cannot be removed does not keep the rest.
        let mut failures = Vec::new();
        for path in &doomed {
            if !self.dry_run
                && let Err(error) = remove(path)
            {
                output::print(format!("Could not remove {}", shown(path)))?;
                failures.push(failure(path, error));
                continue;
            }
            let verb = if self.dry_run { "Would remove" } else { "Removed" };
            output::print(format!("{verb} {}", shown(path)))?;
        }
        // There the two have a parent of their own, which goes unless the user keeps files in it.
        if cfg!(windows) && !self.dry_run {
            let _ = folders.state.parent().map(std::fs::remove_dir);
        }
        if config.exists() {
            output::print(format!("Your settings stay in {}", shown(&config)))?;
        }
        failures.into_iter().next().map_or(Ok(ExitCode::SUCCESS), Err)
    }
}

/// `folder` or, where the user's variables put `config` in it too, its other entries.
fn all_but(config: &Path, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let holds_config =
        |path: &Path| config.starts_with(path) || real_path(config).starts_with(real_path(path));
    match Entry::at(folder) {
        Entry::Absent => Ok(Vec::new()),
        _ if holds_config(folder) => {
            let entries = folder.read_dir()?.map(|entry| Ok(entry?.path()));
            entries.filter(|entry| !entry.as_deref().is_ok_and(holds_config)).collect()
        }
        _ => Ok(vec![folder.to_owned()]),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    hedgerow::internal::remove(&Dir::open_ambient_dir(parent, ambient_authority())?, name.as_ref())
}

fn failure(path: &Path, cause: io::Error) -> Error {
    Error::system(format_args!("remove {}", shown(path)), cause)
        .with_remedy("end the runs that use it, check that you have access to it, and try again")
}
