//! `hedgerow hook`: answers an agent that is about to call a tool.

use std::ffi::OsString;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use clap::Parser;
use hedgerow::{Error, ErrorKind, Result};
use serde_json::Value;

use crate::agents::agent::Agent;
use crate::agents::call::malformed;
pub(crate) use crate::agents::shell::BLOCK;
use crate::commands::run::Run;
use crate::{agents, output};

const LARGEST_CALL: u64 = 16 << 20;

const EXAMPLES: &str = r#"Examples:
  echo '{"tool_name": "Read", "tool_input": {"file_path": ".env"}}' | hedgerow hook claude

Exit status:
  0  the reply is on standard output, or the call is left to the agent
  2  the call is blocked"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Hook {
    /// The agent that is calling
    #[arg(value_parser = agents::by_name())]
    agent: &'static dyn Agent,
}

impl Hook {
    pub(crate) fn execute(self) -> ExitCode {
        match catch_unwind(AssertUnwindSafe(|| self.answer())) {
            Ok(Ok(())) => return ExitCode::SUCCESS,
            Ok(Err(error)) => output::say(format_args!("blocked the call: {error}")),
            Err(_already_printed) => {}
        }
        BLOCK.into()
    }

    fn answer(&self) -> Result<()> {
        let reply = match self.agent.answer(read_input()?) {
            Err(error) if error.kind() == ErrorKind::Refused => {
                Some(self.agent.refusal(&format!("hedgerow: {error}")).ok_or(error)?)
            }
            other => other?,
        };
        reply.map_or(Ok(()), output::print)
    }
}

fn read_input() -> Result<Value> {
    let mut bytes = Vec::new();
    let size = std::io::stdin().take(LARGEST_CALL).read_to_end(&mut bytes).map_err(malformed)?;
    if size as u64 == LARGEST_CALL {
        return Err(Error::settings("it reaches the limit of 16 MiB", "send it in smaller parts"));
    }
    let text = hedgerow::text::decode(&bytes).ok_or_else(|| malformed("it is not Unicode text"))?;
    serde_json::from_str(&text).map_err(malformed)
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
        let bytes = BASE64.decode(&self.arguments).map_err(malformed)?;
        let text = String::from_utf8(bytes).map_err(malformed)?;
        run_with(text.split('\0').map(OsString::from))
    }
}

/// `run`, for a line that Claude Code gave its shell prefix.
#[derive(clap::Args)]
pub(crate) struct ClaudeShell {
    line: String,
}

impl ClaudeShell {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let launch = agents::claude::prefix::launch(&self.line)?;
        run_with(launch.arguments.iter().cloned())
    }
}

/// Succeeds if Claude Code's settings let the hook run in this session.
#[derive(clap::Args)]
pub(crate) struct ClaudeHasHook {}

impl ClaudeHasHook {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let has_hook = agents::claude::fallback::has_hook()?;
        Ok(if has_hook { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn run_with(arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Arguments {
        #[command(flatten)]
        run: Run,
    }

    Arguments::try_parse_from(arguments).map_err(malformed)?.run.execute()
}
