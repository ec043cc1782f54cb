//! The `hedgerow` command.

mod agents;
mod commands;
mod file_uri;
mod history_options;
mod import;
#[cfg(feature = "mcp")]
mod mcp;
mod options;
mod output;
mod setup_options;
mod user_config;
mod user_file;

use std::process::ExitCode;

use clap::Parser;
use hedgerow::{Error, Result};

use crate::commands::{
    allow, check, completions, diff, doctor, hook, init, log, man, plan, run, setup, trust, undo,
    uninstall,
};

/// Hedgerow failed or refused. Commands seldom use this code, so callers can tell the two apart.
const FAILED: u8 = 125;

const EXAMPLES: &str = "\
Examples:
  hedgerow run -- cargo test                    Write only here, with no network
  hedgerow run --allow-host example.com -- make Let one host through
  hedgerow undo                                 Take back what the last run changed
  hedgerow check write .git/config              Ask what a command could do
  hedgerow plan                                 See every rule and where it came from
  hedgerow doctor                               Try each guarantee on this machine";

/// Run commands on your real checkout, inside limits that the operating system enforces
///
/// By default a command can write only to the current folder and its own temp and cache
/// folders. It cannot change .git, read your credentials or reach the network.
#[derive(Parser)]
#[command(name = "hedgerow", version, defer = true, after_help = EXAMPLES)]
enum Cli {
    /// Run a command, and all that it starts, confined
    Run(run::Run),
    /// List this workspace's runs, newest first
    Log(log::Log),
    /// Show what a run changed
    Diff(diff::Diff),
    /// Take back what a run changed, leaving alone what has changed since
    Undo(undo::Undo),
    /// Take back the latest undo
    Redo(undo::Redo),
    /// Show the rules, where each came from, and the back end's steps. Changes nothing
    Plan(plan::Plan),
    /// Say whether a command could read, write or connect to something, and by which rule
    Check(check::Check),
    /// Try each guarantee for real on this machine
    Doctor(doctor::Doctor),
    /// Keep a permission for this workspace, by saving it in your config.toml
    Allow(allow::Allow),
    /// Let this workspace's .hedgerow.toml widen the policy
    Trust(trust::Trust),
    /// Confine an agent's commands and file tools, through its user settings
    Init(init::Init),
    /// Hold the tool call on standard input to the policy; `init` makes an agent call this
    Hook(hook::Hook),
    /// Serve tools that run confined commands, over MCP on standard input and output
    #[cfg(feature = "mcp")]
    Mcp(mcp::Mcp),
    /// Windows: prepare the elevated back end, which blocks the network and hides credentials
    Setup(setup::Setup),
    /// Remove Hedgerow's state, and every workspace's temp and cache folders
    Uninstall(uninstall::Uninstall),
    /// Print a script that completes Hedgerow's options in a shell
    Completions(completions::Completions),
    #[command(hide = true)]
    Man(man::Man),
    #[command(hide = true)]
    RunEncoded(hook::RunEncoded),
    #[command(hide = true)]
    ClaudeShell(hook::ClaudeShell),
    #[command(hide = true)]
    ClaudeHasHook(hook::ClaudeHasHook),
    #[command(hide = true)]
    CodexExecServer(agents::codex::relay::Relay),
}

fn main() -> ExitCode {
    hedgerow::carry_helpers();
    agents::opencode::stand_in_program::serve_if_one();
    let subcommand = std::env::args_os().nth(1).unwrap_or_default();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            // With nowhere to print, the code is all that is left to give.
            let _ = usage.print();
            let failure = if subcommand == "hook" { hook::BLOCK } else { FAILED };
            return if usage.use_stderr() { failure.into() } else { ExitCode::SUCCESS };
        }
    };
    let outcome = match cli {
        Cli::Run(run) => run.execute(),
        Cli::Log(log) => log.execute(),
        Cli::Diff(diff) => diff.execute(),
        Cli::Undo(undo) => undo.execute(),
        Cli::Redo(redo) => redo.execute(),
        Cli::Plan(plan) => plan.execute(),
        Cli::Check(check) => check.execute(),
        Cli::Doctor(doctor) => doctor.execute(),
        Cli::Allow(allow) => allow.execute(),
        Cli::Trust(trust) => trust.execute(),
        Cli::Init(init) => init.execute(),
        Cli::Hook(hook) => Ok(hook.execute()),
        #[cfg(feature = "mcp")]
        Cli::Mcp(mcp) => mcp.execute(),
        Cli::Setup(setup) => setup.execute(),
        Cli::Uninstall(uninstall) => uninstall.execute(),
        Cli::CodexExecServer(relay) => relay.execute(),
        Cli::Completions(completions) => completions.execute(),
        Cli::Man(man) => man.execute(),
        Cli::RunEncoded(run) => run.execute(),
        Cli::ClaudeShell(run) => run.execute(),
        Cli::ClaudeHasHook(question) => question.execute(),
    };
    outcome.unwrap_or_else(|error| {
        output::say(&error);
        error.exit_code().into()
    })
}

/// Stops a subcommand that is for the user alone. The sandbox would stop its writes anyway;
/// this says why.
fn refuse_inside_a_run(subcommand: &str) -> Result<()> {
    if std::env::var_os("HEDGEROW").is_none() {
        return Ok(());
    }
    Err(Error::refused(
        format!("`hedgerow {subcommand}` does not work inside a run"),
        "ask the user to run it in a terminal of their own",
    ))
}
