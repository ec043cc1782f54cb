//! Answering Claude Code's calls of a shell.

use std::path::Path;

use hedgerow::text::printable;
use hedgerow::{Error, Result};
use serde_json::{Map, Value};

use crate::agents::agent::path_variable;
use crate::agents::call::Call;
use crate::agents::claude::rules::Patterns;
use crate::agents::claude::settings::{SANDBOX_ON, Settings};
use crate::agents::claude::{prefix, session, tools};
use crate::agents::shell::{Confined, Shell, path_text, posix_word};

pub(super) const TOOLS: &[&str] = &["Bash", "PowerShell", "Monitor"];

/// The most that fits, with room to spare, in the one argument that Claude Code gives its shell.
const LONGEST_LINE: usize = if cfg!(windows) { 20_000 } else { 115_000 };

pub(super) fn is_one(call: &Call) -> bool {
    let watches_a_socket = call.tool_name == "Monitor" && !call.tool_input.contains_key("command");
    TOOLS.contains(&call.tool_name.as_str()) && !watches_a_socket
}

pub(super) fn answer(call: &Call, settings: &Settings) -> Result<Map<String, Value>> {
    let script = call.text("command")?;
    let shell = shell_of(&call.tool_name);
    let rules_name = if shell == Shell::Pwsh { "PowerShell" } else { "Bash" };
    let rules = |list| Patterns::of_rules(settings, list, rules_name);
    let mut reply = Map::new();
    let mut notes = Vec::new();
    let mut is_approved = sandbox_approved(call, script, settings);
    let has_prefix = shell != Shell::Pwsh && prefix::is_in_force();
    if has_prefix {
        session::record(&settings.workspace)?;
    }
    // A line that is rewritten also shows the original, and so is about twice as long.
    let is_too_long =
        shell != Shell::Pwsh && quoted_size(script) * if has_prefix { 1 } else { 2 } > LONGEST_LINE;
    if !has_prefix || is_too_long {
        let matching = |list| match is_too_long {
            true => rules(list).named_anywhere_in(script),
            false => rules(list).matching_a_part(script),
        };
        if let Some(rule) = matching("deny") {
            return Err(Error::refused(
                printable(&format!("the user's rule {rules_name}({rule}) denies this command")),
                "do without it, or ask the user to run it",
            ));
        }
        if matching("ask").is_some() {
            reply.insert("permissionDecision".to_owned(), "ask".into());
        }
        // The user's permissions no longer match the line, so they are kept here.
        is_approved |= rules("allow").cover(script);
        is_approved &= !rules("deny").may_concern(script) && !rules("ask").may_concern(script);

        let mut line = match is_too_long {
            true => format!(". {}", posix_word(path_text(&session::store_script(script)?)?)),
            false => script.to_owned(),
        };
        if !has_prefix {
            line = rewritten(&line, shell, call, settings)?;
            if script.split_whitespace().any(|word| word == "cd") {
                notes.push("In this sandbox, `cd` lasts for one command only.".to_owned());
            }
        }
        reply.insert("updatedInput".to_owned(), call.input_with("command", line).into());
    }
    let is_in_path = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    if script.split(|c| !is_in_path(c)).any(|word| Path::new(word).starts_with("/tmp")) {
        // The command itself reports a policy that cannot be made.
        notes.extend(tools::policy(settings).ok().as_ref().and_then(tools::note_on_tmp));
    }
    if !notes.is_empty() {
        reply.insert("additionalContext".to_owned(), notes.join(" ").into());
    }
    // A project can turn Claude Code's own sandbox on, inside which Hedgerow does not work.
    if call.tool_name != "Monitor" && settings.switch(SANDBOX_ON) == Some(true) {
        let input = reply.entry("updatedInput").or_insert_with(|| call.tool_input.clone().into());
        input["dangerouslyDisableSandbox"] = true.into();
    }
    if is_approved && !is_planning(call) {
        reply.insert("permissionDecision".to_owned(), "allow".into());
    }
    Ok(reply)
}

/// Whether Claude Code would have spared the prompt because its own sandbox held the command.
/// It still applies the user's `deny` and `ask` rules after such an answer.
fn sandbox_approved(call: &Call, script: &str, settings: &Settings) -> bool {
    // It asks all the same about what it cannot hold against those rules.
    let mut words = script.split(|c: char| !c.is_alphanumeric());
    let is_opaque = words.any(|word| ["for", "select", "while", "until", "eval"].contains(&word))
        || script.contains("$(")
        || script.contains('`');
    settings.wants_a_sandbox()
        && call.tool_name == "Bash"
        && settings.switch(&["sandbox", "autoAllowBashIfSandboxed"]) == Some(true)
        && !is_opaque
        && call.tool_input.get("dangerouslyDisableSandbox").is_none_or(|asked| *asked == false)
        && !Patterns::of_exclusions(settings).may_concern(script)
}

fn rewritten(script: &str, shell: Shell, call: &Call, settings: &Settings) -> Result<String> {
    let workspace = &settings.workspace;
    let confined = Confined { agent: "claude", workspace, shell, is_read_only: is_planning(call) };
    let line = confined.line(script)?;
    // The original follows, never to be reached, for rules that no file holds. Claude Code gives
    // `eval` all of this as one word. PowerShell would act on some text without reaching it.
    Ok(if shell == Shell::Pwsh { line } else { format!("{line}\nexit\n{script}") })
}

/// At most how long `script` is once it has been quoted twice, as it is on either route.
fn quoted_size(script: &str) -> usize {
    script
        .bytes()
        .map(|byte| match byte {
            b'\'' => 17,
            b'\\' => 4,
            _ => 1,
        })
        .sum()
}

fn is_planning(call: &Call) -> bool {
    call.permission_mode.as_deref() == Some("plan")
}

/// The shell that the model wrote for.
fn shell_of(tool: &str) -> Shell {
    let users = path_variable("CLAUDE_CODE_SHELL").or_else(|| path_variable("SHELL"));
    match tool {
        "PowerShell" => Shell::Pwsh,
        _ if users.is_some_and(|shell| shell.ends_with("zsh")) => Shell::Zsh,
        _ => Shell::Bash,
    }
}
