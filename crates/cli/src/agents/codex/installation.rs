//! Where Codex keeps its executable and its settings.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Folders, parse_toml, read_settings_text, real_path};
use hedgerow::{Error, Result};

use crate::agents::agent::path_variable;

pub(super) const WORD: &str = "codex";
/// The id of the environment that `init` adds.
pub(super) const ENVIRONMENT: &str = "hedgerow";

pub(super) fn home() -> Result<PathBuf> {
    let usual = || Folders::of_this_process().map(|folders| folders.home.join(".codex"));
    path_variable("CODEX_HOME").map_or_else(usual, Ok)
}

/// The `cwd` that stands for the session's folder, where Codex would have started a server.
pub(super) fn session_folder_marker() -> Result<PathBuf> {
    let home = std::path::absolute(home()?).map_err(|error| Error::system("find Codex", error))?;
    Ok(home.join("the-session-folder"))
}

/// The `.codex` folders that may hold settings of the project at `workspace`.
pub(super) fn project_folders(workspace: &Path) -> Result<Vec<PathBuf>> {
    let users = real_path(&home()?);
    let folders = workspace.ancestors().map(|folder| folder.join(".codex"));
    Ok(folders.filter(|folder| folder.is_dir() && real_path(folder) != users).collect())
}

/// The table in `file`, which is empty if there is no file.
pub(super) fn read_toml(file: &Path) -> Result<toml::Table> {
    parse_toml(&read_settings_text(file)?.unwrap_or_default(), file)
}

pub(super) fn path_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// The Codex that started this process.
pub(super) fn executable() -> Result<PathBuf> {
    let (folders, aliases) = (path_folders(), home()?.join("tmp"));
    // Codex links this name to itself, in a folder that it puts on `PATH`.
    let own = folders.iter().filter(|folder| real_path(folder).starts_with(real_path(&aliases)));
    let own = own.filter_map(|folder| folder.join("apply_patch").read_link().ok());
    let installed = which::which_all_global(WORD).into_iter().flatten();
    let installed = installed.filter(|file| file.is_absolute());
    own.chain(installed).find(|file| file.is_file()).ok_or_else(|| {
        Error::settings("cannot find Codex's executable", "put `codex` on your PATH")
    })
}
