//! The script in `CLAUDE_ENV_FILE`, which Claude Code puts at the start of each command.
//!
//! It confines the command where a project has taken both the prefix and the hook away.

use std::path::PathBuf;

use hedgerow::Result;

use crate::agents::agent::path_variable;
use crate::agents::claude::settings::Settings;
use crate::agents::claude::{prefix, session};
use crate::agents::json_file::JsonFile;
use crate::agents::shell::{path_text, posix_word, this_program};

const KEYS: &[&str] = &["env", "CLAUDE_ENV_FILE"];
const NAME: &str = "hedgerow-fallback.sh";

pub(super) fn path() -> Result<PathBuf> {
    Ok(prefix::path()?.with_file_name(NAME))
}

pub(super) fn script() -> Result<String> {
    let (hedgerow, mark) = (posix_word(&this_program()?), prefix::MARK);
    Ok(format!(
        r#"# Written by `hedgerow init claude`, for a project with another shell prefix and no hooks.
if [ -z "${{{mark}-}}" ] && ! {hedgerow} claude-has-hook; then
  exec {hedgerow} claude-shell -- "${{BASH_EXECUTION_STRING:-${{ZSH_EXECUTION_STRING:?}}}}"
fi
"#
    ))
}

/// Whether this session's commands pass the hook, which confines them if the prefix does not.
pub(crate) fn has_hook() -> Result<bool> {
    Ok(Settings::read(&session::workspace()?)?.disabling_hooks().is_none())
}

pub(super) fn is_in_force(settings: &Settings) -> Result<bool> {
    let own = path()?;
    Ok(settings.strongest(KEYS).is_some_and(|(_, named)| named.as_str() == own.to_str()))
}

/// A file of the user's own keeps its place, as there can be only one.
pub(super) fn add(file: &JsonFile) -> Result<()> {
    let named = file.value()[KEYS[0]][KEYS[1]].as_str().map(PathBuf::from);
    match named.or_else(|| path_variable(KEYS[1])) {
        Some(users) if !users.ends_with(NAME) => Ok(()),
        _ => file.set(KEYS, path_text(&path()?)?.into()),
    }
}

pub(super) fn remove(file: &JsonFile) {
    if file.value()[KEYS[0]][KEYS[1]].as_str().is_some_and(|named| named.ends_with(NAME)) {
        file.unset(KEYS);
    }
}
