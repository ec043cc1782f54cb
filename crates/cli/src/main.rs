//! The `hedgerow` command.

mod agents;
mod ask;
mod commands;
mod file_uri;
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
    allow, check, completions, doctor, hook, init, man, plan, run, setup, trust, tunnel, uninstall,
};

/// Hedgerow failed or refused. Commands seldom use this code, so callers can tell the two apart.
const FAILED: u8 = 125;

const EXAMPLES: &str = "\
Examples:
  hedgerow run -- cargo test                    Write only here, with no network
  hedgerow run --allow-host example.com -- make Let one host through
  hedgerow check write .git/config              Ask what a command could do
  hedgerow plan                                 See every rule and where it came from
  hedgerow doctor                               Try each guarantee on this machine";

/// Run commands on your real checkout, inside limits that the operating system enforces
///
/// By default a command can write only to the current folder and its own temp and cache
/// folders. It cannot change .git, read your credentials or reach the network.
#[derive(Parser)]
#[command(name = "hedgerow", version, after_help = EXAMPLES)]
enum Cli {
    Run(run::Run),
    Plan(plan::Plan),
    Check(check::Check),
    Doctor(doctor::Doctor),
    Allow(allow::Allow),
    Trust(trust::Trust),
    Init(init::Init),
    Hook(hook::Hook),
    #[cfg(feature = "mcp")]
    Mcp(mcp::Mcp),
    Setup(setup::Setup),
    Uninstall(uninstall::Uninstall),
    Completions(completions::Completions),
    #[command(hide = true)]
    Man(man::Man),
    #[command(hide = true)]
    RunEncoded(hook::RunEncoded),
    #[command(hide = true)]
    ClaudeShell(hook::ClaudeShell),
    #[command(hide = true)]
    CodexExecServer(agents::codex::relay::Relay),
    #[command(hide = true)]
    Tunnel(tunnel::Tunnel),
    #[command(hide = true)]
    SelfCheckProbes(doctor::Probes),
}

/// `run` alone, so that starting a command does not pay to describe the other subcommands.
#[derive(Parser)]
#[command(name = "hedgerow")]
enum OnlyRun {
    Run(run::Run),
}

/// Likewise for `hook`, which runs before each of an agent's tool calls.
#[derive(Parser)]
#[command(name = "hedgerow")]
enum OnlyHook {
    Hook(hook::Hook),
}

fn main() -> ExitCode {
    let subcommand = std::env::args_os().nth(1).unwrap_or_default();
    let parsed = if subcommand == "run" {
        OnlyRun::try_parse().map(|OnlyRun::Run(run)| Cli::Run(run))
    } else if subcommand == "hook" {
        OnlyHook::try_parse().map(|OnlyHook::Hook(hook)| Cli::Hook(hook))
    } else {
        Cli::try_parse()
    };
    let cli = match parsed {
        Ok(cli) => cli,
        Err(usage) => {
            // With nowhere to print, the code is all that is left to give.
            let _ = usage.print();
            let failure = if subcommand == "hook" { hook::BLOCK } else { FAILED };
            return if usage.use_stderr() { failure.into() } else { ExitCode::SUCCESS };
        }
    };
    hedgerow::selfcheck::use_this_program();
    let outcome = match cli {
        Cli::Run(run) => run.execute(),
        Cli::Plan(plan) => plan.execute(),
        Cli::Check(check) => check.execute(),
        Cli::Doctor(doctor) => doctor.execute(),
        Cli::SelfCheckProbes(probes) => probes.execute(),
        Cli::Allow(allow) => allow.execute(),
        Cli::Trust(trust) => trust.execute(),
        Cli::Init(init) => init.execute(),
        Cli::Hook(hook) => Ok(hook.execute()),
        #[cfg(feature = "mcp")]
        Cli::Mcp(mcp) => mcp.execute(),
        Cli::Setup(setup) => setup.execute(),
        Cli::Uninstall(uninstall) => uninstall.execute(),
        Cli::CodexExecServer(relay) => relay.execute(),
        Cli::Tunnel(tunnel) => tunnel.execute(),
        Cli::Completions(completions) => completions.execute(),
        Cli::Man(man) => man.execute(),
        Cli::RunEncoded(run) => run.execute(),
        Cli::ClaudeShell(run) => run.execute(),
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
