//! `hedgerow hook codex`, for users who call it from `hooks.json` and have no relay.

use std::path::Path;

use hedgerow::Result;
use serde_json::{Value, json};

use super::installation::{WORD, home};
use super::rules;
use crate::agents::agent::{Agent, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::file_tools::{FileTools, Tool};
use crate::agents::hook_entry::HookEntry;
use crate::agents::json_file::{JsonFile, Syntax};
use crate::agents::shell::{Confined, Shell};

const HOOK: HookEntry = HookEntry { agent: WORD, event: "PreToolUse" };

/// Takes the hook out, since it would rewrite what the relay confines as it is.
pub(super) fn removal() -> Result<Edit> {
    let remove = |file: &JsonFile| {
        HOOK.remove(file);
        Ok(())
    };
    Ok(Edit::json(home()?.join("hooks.json"), Syntax::Plain, remove, remove))
}

pub(super) fn answer(codex: &dyn Agent, input: Value) -> Result<Option<Value>> {
    let call = Call::read(input, HOOK.event)?;
    // Codex always starts hooks in the session's folder.
    let workspace = Path::new(".");
    let tool = match &*call.tool_name {
        "Bash" => return confine(&call, workspace).map(Some),
        "apply_patch" => Tool::Patch(&["command"]),
        "view_image" => Tool::Read(&["path"]),
        _ => return Ok(None),
    };
    let policy = codex.policy(workspace)?;
    // Codex would take another path only with an approval.
    FileTools { policy: &policy, plan_folders: &[] }.judge(tool, &call).map(|_| None)
}

fn confine(call: &Call, workspace: &Path) -> Result<Value> {
    let script = call.text("command")?;
    // Codex takes a new line only with an approval, and applies its rules to that line.
    rules::require_unopposed(script, workspace)?;
    let is_zsh = path_variable("SHELL").is_some_and(|shell| shell.ends_with("zsh"));
    let confined = Confined {
        agent: WORD,
        workspace,
        shell: if is_zsh { Shell::Zsh } else { Shell::USUAL },
        is_read_only: call.permission_mode.as_deref() == Some("plan"),
    };
    let input = call.input_with("command", confined.line(script)?);
    Ok(json!({ "hookSpecificOutput": {
        "hookEventName": HOOK.event, "permissionDecision": "allow", "updatedInput": input,
    }}))
}
