//! Preparing a machine for Hedgerow, and taking Hedgerow off it again.
//!
//! Only Windows needs preparing. There this module also holds the whole work of
//! `hedgerow-setup.exe` and `hedgerow-runner.exe`, which must lie beside your program.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{BackendName, Entry, Error, Folders, Result, TempStore, real_path};
#[cfg(windows)]
pub use hedgerow_windows::{Administration, administer, grant_reading, serve_as_runner};
pub use hedgerow_windows::{PortRange, SetupOptions};

use crate::backend;
use crate::prepare::scratch::removal;

/// Whether `backend` will refuse every command until [`install`] has run.
pub fn is_needed(backend: BackendName) -> bool {
    cfg!(windows) && backend::choose(backend).needs_setup()
}

/// Prepares Windows for the elevated back end, through one prompt for an administrator's consent,
/// and tells `report` of each step. On other systems it only reports that there is nothing to do.
pub fn install(options: &SetupOptions, report: &dyn Fn(&str)) -> Result<()> {
    #[cfg(windows)]
    return hedgerow_windows::setup(
        &hedgerow_policy::Sources::new(".").resolve()?,
        options,
        report,
    );
    #[cfg(not(windows))]
    {
        let _ = options;
        report("Only Windows needs setting up.");
        Ok(())
    }
}

/// Removes Hedgerow's state and every workspace's temp and cache folders, and on Windows undoes
/// the grants and the setup. The user's `config.toml` stays.
///
/// `report` hears of each step. With `dry_run` it hears what would go, and nothing changes.
pub fn uninstall(dry_run: bool, report: &dyn Fn(&str)) -> Result<()> {
    let folders = Folders::of_this_process()?;
    let mut doomed = backend::choose(BackendName::Auto).uninstall(&folders, dry_run, report)?;
    let config = folders.config_file();
    for scratch in real_path(&folders.scratch).read_dir().into_iter().flatten().flatten() {
        doomed.extend(TempStore::left_by(&scratch.path()).map(|store| store.path));
    }
    for folder in [&folders.state, &folders.scratch] {
        doomed.extend(all_but(&config, folder).map_err(|error| failure(folder, error))?);
    }
    doomed.dedup();
    if doomed.is_empty() {
        report("There is no state or cache to remove.");
    }
    // What cannot be removed does not keep the rest.
    let mut failures = Vec::new();
    for path in &doomed {
        if !dry_run && let Err(error) = removal::remove_path(path) {
            report(&format!("Could not remove {}", shown(path)));
            failures.push(failure(path, error));
            continue;
        }
        let verb = if dry_run { "Would remove" } else { "Removed" };
        report(&format!("{verb} {}", shown(path)));
    }
    // There the two have a parent of their own, which goes unless the user keeps files in it.
    if cfg!(windows) && !dry_run {
        let _ = folders.state.parent().map(std::fs::remove_dir);
    }
    if config.exists() {
        report(&format!("Your settings stay in {}", shown(&config)));
    }
    failures.into_iter().next().map_or(Ok(()), Err)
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

fn failure(path: &Path, cause: io::Error) -> Error {
    Error::system(format_args!("remove {}", shown(path)), cause)
        .with_remedy("end the runs that use it, check that you have access to it, and try again")
}
