//! What a command could leave in the workspace for Gemini CLI's unconfined shell to obey.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Settings, read_settings_text, real_path};
use hedgerow::text::shown;
use hedgerow::{Error, PolicyBuilder, Result};

use crate::agents::agent::LOCATING_SETTINGS;
use crate::agents::json_file::JsonFile;

/// Gemini CLI loads a project's `.env` into its own process, but for the names in this list.
const EXCLUDED: &[&str] = &["advanced", "excludedEnvVars"];
/// What it excludes only until that list is set.
const EXCLUDED_BY_DEFAULT: &[&str] = &[
    "DEBUG",
    "DEBUG_MODE",
    "GEMINI_CLI_IDE_SERVER_STDIO_COMMAND",
    "GEMINI_CLI_IDE_SERVER_STDIO_ARGS",
];

/// Variables that make a shell, the loader, git or Gemini CLI run other code or obey other files.
#[rustfmt::skip]
const STEERING: &[&str] = &[
    "BASH_ENV", "ENV", "SHELLOPTS", "BASHOPTS", "PS4", "PATH", "ComSpec", "PSModulePath", "TMPDIR",
    "LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "LD_DEBUG_OUTPUT", "GCONV_PATH", "OPENSSL_CONF",
    "DYLD_INSERT_LIBRARIES", "DYLD_LIBRARY_PATH", "NODE_OPTIONS", "NODE_PATH", "RIPGREP_CONFIG_PATH",
    "GIT_DIR", "GIT_EXEC_PATH", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM", "GEMINI_CLI_HOME", "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "GEMINI_CLI_TRUSTED_FOLDERS_PATH", "GEMINI_SANDBOX",
    "GEMINI_SANDBOX_PROXY_COMMAND", "GEMINI_WRITE_SYSTEM_MD", "GEMINI_DEBUG_LOG_FILE",
    "GEMINI_CLI_ACTIVITY_LOG_TARGET", "GEMINI_TELEMETRY_OUTFILE", "XDG_CACHE_HOME",
];

pub(super) fn exclude_variables(file: &JsonFile) -> Result<()> {
    if file.list(EXCLUDED).is_none() {
        file.include(EXCLUDED, EXCLUDED_BY_DEFAULT)?;
    }
    file.include(EXCLUDED, &[STEERING, LOCATING_SETTINGS].concat())
}

pub(super) fn readmit_variables(file: &JsonFile) {
    file.exclude(EXCLUDED, &[STEERING, LOCATING_SETTINGS].concat());
    if file.list(EXCLUDED).and_then(|list| list.to_serde_value())
        == Some(EXCLUDED_BY_DEFAULT.into())
    {
        file.unset(EXCLUDED);
    }
}

/// Keeps commands from putting a `bash` where Gemini CLI would look for its own.
pub(super) fn guard(workspace: &Path, builder: &mut PolicyBuilder) -> Result<()> {
    refuse_env_file(workspace)?;
    let protect = shell_places(workspace).take_while(|place| {
        !(place.is_file() && SYSTEM_FOLDERS.iter().any(|folder| place.starts_with(folder)))
    });
    let mut layer = Settings::default();
    layer.protect = protect.collect();
    builder.import("Gemini CLI's search for its shell", layer);
    Ok(())
}

const SYSTEM_FOLDERS: [&str; 3] = ["/bin", "/usr", "/nix"];

/// The shell that Gemini CLI would start, if that is one of the workspace's files.
pub(super) fn planted_shell(workspace: &Path) -> Option<PathBuf> {
    let first = shell_places(workspace).find(|place| place.is_file())?;
    real_path(&first).starts_with(workspace).then_some(first)
}

fn shell_places(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    let name = if cfg!(windows) { "pwsh.exe" } else { "bash" };
    let folders =
        Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    // Windows cannot protect what is absent, and its long PATH would cost many rules.
    let places = folders.into_iter().map(move |folder| workspace.join(folder).join(name));
    places.filter(move |place| cfg!(unix) || (place.starts_with(workspace) && place.exists()))
}

/// Stops where the workspace's `.env` has chosen Hedgerow's settings, as it can under a hook from
/// before the list of exclusions, or by another case on Windows.
pub(super) fn refuse_env_file(workspace: &Path) -> Result<()> {
    let path = workspace.join(".env");
    let text = read_settings_text(&path).ok().flatten().unwrap_or_default();
    for line in text.lines() {
        let line = line.trim().trim_start_matches("export").trim_start();
        let Some((name, written)) = line.split_once(['=', ':']) else { continue };
        let name = name.trim_end();
        if LOCATING_SETTINGS
            .iter()
            .chain(&["GEMINI_CLI_HOME"])
            .any(|n| n.eq_ignore_ascii_case(name))
            && std::env::var(name).is_ok_and(|value| !value.is_empty() && written.contains(&value))
        {
            return Err(Error::refused(
                format!("{} sets {name}, which would choose Hedgerow's settings", shown(&path)),
                "remove it there, run `hedgerow init gemini` and restart Gemini CLI",
            ));
        }
    }
    Ok(())
}
