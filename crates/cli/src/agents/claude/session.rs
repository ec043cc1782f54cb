//! Each session's workspace, which Claude Code tells its hooks but not its commands.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hedgerow::Result;
use hedgerow::settings::{Folders, real_workspace, write_atomically};
use hedgerow::text::digest;

use crate::agents::agent::path_variable;
#[cfg(unix)]
use crate::agents::claude::settings::config_folder;
use crate::agents::shell::path_text;

/// A session that goes on after this is recorded again by its next hook.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(super) fn id() -> String {
    std::env::var("CLAUDE_CODE_SESSION_ID").unwrap_or_default()
}

pub(super) fn record(workspace: &Path) -> Result<()> {
    let (Some(file), text) = (file()?, path_text(workspace)?) else { return Ok(()) };
    if std::fs::read_to_string(&file).is_ok_and(|recorded| recorded == text) {
        return Ok(());
    }
    write_atomically(&file, text.as_bytes())?;
    for entry in file.parent().and_then(|all| all.read_dir().ok()).into_iter().flatten().flatten() {
        let age = entry.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// Saves a script that is too long for a command line, where no command can change it.
pub(super) fn store_script(script: &str) -> Result<PathBuf> {
    let file = folder()?.join(digest(script.as_bytes()) + ".sh");
    write_atomically(&file, script.as_bytes()).map(|()| file)
}

fn folder() -> Result<PathBuf> {
    Ok(Folders::of_this_process()?.state.join("claude-sessions-v1"))
}

/// With hooks off, it is the folder of the session's first command, as none has yet moved.
pub(super) fn workspace() -> Result<PathBuf> {
    if let Some(recorded) = file()?.and_then(|file| std::fs::read_to_string(file).ok()) {
        return Ok(recorded.into());
    }
    let here = real_workspace(".".as_ref())?;
    record(&here).map(|()| here)
}

/// There is none inside a run, which cannot write one, and where any policy only narrows.
fn file() -> Result<Option<PathBuf>> {
    let folder = folder()?;
    let can_record = !id().is_empty() && std::env::var_os("HEDGEROW").is_none();
    Ok(can_record.then(|| folder.join(digest(id().as_bytes()))))
}

/// This session's folders in Claude Code's temp folder. They hold its scratchpad and the output
/// of its commands.
pub(super) fn temp_folders() -> Vec<PathBuf> {
    if id().is_empty() {
        return Vec::new();
    }
    let temp = path_variable("CLAUDE_CODE_TMPDIR");
    let projects = users_temp(temp).read_dir().into_iter().flatten().flatten();
    projects.map(|project| project.path().join(id())).filter(|folder| folder.is_dir()).collect()
}

#[cfg(unix)]
fn users_temp(chosen: Option<PathBuf>) -> PathBuf {
    use std::os::unix::fs::MetadataExt;

    let own_folder = config_folder().ok().and_then(|folder| folder.metadata().ok());
    let name = format!("claude-{}", own_folder.map_or(0, |found| found.uid()));
    let usual = if cfg!(target_os = "macos") { "/tmp".into() } else { std::env::temp_dir() };
    chosen.unwrap_or(usual).join(name)
}

#[cfg(not(unix))]
fn users_temp(chosen: Option<PathBuf>) -> PathBuf {
    chosen.unwrap_or_else(std::env::temp_dir).join("claude")
}
