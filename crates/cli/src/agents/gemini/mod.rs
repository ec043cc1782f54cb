//! Gemini CLI, whose hook rewrites commands and judges the other tools.

mod settings;
mod shell_calls;
mod steering;
mod tools;

use std::path::Path;

use hedgerow::settings::real_workspace;
use hedgerow::text::shown;
use hedgerow::{PolicyBuilder, Result};
use serde_json::{Value, json};

use self::settings::config_folder;
use crate::agents::agent::{Agent, Gap, grant_roots, path_variable};
use crate::agents::call::Call;
use crate::agents::edit::Edit;
use crate::agents::hook_entry::HookEntry;
use crate::agents::json_file::{JsonFile, Syntax};
use crate::agents::shell::Shell;

const HOOK: HookEntry = HookEntry { agent: "gemini", event: "BeforeTool" };
const HOOK_NAME: &str = "hedgerow";
const HOOK_TIMEOUT_MS: u32 = 600_000;

pub(super) struct Gemini;

impl Agent for Gemini {
    fn word(&self) -> &'static str {
        HOOK.agent
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let settings = config_folder()?.join("settings.json");
        let mut edits = vec![Edit::json(settings, Syntax::Comments, add, remove)];
        edits.extend(shell_calls::files()?);
        Ok(edits)
    }

    fn advice(&self) -> &'static str {
        "Restart Gemini CLI, with its own sandbox off. Your policy rules stay as they are.\n\
         It runs hooks only in folders that you trust, so elsewhere it now refuses shell commands.\n\
         Your MCP servers, other hooks and custom commands are not confined."
    }

    fn add_limits(&self, builder: &mut PolicyBuilder) -> Result<()> {
        let workspace = builder.workspace()?;
        steering::guard(&workspace, builder)?;
        grant_roots(builder, "Gemini CLI's settings", settings::included_folders(&workspace)?)
    }

    fn answer(&self, input: Value) -> Result<Option<Value>> {
        let call = Call::read(input, HOOK.event)?;
        let project = path_variable("GEMINI_PROJECT_DIR").unwrap_or_else(|| ".".into());
        let workspace = real_workspace(&project)?;
        if call.tool_name == shell_calls::TOOL {
            steering::refuse_env_file(&workspace)?;
            let input = shell_calls::confined(&call, &workspace)?;
            let reply = json!({ "hookEventName": HOOK.event, "tool_input": input });
            return Ok(Some(json!({ "hookSpecificOutput": reply })));
        }
        if tools::TOOLS.contains(&call.tool_name.as_str()) {
            tools::judge_call(&call, &self.policy(&workspace)?)?;
        }
        Ok(None)
    }

    fn refusal(&self, reason: &str) -> Option<Value> {
        Some(json!({ "decision": "deny", "reason": reason }))
    }

    fn gaps(&self, workspace: &Path) -> Result<Vec<Gap>> {
        const NO_HOOK: &str = "commands are refused and file tools are NOT confined";
        let files = settings::read(workspace)?;
        let mut gaps = Vec::new();
        let mut found = |why: &str, key: &str, path: &Path| {
            let remedy = format!("remove `{key}` from {}", shown(path));
            gaps.push(Gap { detail: why.to_owned(), remedy });
        };
        let strongest = |pointer| {
            files.iter().rev().find_map(|(path, value)| Some((path, value.pointer(pointer)?)))
        };
        if let Some((path, Value::Bool(false))) = strongest("/hooksConfig/enabled") {
            found(&format!("{NO_HOOK}, as hooks are off"), "hooksConfig.enabled", path);
        }
        for (path, value) in &files {
            let disabled = value["hooksConfig"]["disabled"].as_array();
            if disabled.is_some_and(|names| names.contains(&HOOK_NAME.into())) {
                found(&format!("{NO_HOOK}, as the hook is off"), "hooksConfig.disabled", path);
            }
        }
        for key in ["tools.sandbox", "security.toolSandboxing"] {
            let pointer = format!("/{}", key.replace('.', "/"));
            let set =
                files.iter().rev().find_map(|(path, all)| Some((path, all.pointer(&pointer)?)));
            if let Some((path, _)) = set.filter(|(_, value)| settings::is_on(value)) {
                found("commands cannot start Hedgerow inside its own sandbox", key, path);
            }
        }
        if !settings::is_trusted(workspace, &files)? {
            gaps.push(Gap {
                detail: format!("{NO_HOOK}, as it runs no hook in a folder that is not trusted"),
                remedy: "trust this folder with /permissions in Gemini CLI".to_owned(),
            });
        }
        gaps.extend(steering::planted_shell(workspace).map(|path| Gap {
            detail: format!("commands are NOT confined, as it would start {}", shown(&path)),
            remedy: "delete that file, or take its folder off PATH".to_owned(),
        }));
        Ok(gaps)
    }
}

fn add(file: &JsonFile) -> Result<()> {
    let entry = json!({
        "type": "command", "name": HOOK_NAME, "command": Shell::USUAL.calling_hook(HOOK.agent)?,
        "timeout": HOOK_TIMEOUT_MS,
    });
    HOOK.add(file, &format!("^({}|{})$", shell_calls::TOOL, tools::TOOLS.join("|")), entry)?;
    steering::exclude_variables(file)
}

fn remove(file: &JsonFile) -> Result<()> {
    let before = file.to_string();
    HOOK.remove(file);
    if file.to_string() != before {
        steering::readmit_variables(file);
    }
    Ok(())
}
