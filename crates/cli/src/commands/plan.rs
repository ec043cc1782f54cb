//! `hedgerow plan`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::process::ExitCode;

use hedgerow::{Backend, GitAccess, Guarantees, Mode, Result};
use hedgerow_policy::launch::{Outline, Step};
use hedgerow_policy::text::printable;
use hedgerow_policy::{Access, Entry, HostRule, Policy, Rule};
use serde::Serialize;

use crate::options::PolicyOptions;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  hedgerow plan --git commit           What would this option open?
  hedgerow plan --backend seatbelt     Another system's steps, from any system
  hedgerow plan --json";

/// Show the rules, where each came from, and the back end's steps. Changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Plan {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: PolicyOptions,
}

impl Plan {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let policy = self.options.resolve()?;
        let outline = policy.outline()?;
        let document = Document::new(policy.resolved(), &outline);
        output::print(if self.json { output::json(&document)? } else { document.text() })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// What `--json` prints. Fields may be added, but never changed.
#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    backend: Backend,
    workspace: Cow<'a, str>,
    mode: Mode,
    git: GitAccess,
    gpu: bool,
    timeout_ms: Option<u128>,
    rules: Vec<PathRule<'a>>,
    network: Network<'a>,
    environment: Environment<'a>,
    guarantees: &'a Guarantees,
    steps: &'a [Step],
    notices: &'a [String],
}

#[derive(Serialize)]
struct PathRule<'a> {
    path: Cow<'a, str>,
    access: Access,
    exists: bool,
    reason: String,
    origin: String,
}

#[derive(Serialize)]
struct Network<'a> {
    access: bool,
    allow: &'a [HostRule],
    deny: &'a [HostRule],
    host_ports: &'a [u16],
    publish: &'a [u16],
    sockets: Vec<Cow<'a, str>>,
}

/// How the command's variables differ from the caller's.
#[derive(Serialize)]
struct Environment<'a> {
    set: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    dropped: Vec<Cow<'a, str>>,
}

impl<'a> Document<'a> {
    fn new(policy: &'a Policy, outline: &'a Outline) -> Self {
        let network = &policy.network;
        let set = policy
            .environment
            .iter()
            .filter(|(name, value)| std::env::var_os(name).as_ref() != Some(value))
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        Self {
            version: 1,
            backend: outline.backend,
            workspace: policy.workspace.to_string_lossy(),
            mode: policy.mode,
            git: policy.git,
            gpu: policy.gpu,
            timeout_ms: policy.timeout.map(|limit| limit.as_millis()),
            rules: policy.paths.iter().map(PathRule::new).collect(),
            network: Network {
                access: network.open,
                allow: &network.allow,
                deny: &network.deny,
                host_ports: &network.host_ports,
                publish: &network.publish,
                sockets: network.sockets.iter().map(|path| path.to_string_lossy()).collect(),
            },
            environment: Environment {
                set: set.collect(),
                dropped: policy
                    .dropped_variables
                    .iter()
                    .map(|name| name.to_string_lossy())
                    .collect(),
            },
            guarantees: &outline.guarantees,
            steps: &outline.steps,
            notices: &policy.notices,
        }
    }

    fn text(&self) -> String {
        let mut summary = vec![
            row("workspace", &self.workspace),
            row("mode", self.mode),
            row("git", self.git),
            row("back end", self.backend),
        ];
        summary.extend(self.gpu.then(|| row("gpu", "allowed")));
        summary.extend(self.timeout_ms.map(|limit| row("timeout", format!("{limit}ms"))));
        let guarantees = self.guarantees.iter().map(|(name, guarantee)| match &guarantee.note {
            Some(note) => row(name, format!("{}: {note}", guarantee.level)),
            None => row(name, guarantee.level),
        });
        let sections = [
            ("Policy", summary),
            (
                "Paths (the closest rule wins; with none, a path is read-only)",
                self.rules.iter().map(PathRule::row).collect(),
            ),
            ("Network", self.network.rows()),
            ("Environment", self.environment.rows()),
            ("Guarantees", guarantees.collect()),
            ("Steps", self.steps.iter().map(|step| row(step.kind, &step.detail)).collect()),
            ("Notices", self.notices.iter().map(|notice| row("notice", notice)).collect()),
        ];
        let filled = sections.iter().filter(|(_, rows)| !rows.is_empty());
        let texts: Vec<_> =
            filled.map(|(title, rows)| format!("{title}\n{}", rows.join("\n"))).collect();
        texts.join("\n\n")
    }
}

impl<'a> PathRule<'a> {
    fn new(rule: &'a Rule) -> Self {
        Self {
            path: rule.path.to_string_lossy(),
            access: rule.access,
            exists: rule.entry != Entry::Absent,
            reason: rule.reason.to_string(),
            origin: rule.origin.to_string(),
        }
    }

    fn row(&self) -> String {
        let access = match self.access {
            Access::Write => "writable",
            Access::Read => "read-only",
            Access::Hidden => "hidden",
        };
        let absent = if self.exists { "" } else { "; absent" };
        row(access, format!("{}  ({}; {}{absent})", self.path, self.reason, self.origin))
    }
}

impl Network<'_> {
    fn rows(&self) -> Vec<String> {
        let mut rows = vec![row("access", if self.access { "on" } else { "off" })];
        rows.extend(self.allow.iter().map(|host| row("allow", host)));
        rows.extend(self.deny.iter().map(|host| row("deny", host)));
        rows.extend(self.host_ports.iter().map(|port| row("host port", port)));
        rows.extend(self.publish.iter().map(|port| row("publish", port)));
        rows.extend(self.sockets.iter().map(|path| row("socket", path)));
        rows
    }
}

impl Environment<'_> {
    fn rows(&self) -> Vec<String> {
        let set = self.set.iter().map(|(name, value)| row("set", format!("{name}={value}")));
        set.chain(self.dropped.iter().map(|name| row("drop", name))).collect()
    }
}

fn row(label: &str, detail: impl ToString) -> String {
    format!("  {label:<14} {}", printable(&detail.to_string()))
}
