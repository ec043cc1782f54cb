//! GitHub Copilot CLI, which takes its shell from a variable and has a hook for its other tools.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Folders, real_path};
use hedgerow::text::shown;
use hedgerow::{Error, PolicyBuilder, Result};
use serde_json::{Value, json};

use crate::agents::agent::{Agent, Gap, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::file_tools::{FileTools, Tool};
use crate::agents::json_file::{Syntax, read_json};
use crate::agents::shell::{Shell, path_text, posix_word};
use crate::agents::stand_in_shell::StandInShell;
use crate::agents::temp;
use crate::user_file;

const WORD: &str = "copilot";
const EVENT: &str = "preToolUse";
const SHELL_VARIABLE: &str = "COPILOT_BASH_PATH";
/// Ends the line in the user's shell's start-up file.
const MARK: &str = "# Added by `hedgerow init copilot`.";
/// A hook that times out lets the call through.
const HOOK_TIMEOUT_SECONDS: u32 = 600;

const TREES: &[&str] = &["path", "paths"];
const PATCH: &str = "input";

pub(super) struct Copilot;

impl Agent for Copilot {
    fn word(&self) -> &'static str {
        WORD
    }

    fn title(&self) -> &'static str {
        "Copilot CLI"
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        if cfg!(windows) {
            let refuse = |_: &str| {
                Err(Error::refused(
                    "on Windows, Copilot CLI has no way to hand over its commands and keep your rules",
                    "start the agent itself with `hedgerow run`, or give it `hedgerow mcp`",
                ))
            };
            return Ok(vec![Edit::text(stand_in_path()?, refuse, |text| Ok(text.to_owned()))]);
        }
        let stand_in = StandInShell {
            agent: WORD,
            shell: "bash",
            // It also starts hooks with this shell, and a login shell to learn the user's variables.
            is_users: r#"[ -z "$COPILOT_AGENT_SESSION_ID" ] && { [ -n "$COPILOT_PROJECT_DIR" ] || [ "$1" = -l ]; }"#,
            workspace: ".",
        };
        let hook = json!({
            "type": "command", "bash": Shell::Bash.calling_hook(WORD)?, "timeoutSec": HOOK_TIMEOUT_SECONDS,
        });
        let hooks = format!("{:#}\n", json!({ "version": 1, "hooks": { EVENT: [hook] } }));
        Ok(vec![
            stand_in.edit(stand_in_path()?)?,
            Edit::whole(home()?.join("hooks/hedgerow.json"), hooks),
            start_up_line()?,
        ])
    }

    fn advice(&self) -> &'static str {
        "Open a new terminal and start Copilot CLI there, with its own sandbox off.\n\
         Your rules stay as they are. Your MCP servers and other hooks are not confined."
    }

    fn add_limits(&self, builder: &mut PolicyBuilder) -> Result<()> {
        temp::keep_inside_tmp(builder)
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        let call = read_call(input)?;
        let tool = match &*call.tool_name {
            "bash" | "powershell" => return require_stand_in(&call.tool_name).map(|()| None),
            "view" | "show_file" => Tool::Read(&["path"]),
            "str_replace_editor" if call.text("command")? == "view" => Tool::Read(&["path"]),
            "create" | "edit" | "str_replace_editor" => Tool::Write(&["path"]),
            "apply_patch" => Tool::Patch(&[PATCH, "patch"]),
            "glob" => Tool::Glob(TREES),
            "grep" | "rg" => Tool::Search { trees: TREES, only: "glob" },
            "web_fetch" => Tool::Fetch,
            _ => return Ok(None),
        };
        // No tool of the model's changes the session's folder.
        let policy = self.policy(&Path::new(".").join(&call.cwd))?;
        let tools = FileTools {
            policy: &policy,
            plan_folders: &[real_path(&home()?).join("session-state")],
        };
        Ok(tools.judge(tool, &call)?.map(|mut input| match tool {
            Tool::Patch(_) if input.len() == 1 => {
                json!({ "modifiedArgs": input.values_mut().next() })
            }
            _ => json!({ "modifiedArgs": input }),
        }))
    }

    fn refusal(&self, reason: &str) -> Option<Value> {
        Some(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
    }

    fn gaps(&self, workspace: &Path) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        if let Err(error) = require_stand_in("bash") {
            let detail =
                format!("commands are refused if it is started from here, as {}", error.reason());
            gaps.push(Gap { detail, remedy: "open a new terminal".to_owned() });
        }
        let mut files = vec![home()?.join("settings.json"), home()?.join("config.json")];
        let root = workspace.ancestors().find(|folder| folder.join(".git").exists());
        for folder in
            [".github/copilot", ".claude"].map(|name| root.unwrap_or(workspace).join(name))
        {
            files.extend(["settings.json", "settings.local.json"].map(|name| folder.join(name)));
        }
        for file in files {
            if read_json(&file, Syntax::Comments)?["disableAllHooks"] == true {
                gaps.push(Gap {
                    detail: "file tools are NOT confined, as hooks are off".to_owned(),
                    remedy: format!("remove `disableAllHooks` from {}", shown(&file)),
                });
            }
        }
        Ok(gaps)
    }
}

