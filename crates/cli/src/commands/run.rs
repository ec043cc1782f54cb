//! `hedgerow run`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use hedgerow::{Command, Hint, HintKind, Policy, Report, Result};

use crate::agents::agent::Agent;
use crate::commands::permission::Permission;
use crate::commands::setup;
use crate::options::PolicyOptions;
use crate::output::denials;
use crate::output::{changes, repeats, say, set_aside};

const EXAMPLES: &str = "\
Examples:
  hedgerow run cargo test
  hedgerow run --git commit -- git commit -am 'Fix the parser'
  hedgerow run --allow-host example.com:443 -- curl https://example.com
  hedgerow run --write ../assets --hide .env --timeout 10m -- make check
  hedgerow run --mode read-only --report report.json -- sh -c 'ls | wc -l'

Exit status:
  The command's own code or signal, or else
  124  the time limit ended the command
  125  Hedgerow failed or refused
  126  the command cannot be executed
  127  the command was not found
  137  it was ended for its use of memory, processes or disk";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Run {
    /// The program and its arguments. No shell is involved
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    /// Write how the run ended, what held and what was denied to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Ask on the terminal about each host that no rule lists. With no terminal, refuse
    #[arg(long, help_heading = "Network")]
    ask: bool,

    /// Print no notices and no denials, only Hedgerow's own errors
    #[arg(short, long)]
    quiet: bool,

    /// For an agent's model: add the agent's own limits, stay in the current folder, and print
    /// denials even after a success
    #[arg(long, hide = true, value_parser = crate::agents::by_name())]
    agent: Option<&'static dyn Agent>,

    #[command(flatten)]
    options: PolicyOptions,
}

impl Run {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let mut builder = self.options.builder()?;
        self.agent.map_or(Ok(()), |agent| agent.add_limits(&mut builder))?;
        let policy = builder.build()?;
        policy.notices().for_each(|notice| self.tell(notice));
        if self.agent.is_none() && !self.quiet {
            setup::offer(policy.requested_backend())?;
        }

        let (report, written) = self.stand_in_for(self.command(&policy), &policy)?;

        self.explain(&report, &policy);
        // Even under --quiet, as Hedgerow itself has changed these files.
        set_aside::summary(&report).iter().for_each(say);
        report.history_problem.iter().for_each(|problem| self.tell(problem));
        if self.agent.is_some() || self.has_audience() {
            changes::losses(&report).iter().for_each(|losses| self.tell(losses));
        }
        if report.timed_out {
            self.tell("the time limit ended the command");
        }
        if let Some(resource) = report.exceeded {
            self.tell(&format!("the command was ended for its use of {resource}"));
        }
        written?;
        report.exit_likewise()
    }

    /// Says what was withheld. After a success a person hears only of work that is half done.
    fn explain(&self, report: &Report, policy: &Policy) {
        let tells_all = !report.success() || self.agent.is_some();
        let entries =
            if tells_all { denials::summary(report) } else { denials::unfinished(report) };
        entries.iter().for_each(|entry| self.tell(entry));
        let hints =
            report.hints.iter().filter(|hint| tells_all || hint.kind == HintKind::UnfinishedWork);
        hints
            .filter(|hint| !self.is_repeated_guess(hint, policy))
            .for_each(|hint| self.tell(&hint.message));
        if self.agent.is_some() && !report.denials.is_empty() {
            self.tell("only the user can allow more, with `hedgerow allow` in their own terminal");
        } else if !entries.is_empty() && report.denials.iter().any(|it| it.remedy.starts_with("--"))
        {
            self.tell("to keep a permission for this workspace, see `hedgerow allow --help`");
        }
    }

    /// Most failures have nothing to do with the variables that were left out. A person or a model
    /// sees many, and remembers.
    fn is_repeated_guess(&self, hint: &Hint, policy: &Policy) -> bool {
        let is_named =
            |name: &String| self.command.iter().any(|word| word.to_string_lossy().contains(name));
        hint.kind == HintKind::DroppedVariables
            && (self.agent.is_some() || self.has_audience())
            && !hint.names.iter().any(is_named)
            && repeats::was_said_lately(policy.workspace(), &hint.message)
    }

    fn command(&self, policy: &Policy) -> Command {
        // The parser requires at least the program.
        let mut command = Command::new(policy, &self.command[0]);
        command.args(&self.command[1..]);
        if self.agent.is_some()
            && let Ok(folder) = std::env::current_dir()
        {
            command.current_dir(folder);
        }
        if let Some(path) = &self.report {
            command.report_to(path);
        }
        if self.has_audience() {
            command.on_progress(|line| say(line));
        }
        if self.ask {
            let (workspace, config) = (policy.workspace().to_owned(), self.options.config.clone());
            command.ask_on_terminal(move |target| {
                let save = |host| Permission::Host { host }.save(&workspace, config.as_deref());
                let saved = target.parse().and_then(save);
                saved.unwrap_or_else(|error| format!("allowed for this run only: {error}"))
            });
        }
        command
    }

    /// Runs `command` while this process's signals go to it. Also tells whether the report's file
    /// was written, as the user must hear what the run did either way.
    fn stand_in_for(&self, mut command: Command, policy: &Policy) -> Result<(Report, Result<()>)> {
        let mut child = command.spawn_in_foreground()?;
        let mut shortfall = policy.shortfall(child.guarantees()).filter(|_| self.has_audience());
        // There a pseudo-console has the screen until the command ends, and would write over it.
        shortfall
            .take_if(|_| child.backend() != hedgerow::Backend::Elevated)
            .inspect(|line| say(line));
        let written = child.wait().map(drop);
        let report = child.wait();
        shortfall.inspect(|line| say(line));
        Ok((report?, written))
    }

    fn tell(&self, message: &str) {
        if !self.quiet {
            say(message);
        }
    }

    /// Whether a person is watching. Programs that read stderr are spared what recurs.
    fn has_audience(&self) -> bool {
        !self.quiet && std::io::stderr().is_terminal()
    }
}
