//! The program in `CLAUDE_CODE_SHELL_PREFIX`, which gets each whole shell line as its argument.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use hedgerow::Result;

use crate::agents::agent::path_variable;
use crate::agents::claude::session;
use crate::agents::claude::settings::config_folder;
use crate::agents::shell::{posix_word, this_program};

pub(super) const VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// Holds the prefix that the user had before `init`.
pub(super) const USERS_OWN: &str = "HEDGEROW_USERS_SHELL_PREFIX";
/// Claude Code starts MCP servers with the prefix and no shell, which a script on Windows needs.
pub(super) const IS_USABLE: bool = cfg!(unix);

/// A variable of the shell that runs a line confined.
pub(super) const MARK: &str = "hedgerow_confines";

const NAME: &str = "hedgerow-shell";
/// Each of the model's lines ends with this and a file, from which Claude Code learns of a `cd`.
const SAVES_FOLDER: &str = " && pwd -P >| ";

pub(super) fn path() -> Result<PathBuf> {
    let folder = config_folder()?;
    Ok(std::path::absolute(&folder).unwrap_or(folder).join(NAME))
}

pub(super) fn is_hedgerows(prefix: &str) -> bool {
    Path::new(prefix).ends_with(NAME)
}

/// Whether the Claude Code that started this hook sends its commands through Hedgerow.
pub(super) fn is_in_force() -> bool {
    IS_USABLE && path_variable(VARIABLE).is_some_and(|named| path().is_ok_and(|own| own == named))
}

/// The prefix must be one path, as it also starts MCP servers. Hence a script.
pub(super) fn script() -> Result<String> {
    let hedgerow = posix_word(&this_program()?);
    Ok(format!(
        r#"#!/bin/sh
# Written by `hedgerow init claude`. Claude Code passes every shell line to this script.

# Only the user's hooks, status line and MCP servers are told the project. They run as before.
is_users=
case $1 in
*'{SAVES_FOLDER}'*) ;;
*) [ -z "${{CLAUDE_PROJECT_DIR-}}" ] || is_users=1 ;;
esac
if [ -n "${{{USERS_OWN}-}}" ]; then
  # The user's own prefix comes first. It is a program, perhaps followed by options.
  line=$1 program=${{{USERS_OWN}%% -*}}
  options=${{{USERS_OWN}#"$program"}}
  quoted() {{ printf "'%s'" "$(printf %s "$1" | command -p sed "s/'/'\\\\''/g")"; }}
  [ "$is_users" ] || line="$(quoted {hedgerow}) claude-shell -- $(quoted "$1")"
  # shellcheck disable=SC2086
  exec "$program" $options "$line"
fi
[ "$is_users" ] && exec /bin/sh -c "$1"
exec {hedgerow} claude-shell -- "$1"
"#
    ))
}

/// How one line runs confined.
pub(crate) struct Launch {
    /// The arguments of `hedgerow run`.
    pub(crate) arguments: Vec<OsString>,
    /// It must stay open for the run.
    _folder_file: Option<File>,
}

pub(crate) fn launch(line: &str) -> Result<Launch> {
    let mut arguments: Vec<OsString> = vec!["--agent=claude".into(), "--cd".into()];
    arguments.push(session::workspace()?.into());
    for folder in session::temp_folders() {
        let scratchpad = folder.join("scratchpad");
        arguments.extend(["--read".into(), folder.into()]);
        if scratchpad.is_dir() {
            arguments.extend(["--write".into(), scratchpad.into()]);
        }
    }
    let (line, folder_file) = match through_descriptor(line) {
        Some((line, file, number)) => {
            arguments.push(format!("--keep-fd={number}").into());
            (line, Some(file))
        }
        None => (line.to_owned(), None),
    };
    // Claude Code sets this to the shell that it wrote the line for.
    let shell =
        path_variable("SHELL").filter(|path| path.ends_with("bash") || path.ends_with("zsh"));
    arguments.extend(["--".into(), shell.unwrap_or_else(|| "bash".into()).into()]);
    arguments.extend(["-c".into(), "--".into(), format!("{MARK}=1; {line}").into()]);
    Ok(Launch { arguments, _folder_file: folder_file })
}

/// The line's last step writes outside the sandbox. So that file is opened here, and the step gets
/// a descriptor, which is closed for the command itself.
#[cfg(unix)]
fn through_descriptor(line: &str) -> Option<(String, File, i32)> {
    use std::os::fd::AsRawFd;

    let (command, written) = line.rsplit_once(SAVES_FOLDER)?;
    let path = Path::new(written.trim_matches('\''));
    let name = path.file_name()?.to_str()?;
    if !(path.is_absolute() && name.starts_with("claude-") && name.ends_with("-cwd")) {
        return None;
    }
    // The names are short enough to recur, and a link there must not be followed.
    let _ = std::fs::remove_file(path);
    let file = File::create_new(path).ok()?;
    // Shells take only one digit.
    let number = Some(file.as_raw_fd()).filter(|number| *number < 10)?;
    Some((format!("{{ {command}\n}} {number}>&- && pwd -P >&{number}"), file, number))
}

#[cfg(not(unix))]
fn through_descriptor(_line: &str) -> Option<(String, File, i32)> {
    None
}