fn read_call(mut input: Value) -> Result<Call> {
    let arguments = match input.get_mut("toolArgs").map(Value::take) {
        // JSON once more, or a bare patch.
        Some(Value::String(text)) => serde_json::from_str(&text).unwrap_or(json!({ PATCH: text })),
        other => other.filter(|value| !value.is_null()).unwrap_or(json!({})),
    };
    let cwd = input["cwd"].as_str().unwrap_or_default();
    Call::read(
        json!({ "tool_name": input["toolName"], "tool_input": arguments, "cwd": cwd }),
        EVENT,
    )
}

/// Refuses a command unless Copilot will give it to the stand-in.
fn require_stand_in(tool: &str) -> Result<()> {
    let path = stand_in_path()?;
    // Copilot passes over one that it cannot start.
    let is_used =
        path_variable(SHELL_VARIABLE).is_some_and(|named| real_path(&named) == real_path(&path));
    if tool == "bash" && is_used && user_file::is_executable(&path) {
        return Ok(());
    }
    Err(Error::refused(
        format!("{SHELL_VARIABLE} does not name the script {}", shown(&path)),
        "the user must run `hedgerow init copilot`, and start Copilot CLI from a new terminal",
    ))
}

/// Copilot has no setting for its shell, so the user's own shell sets the variable.
fn start_up_line() -> Result<Edit> {
    let home = Folders::of_this_process()?.home;
    let shell = path_variable("SHELL").unwrap_or_default();
    let file = if shell.ends_with("zsh") {
        path_variable("ZDOTDIR").unwrap_or(home).join(".zshrc")
    } else if shell.ends_with("fish") {
        path_variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("fish/config.fish")
    } else {
        home.join(".bashrc")
    };
    let line =
        format!("export {SHELL_VARIABLE}={} {MARK}\n", posix_word(path_text(&stand_in_path()?)?));
    let without = |text: &str| -> String {
        text.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect()
    };
    let add = move |text: &str| {
        let rest = without(text);
        Ok(match () {
            () if text.contains(&line) => text.to_owned(),
            () if rest.is_empty() || rest.ends_with('\n') => rest + &line,
            () => format!("{rest}\n{line}"),
        })
    };
    Ok(Edit::text(file, add, move |text| Ok(without(text))))
}

fn stand_in_path() -> Result<PathBuf> {
    Ok(home()?.join("hedgerow/bash"))
}

fn home() -> Result<PathBuf> {
    let usual = || Folders::of_this_process().map(|folders| folders.home.join(".copilot"));
    path_variable("COPILOT_HOME").map_or_else(usual, Ok)
}
