//! Rewriting Gemini CLI's shell calls so that its rules still judge the original text.
//!
//! It checks its rules only after the hook. But where a line starts a shell with `-c`, it checks
//! that script as if it were the call. So the line starts a script of ours that has a shell's name.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use serde_json::{Map, Value};

use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::gemini::settings::config_folder;
use crate::agents::shell::{Confined, Shell, path_text, posix_word, powershell_word, this_program};

pub(super) const TOOL: &str = "run_shell_command";

/// Ends the folder of every rewritten call. It is all of a call that the rules see both for the
/// line and for each command in it.
const MARK: &str = "/.";

/// Gemini CLI inspects a `bash.exe`. A plain `bash` it would strip off, and "always allow" would
/// then approve that name everywhere.
fn wrapper() -> Result<PathBuf> {
    Ok(config_folder()?.join("hedgerow").join("bash.exe"))
}

/// The files that `init` adds.
pub(super) fn files() -> Result<Vec<Edit>> {
    let mut files = Vec::new();
    let mut rules = REFUSING_RULES.replace("UNMARKED", &UNMARKED.join("|"));
    if cfg!(unix) {
        files.push(Edit::whole(wrapper()?, wrapper_script()?).executable());
        let start = toml::Value::from(line_start()?);
        rules += &ALLOWING_RULES.replace("START", &start.to_string());
    }
    files.push(Edit::whole(config_folder()?.join("policies").join("hedgerow.toml"), rules));
    Ok(files)
}

fn wrapper_script() -> Result<String> {
    Ok(format!(
        "#!/bin/sh\n\
         # Written by `hedgerow init gemini`. The arguments are -c -- SCRIPT WORKSPACE.\n\
         exec {} run --agent gemini --cd=\"${{4:?}}\" -- bash -c -- \"$3\"\n",
        posix_word(&this_program()?)
    ))
}

/// Calls without the mark. Rules see the fields in alphabetical order, each between NULs, and
/// their patterns have no negation.
const UNMARKED: [&str; 3] = [
    r#"\x00"dir_path":"(\.?|[^\x00]*([^.]|[^/]\.))"\x00"#,
    r#"\x00"(delay_ms|description)":[^\x00]*\x00\}"#,
    r#"\x00"(command|delay_ms|description)":[^\x00]*\x00,\x00"[e-z]"#,
];

const REFUSING_RULES: &str = r#"# Written by `hedgerow init gemini`.

# The hook ends each call's folder with "/.". Any other call of the model's would run unconfined.
[[rule]]
toolName = "run_shell_command"
argsPattern = 'UNMARKED'
decision = "deny"
priority = 999
denyMessage = "Hedgerow's hook did not run, so this command would not be confined. `hedgerow doctor` says why."

# A call with nothing but a command may also come from one of the user's custom commands.
[[rule]]
toolName = "run_shell_command"
argsPattern = '^\{\x00"command":[^\x00]*\x00\}$'
decision = "ask_user"
priority = 0
modes = ["yolo"]
"#;

const ALLOWING_RULES: &str = r#"
# These approve only what the hook adds. The command inside still needs an approval of its own.
[[rule]]
toolName = "run_shell_command"
commandPrefix = START
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowCommandSubstitution = true

[[rule]]
toolName = "run_shell_command"
commandRegex = 'exit"'
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
"#;

fn line_start() -> Result<String> {
    Ok(format!("{} -c --", posix_word(path_text(&wrapper()?)?)))
}

/// The input that runs `call`'s command confined.
pub(super) fn confined(call: &Call, workspace: &Path) -> Result<Map<String, Value>> {
    let script = call.text("command")?;
    let has_wrapper = std::fs::read_to_string(wrapper()?).ok() == Some(wrapper_script()?);
    let confined =
        Confined { agent: "gemini", workspace, shell: Shell::USUAL, is_read_only: false };
    // What follows `exit` is only for the rules to see. It is never the script itself, since
    // Gemini CLI puts the line between brackets, which the script could close.
    let (line, shown) = if cfg!(windows) {
        let line = confined.line(script)? + "; exit $LASTEXITCODE";
        (line, format!("powershell -Command {}", powershell_word(script)))
    } else if has_wrapper {
        let words = [script, path_text(workspace)?].map(posix_word);
        (format!("{} {}", line_start()?, words.join(" ")), leading_commands(script))
    } else {
        (confined.line(script)?, format!("bash.exe -c -- {}", posix_word(script)))
    };
    let line = if shown.is_empty() { line } else { format!("{line}\nexit\n{shown}") };
    let mut input = call.input_with("command", line);
    let folder = call.optional_text("dir_path")?.filter(|folder| !folder.is_empty());
    input.insert("dir_path".to_owned(), format!("{}{MARK}", folder.unwrap_or(".")).into());
    Ok(input)
}

/// The plain commands with which `script` starts, one on each line. Gemini CLI does not look into
/// a wrapper when it asks before a build whose files were edited, or offers "always allow".
fn leading_commands(script: &str) -> String {
    #[rustfmt::skip]
    const KEYWORDS: &[&str] = &[
        "if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done", "case",
        "in", "esac", "function", "coproc", "time",
    ];
    const LONGEST: usize = 2000;
    let is_separator = |c: char| "\n;&|".contains(c);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " ./_-:=@,+".contains(c);
    let script = script.replace(" 2>&1", "");
    let end =
        script.char_indices().find(|&(i, c)| i >= LONGEST || !(is_plain(c) || is_separator(c)));
    let plain = end.map_or(&*script, |(end, _)| {
        script[..end].trim_end_matches(|c| c != ' ' && !is_separator(c))
    });
    let commands = plain.split(is_separator).map(str::trim).filter(|command| !command.is_empty());
    let is_simple = |command: &&str| !KEYWORDS.contains(&command.split(' ').next().unwrap_or(""));
    Vec::from_iter(commands.take_while(is_simple)).join("\n")
}
