//! Finding the administrator's policy. Every public way to a policy passes through here.

pub(crate) mod log;

use std::io::{self, ErrorKind::NotFound};
use std::path::Path;

use hedgerow_policy::text::shown;
use hedgerow_policy::{Ceiling, Error, Folders, Result, Variables, read_settings_text};
#[cfg(unix)]
use hedgerow_unix::administrator;
#[cfg(windows)]
use hedgerow_windows::administrator;

/// This machine's, if it has one. One that cannot be relied on is an error, so that nothing runs.
pub(crate) fn load(variables: &Variables) -> Result<Option<Ceiling>> {
    let file = administrator::policy_file()
        .map_err(|error| Error::system("find the administrator's policy", error))?;
    if is_absent(&file) {
        return Ok(None);
    }
    read(&file, variables).map(Some).map_err(|error| {
        let remedy = format!("nothing runs until your administrator mends it: {}", error.remedy());
        error.with_remedy(remedy)
    })
}

/// A link that leads nowhere, or a folder that cannot be searched, is not an absence.
fn is_absent(file: &Path) -> bool {
    let is_missing = |path: &Path| path.symlink_metadata().is_err_and(|it| it.kind() == NotFound);
    file.parent().is_some_and(|folder| is_missing(folder) || (folder.is_dir() && is_missing(file)))
}

fn read(file: &Path, variables: &Variables) -> Result<Ceiling> {
    let unusable = |cause: io::Error| {
        Error::refused(
            format!("cannot rely on {}: {cause}", shown(file)),
            "everyone must be able to read it, and only administrators to change it or its folders",
        )
    };
    administrator::require_administrators_only(file).map_err(unusable)?;
    let text = read_settings_text(file)?.ok_or_else(|| unusable(NotFound.into()))?;
    let home = match administrator::account_home() {
        Some(home) => home,
        None => Folders::from_environment(variables)?.home,
    };
    Ceiling::parse(&text, file, &home)
}
