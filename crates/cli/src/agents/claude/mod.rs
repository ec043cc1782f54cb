//! Claude Code.
//!
//! Commands go through its shell prefix, which leaves their text to the user's rules. The hook
//! judges the other tools, and rewrites a command only where that prefix is not in force.

pub(crate) mod fallback;
mod limits;
pub(crate) mod prefix;
mod rules;
mod session;
mod settings;
mod shell_calls;
mod tools;

use std::path::Path;

use hedgerow::settings::real_workspace;
use hedgerow::text::shown;
use hedgerow::{Error, PolicyBuilder, Result};
use serde_json::{Value, json};

use self::settings::{SANDBOX_ON, SANDBOX_WAS_ON, Settings, config_folder};
use crate::agents::agent::{Agent, Gap, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::hook_entry::HookEntry;
use crate::agents::json_file::{JsonFile, Syntax};
use crate::agents::shell::{path_text, this_program};

const TOOL_HOOK: HookEntry = HookEntry { agent: "claude", event: "PreToolUse" };
/// For a skill's inline commands, which skip the other hook.
const SKILL_HOOK: HookEntry = HookEntry { agent: "claude", event: "PreSkillShellCommand" };

pub(super) struct Claude;

impl Agent for Claude {
    fn word(&self) -> &'static str {
        TOOL_HOOK.agent
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        if prefix::IS_USABLE {
            edits.push(Edit::whole(prefix::path()?, prefix::script()?).executable());
            edits.push(Edit::whole(fallback::path()?, fallback::script()?));
        }
        edits.push(Edit::json(config_folder()?.join("settings.json"), Syntax::Plain, add, remove));
        Ok(edits)
    }

    fn advice(&self) -> &'static str {
        "Restart Claude Code. Its permission rules and prompts stay as they are. Hedgerow takes the\n\
         place of its sandbox, and keeps the limits that you set there.\n\
         Your MCP servers, hooks and status line are not confined."
    }

    fn add_limits(&self, builder: &mut PolicyBuilder) -> Result<()> {
        limits::add(&Settings::read(&builder.workspace()?)?, builder)
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        // Cursor runs Claude Code's hooks too, with its own tools and its own sandbox.
        if input.get("cursor_version").is_some() || input["hook_event_name"] == "preToolUse" {
            return Ok(None);
        }
        let project = path_variable("CLAUDE_PROJECT_DIR").unwrap_or_else(|| ".".into());
        let settings = Settings::read(&real_workspace(&project)?)?;
        if input["hook_event_name"] == SKILL_HOOK.event {
            return if prefix::is_in_force() {
                session::record(&settings.workspace).map(|()| None)
            } else {
                // This event has no other answer than the exit code, and cannot rewrite.
                Err(Error::settings(
                    "a skill's command would run unconfined, as Hedgerow is not the shell prefix",
                    "see `hedgerow doctor`",
                ))
            };
        }
        let call = Call::read(input, TOOL_HOOK.event)?;
        let mut reply = match shell_calls::is_one(&call) {
            true => shell_calls::answer(&call, &settings)?,
            false => tools::answer(&call, &settings)?,
        };
        if reply.is_empty() {
            return Ok(None);
        }
        reply.insert("hookEventName".to_owned(), TOOL_HOOK.event.into());
        Ok(Some(json!({ "hookSpecificOutput": reply })))
    }

    fn refusal(&self, reason: &str) -> Option<Value> {
        Some(json!({ "hookSpecificOutput": {
            "hookEventName": TOOL_HOOK.event,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }}))
    }

    fn gaps(&self, workspace: &Path) -> Result<Vec<Gap>> {
        let settings = Settings::read(workspace)?;
        let own_sandbox = (settings.strongest(SANDBOX_ON))
            .filter(|(file, value)| file.outranks_users() && **value == true)
            .map(|(file, _)| Gap {
                detail: "commands must leave its own sandbox first, so each asks or fails".into(),
                remedy: format!(
                    "move `sandbox.enabled` from {} to your own settings, and run `hedgerow init claude`",
                    shown(&file.path)
                ),
            });
        let own_prefix = json!(path_text(&prefix::path()?)?);
        let other_prefix = (settings.strongest(&["env", prefix::VARIABLE]))
            .filter(|(file, value)| file.outranks_users() && **value != own_prefix)
            .map(|(file, _)| {
                format!("remove `env.{}` from {}", prefix::VARIABLE, shown(&file.path))
            });
        let no_hook = (settings.disabling_hooks())
            .map(|(file, key)| format!("remove `{key}` from {}", shown(&file.path)));
        let (detail, remedy) = match (other_prefix, no_hook) {
            (None, None) => return Ok(Vec::from_iter(own_sandbox)),
            (other, Some(hook))
                if prefix::IS_USABLE && (other.is_none() || fallback::is_in_force(&settings)?) =>
            {
                ("commands are confined, but its file tools are NOT, as hooks are off", hook)
            }
            (Some(prefix), None) => (
                "commands are confined only by rewriting, so more of them need approval and \
                 skills' commands are refused",
                prefix,
            ),
            (prefix, Some(hook)) => (
                "commands are NOT confined in this folder",
                Vec::from_iter(prefix.into_iter().chain([hook])).join(", and "),
            ),
        };
        Ok([Gap { detail: detail.to_owned(), remedy }].into_iter().chain(own_sandbox).collect())
    }
}

fn add(file: &JsonFile) -> Result<()> {
    // With `args` no shell is involved, and so neither is the prefix.
    let entry = json!({
        "type": "command", "command": this_program()?, "args": ["hook", TOOL_HOOK.agent],
        "onFailure": "block",
    });
    let tools = shell_calls::TOOLS.iter().chain(tools::TOOLS).copied().collect::<Vec<_>>();
    TOOL_HOOK.add(file, &tools.join("|"), entry.clone())?;
    SKILL_HOOK.add(file, "", entry)?;
    if prefix::IS_USABLE {
        let own = json!(path_text(&prefix::path()?)?);
        let earlier = &file.value()["env"][prefix::VARIABLE];
        if earlier.as_str().is_some_and(|text| !text.is_empty() && !prefix::is_hedgerows(text)) {
            file.set(&["env", prefix::USERS_OWN], earlier.clone())?;
        }
        file.set(&["env", prefix::VARIABLE], own)?;
        fallback::add(file)?;
    }
    if file.value()["sandbox"]["enabled"] == true {
        file.set(SANDBOX_ON, false.into())?;
        file.set(SANDBOX_WAS_ON, "1".into())?;
    }
    Ok(())
}

fn remove(file: &JsonFile) -> Result<()> {
    TOOL_HOOK.remove(file);
    SKILL_HOOK.remove(file);
    fallback::remove(file);
    let env = &file.value()["env"];
    if env[prefix::VARIABLE].as_str().is_some_and(prefix::is_hedgerows) {
        match env.get(prefix::USERS_OWN) {
            Some(earlier) => file.set(&["env", prefix::VARIABLE], earlier.clone())?,
            None => file.unset(&["env", prefix::VARIABLE]),
        }
        file.unset(&["env", prefix::USERS_OWN]);
    }
    if env.get(SANDBOX_WAS_ON[1]).is_some() {
        file.set(SANDBOX_ON, true.into())?;
        file.unset(SANDBOX_WAS_ON);
    }
    Ok(())
}
