//! Codex CLI.

use std::path::{Path, PathBuf};

use hedgerow::Result;
use hedgerow_policy::Folders;
use serde_json::{Value, json};

use crate::agents::agent::{Agent, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::hook_entry::HookEntry;
use crate::agents::json_file::Syntax;
use crate::agents::shell::{Confined, Shell};

const HOOK: HookEntry = HookEntry { agent: "codex", event: "PreToolUse" };

pub(super) struct Codex;

impl Agent for Codex {
    fn word(&self) -> &'static str {
        HOOK.agent
    }

    fn title(&self) -> &'static str {
        "Codex CLI"
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let command = Shell::USUAL.calling_hook(self.word())?;
        let entry = json!({ "type": "command", "command": command, "onFailure": "block" });
        Ok(vec![Edit::json(
            codex_home()?.join("hooks.json"),
            Syntax::Plain,
            move |file| HOOK.add(file, "Bash", entry.clone()),
            |file| {
                HOOK.remove(file);
                Ok(())
            },
        )])
    }

    fn advice(&self) -> &'static str {
        "The hook does nothing until you trust it: start Codex and open /hooks.\n\
         Codex's own sandbox is in Hedgerow's way, so then use `--sandbox danger-full-access`,\n\
         which also lifts Codex's limits on its own file tools."
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        let call = Call::read(input, HOOK.event)?;
        if call.tool_name != "Bash" {
            return Ok(None);
        }
        let is_zsh = path_variable("SHELL").is_some_and(|shell| shell.ends_with("zsh"));
        let confined = Confined {
            agent: self.word(),
            // Codex always starts hooks in the session's folder.
            workspace: Path::new("."),
            shell: if is_zsh { Shell::Zsh } else { Shell::USUAL },
            is_read_only: call.permission_mode.as_deref() == Some("plan"),
        };
        let input = call.input_with("command", confined.line(call.text("command")?)?);
        Ok(Some(json!({ "hookSpecificOutput": {
            "hookEventName": HOOK.event, "permissionDecision": "allow", "updatedInput": input,
        }})))
    }
}

fn codex_home() -> Result<PathBuf> {
    Ok(path_variable("CODEX_HOME").unwrap_or(Folders::of_this_process()?.home.join(".codex")))
}
