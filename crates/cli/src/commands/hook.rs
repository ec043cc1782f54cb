//! `hedgerow hook`: rewrites an agent's shell call so that it runs confined.
//!
//! The command is never parsed or judged. All of it becomes one argument of `hedgerow run`.

use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use clap::Parser;
use hedgerow::{Error, Result};
use hedgerow_policy::real_workspace;
use hedgerow_policy::text::printable;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::agents::Agent;
use crate::agents::shell::{Shell, path_text, posix_word};
use crate::commands::run::Run;
use crate::output;

/// The one exit code on which every agent drops the call. On others, some run it as it was.
pub(crate) const BLOCK: u8 = 2;

const LARGEST_CALL: u64 = 16 << 20;

const EXAMPLES: &str = r#"Examples:
  echo '{"tool_name": "Bash", "tool_input": {"command": "make"}}' | hedgerow hook claude

Exit status:
  0  the reply is on standard output, or the tool takes no shell command
  2  the call is blocked"#;

/// Rewrite the tool call on standard input to run confined; `init` makes an agent call this
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Hook {
    /// The agent that is calling
    agent: Agent,
}

#[derive(Deserialize)]
struct Call {
    hook_event_name: Option<String>,
    tool_name: String,
    tool_input: Map<String, Value>,
    permission_mode: Option<String>,
}

impl Hook {
    pub(crate) fn execute(self) -> ExitCode {
        match std::panic::catch_unwind(|| self.answer()) {
            Ok(Ok(())) => return ExitCode::SUCCESS,
            Ok(Err(error)) => output::say(format_args!("blocked the call: {error}")),
            Err(_already_printed) => {}
        }
        BLOCK.into()
    }

    fn answer(&self) -> Result<()> {
        let call = read_call()?;
        if let Some(event) = call.hook_event_name.as_ref().filter(|e| *e != self.agent.event()) {
            return Err(malformed(format!("the event is {event}, not {}", self.agent.event())));
        }
        let tool = call.tool_name.as_str();
        let script = match call.tool_input.get("command") {
            _ if !self.agent.shell_tools().contains(&tool) => return Ok(()),
            // It watches a WebSocket instead.
            None if tool == "Monitor" => return Ok(()),
            Some(Value::String(script)) if !script.contains('\0') => script,
            _ => return Err(malformed("`command` is not text without NUL characters")),
        };
        let mut input = call.tool_input.clone();
        input.insert("command".to_owned(), self.confined(script, &call)?.into());
        output::print(json!({ "hookSpecificOutput": self.reply(input, script) }))
    }

    /// The line that runs `script` confined.
    fn confined(&self, script: &str, call: &Call) -> Result<String> {
        let workspace = real_workspace(&self.agent.project())?;
        let shell = self.shell_of(&call.tool_name);
        let mut arguments = vec!["--from-hook", "--cd", path_text(&workspace)?];
        // The reply spares the user a prompt, so it must keep the promise of this mode itself.
        if call.permission_mode.as_deref() == Some("plan") {
            arguments.extend(["--mode", "read-only"]);
        }
        arguments.push("--");
        arguments.extend(shell.running(script));

        let hedgerow = shell.calling_hedgerow()?;
        Ok(if cfg!(windows) || shell == Shell::Pwsh {
            format!("{hedgerow} run-encoded -- {}", BASE64.encode(arguments.join("\0")))
        } else {
            let words: Vec<String> = arguments.into_iter().map(posix_word).collect();
            format!("{hedgerow} run {}", words.join(" "))
        })
    }

    /// The shell that the model wrote for.
    fn shell_of(&self, tool: &str) -> Shell {
        let chosen = std::env::var_os("CLAUDE_CODE_SHELL").filter(|_| self.agent == Agent::Claude);
        let users = chosen.or_else(|| std::env::var_os("SHELL")).unwrap_or_default();
        match self.agent {
            Agent::Claude if tool == "PowerShell" => Shell::Pwsh,
            Agent::Claude | Agent::Codex if Path::new(&users).ends_with("zsh") => Shell::Zsh,
            Agent::Claude => Shell::Bash,
            Agent::Codex | Agent::Gemini => Shell::USUAL,
        }
    }

    fn reply(&self, input: Map<String, Value>, script: &str) -> Value {
        let event = self.agent.event();
        if self.agent == Agent::Gemini {
            return json!({ "hookEventName": event, "tool_input": input });
        }
        let mut reply =
            json!({ "hookEventName": event, "permissionDecision": "allow", "updatedInput": input });
        // Claude Code alone tells its model that the current folder lasts between calls.
        if self.agent == Agent::Claude && script.split_whitespace().any(|word| word == "cd") {
            reply["additionalContext"] = "In this sandbox, `cd` lasts for one command only.".into();
        }
        reply
    }
}

fn read_call() -> Result<Call> {
    let mut text = String::new();
    let size = std::io::stdin().take(LARGEST_CALL).read_to_string(&mut text).map_err(malformed)?;
    if size as u64 == LARGEST_CALL {
        return Err(Error::settings("it reaches the limit of 16 MiB", "send a shorter command"));
    }
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(malformed)
}

fn malformed(cause: impl ToString) -> Error {
    Error::settings(
        format!("the input is not a tool call: {}", printable(&cause.to_string())),
        "install the hook with `hedgerow init AGENT`",
    )
}

/// `run`, with its arguments in one word: cmd, Windows PowerShell and Git Bash each alter some
/// arguments on their way to a program, however those are quoted.
#[derive(clap::Args)]
pub(crate) struct RunEncoded {
    /// The arguments, joined by NUL, in URL-safe Base64
    arguments: String,
}

impl RunEncoded {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        #[derive(Parser)]
        #[command(no_binary_name = true)]
        struct Decoded {
            #[command(flatten)]
            run: Run,
        }

        let bytes = BASE64.decode(&self.arguments).map_err(malformed)?;
        let text = String::from_utf8(bytes).map_err(malformed)?;
        Decoded::try_parse_from(text.split('\0')).map_err(malformed)?.run.execute()
    }
}
