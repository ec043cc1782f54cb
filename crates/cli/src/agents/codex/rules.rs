//! Asking Codex what the user's command rules say of a script.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hedgerow::settings::{read_settings_text, real_workspace};
use hedgerow::text::printable;
use hedgerow::{Error, Result};
use serde_json::Value;

use super::installation::{executable, home, project_folders};

/// Each costs a start of Codex.
const MOST_CHECKS: usize = 200;
const REMEDY: &str =
    "the user can run `hedgerow init codex`, after which Codex applies its rules itself";

/// Refuses `script` if a rule forbids one of its commands or asks about it, as a hook cannot ask.
pub(super) fn require_unopposed(script: &str, workspace: &Path) -> Result<()> {
    let (files, text) = opposing_files(workspace)?;
    let mut commands = commands_in(script);
    commands.retain(|words| {
        ['"', '\''].iter().any(|quote| text.contains(&format!("{quote}{}{quote}", words[0])))
    });
    if commands.len() > MOST_CHECKS {
        return Err(Error::refused("the script has too many commands to check", REMEDY));
    }
    for words in commands {
        let mut check = Command::new(executable().map_err(|error| error.with_remedy(REMEDY))?);
        check.args(["execpolicy", "check"]).stdin(Stdio::null());
        files.iter().for_each(|file| _ = check.arg("--rules").arg(file));
        let output = check.arg("--").args(&words).output();
        let output = output.map_err(|error| Error::system("check Codex's rules", error))?;
        let verdict = match serde_json::from_slice::<Value>(&output.stdout) {
            Ok(answer) if answer["decision"] == "forbidden" => "forbid",
            Ok(answer) if answer["decision"] == "prompt" => "ask about",
            Ok(_) => continue,
            Err(_) => "could not be checked for",
        };
        let cause = format!("the user's rules {verdict} `{}`", printable(&words.join(" ")));
        return Err(Error::refused(cause, REMEDY));
    }
    Ok(())
}

/// The files of rules that do more than allow, and all their text.
fn opposing_files(workspace: &Path) -> Result<(Vec<PathBuf>, String)> {
    let (mut files, mut all) = (Vec::new(), String::new());
    for folder in project_folders(&real_workspace(workspace)?)?.into_iter().chain([home()?]) {
        let listed = folder.join("rules").read_dir().into_iter().flatten().flatten();
        for file in listed
            .map(|entry| entry.path())
            .filter(|file| file.extension() == Some("rules".as_ref()))
        {
            let text = read_settings_text(&file)?.unwrap_or_default();
            if text.contains("forbidden") || text.contains("prompt") {
                all += &text;
                files.push(file);
            }
        }
    }
    Ok((files, all))
}

/// The words of all that may be a command in `script`, and of more besides. None is empty.
fn commands_in(script: &str) -> BTreeSet<Vec<String>> {
    let unquoted = script.replace("\\\n", "").replace(['"', '\'', '\\'], "");
    let mut commands = BTreeSet::new();
    for part in unquoted.split([';', '&', '|', '\n', '(', ')', '{', '}', '`']) {
        let words: Vec<&str> = part.split_whitespace().collect();
        let after_flag = (1..words.len()).filter(|at| ["-c", "-lc"].contains(&words[at - 1]));
        for start in after_flag.chain([0]).take(MOST_CHECKS) {
            let Some((program, arguments)) = words[start..].split_first() else { continue };
            for name in [*program, program.rsplit('/').next().unwrap_or(program)] {
                commands
                    .insert([name].iter().chain(arguments).map(|word| word.to_string()).collect());
            }
        }
    }
    commands
}
