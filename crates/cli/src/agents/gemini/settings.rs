//! Gemini CLI's settings files.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow::settings::{Folders, real_path};
use serde_json::Value;

use crate::agents::agent::path_variable;
use crate::agents::json_file::{Syntax, read_json};

const SYSTEM_FILE: &str = if cfg!(windows) {
    r"C:\ProgramData\gemini-cli\settings.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli/settings.json"
} else {
    "/etc/gemini-cli/settings.json"
};

pub(super) fn config_folder() -> Result<PathBuf> {
    let home = path_variable("GEMINI_CLI_HOME").unwrap_or(Folders::of_this_process()?.home);
    Ok(std::path::absolute(&home).unwrap_or(home).join(".gemini"))
}

/// The files that apply in `workspace`, weakest first.
pub(super) fn read(workspace: &Path) -> Result<Vec<(PathBuf, Value)>> {
    let system = path_variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(SYSTEM_FILE.into());
    let [user, project] =
        [config_folder()?, workspace.join(".gemini")].map(|folder| folder.join("settings.json"));
    let with_value = |path: PathBuf| read_json(&path, Syntax::Comments).map(|value| (path, value));
    [user, project, system].into_iter().map(with_value).collect()
}

/// The other folders that the user's own file adds to every workspace.
pub(super) fn included_folders(workspace: &Path) -> Result<Vec<PathBuf>> {
    let settings = read_json(&config_folder()?.join("settings.json"), Syntax::Comments)?;
    let home = Folders::of_this_process()?.home;
    let written = settings["context"]["includeDirectories"].as_array().into_iter().flatten();
    let folder = |path: &Path| match path.strip_prefix("~") {
        Ok(inside) => home.join(inside),
        Err(_) => workspace.join(path),
    };
    Ok(written.filter_map(Value::as_str).map(Path::new).map(folder).collect())
}

pub(super) fn is_on(value: &Value) -> bool {
    *value == true || value.as_str().is_some_and(|text| text != "false") || value["enabled"] == true
}

pub(super) fn is_trusted(workspace: &Path, files: &[(PathBuf, Value)]) -> Result<bool> {
    let mut outside = files.iter().filter(|(path, _)| !path.starts_with(workspace));
    if outside.any(|(_, value)| value["security"]["folderTrust"]["enabled"] == false)
        || std::env::var("GEMINI_CLI_TRUST_WORKSPACE").is_ok_and(|value| value == "true")
    {
        return Ok(true);
    }
    let list = path_variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH");
    let list = list.unwrap_or(config_folder()?.join("trustedFolders.json"));
    let list = read_json(&list, Syntax::Comments)?;
    let covering = list.as_object().into_iter().flatten().filter(|(folder, level)| {
        let folder = Path::new(folder);
        let top = folder.parent().filter(|_| *level == "TRUST_PARENT").unwrap_or(folder);
        workspace.starts_with(real_path(top))
    });
    let closest = covering.max_by_key(|(folder, _)| folder.len());
    Ok(closest.is_some_and(|(_, level)| *level != "DO_NOT_TRUST"))
}
