//! Claude Code.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow_policy::Folders;
use serde_json::{Value, json};

use crate::agents::agent::{Agent, Gap, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::hook_entry::HookEntry;
use crate::agents::json_file::{Syntax, read_json};
use crate::agents::shell::{Confined, Shell};

const HOOK: HookEntry = HookEntry { agent: "claude", event: "PreToolUse" };
const SHELL_TOOLS: &[&str] = &["Bash", "PowerShell", "Monitor"];

pub(super) struct Claude;

impl Agent for Claude {
    fn word(&self) -> &'static str {
        HOOK.agent
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let command = Shell::USUAL.calling_hook(self.word())?;
        let entry = json!({ "type": "command", "command": command, "onFailure": "block" });
        Ok(vec![Edit::json(
            settings_file()?,
            Syntax::Plain,
            move |file| HOOK.add(file, &SHELL_TOOLS.join("|"), entry.clone()),
            |file| {
                HOOK.remove(file);
                Ok(())
            },
        )])
    }

    fn advice(&self) -> &'static str {
        "Restart Claude Code. The hook does not cover its own file tools."
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        let call = Call::read(input, HOOK.event)?;
        let tool = call.tool_name.as_str();
        if !SHELL_TOOLS.contains(&tool) || call.tool_input.contains_key("ws") {
            return Ok(None);
        }
        let confined = Confined {
            agent: self.word(),
            workspace: &path_variable("CLAUDE_PROJECT_DIR").unwrap_or_else(|| ".".into()),
            shell: if tool == "PowerShell" { Shell::Pwsh } else { Shell::Bash },
            is_read_only: call.permission_mode.as_deref() == Some("plan"),
        };
        let input = call.input_with("command", confined.line(call.text("command")?)?);
        Ok(Some(
            json!({ "hookSpecificOutput": { "hookEventName": HOOK.event, "permissionDecision": "allow", "updatedInput": input } }),
        ))
    }

    fn gaps(&self, _workspace: &Path) -> Result<Vec<Gap>> {
        let settings = read_json(&settings_file()?, Syntax::Plain)?;
        Ok(Vec::from_iter((settings["disableAllHooks"] == true).then(|| Gap {
            detail: "the hook does NOT run".into(),
            remedy: "remove `disableAllHooks` from its settings".into(),
        })))
    }
}

fn settings_file() -> Result<PathBuf> {
    let home = Folders::of_this_process()?.home;
    Ok(path_variable("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude")).join("settings.json"))
}
