//! `hedgerow plan`.

use std::ffi::OsString;
use std::process::ExitCode;

use hedgerow::plan::{Access, Environment, Network, PathRule, Secret};
use hedgerow::text::printable;
use hedgerow::{Command, Resource, ResourceLimit, Result};

use crate::options::PolicyOptions;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  hedgerow plan --git commit           What would this option open?
  hedgerow plan --backend seatbelt     Another system's steps, from any system
  hedgerow plan --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Plan {
    /// The command, since a few variables are set only for the tools that need them
    #[arg(last = true)]
    command: Vec<OsString>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: PolicyOptions,
}

impl Plan {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let policy = self.options.resolve()?;
        let mut words = self.command.iter();
        let program = words.next().cloned().unwrap_or_default();
        let plan = Command::new(&policy, program).args(words).plan()?;
        output::print(if self.json { output::json(&plan)? } else { text(&plan) })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn text(plan: &hedgerow::Plan) -> String {
    let mut summary = vec![
        row("workspace", &plan.workspace),
        row("mode", plan.mode),
        row("git", plan.git),
        row("history", plan.history),
        row("back end", plan.backend),
    ];
    summary.extend(plan.gpu.then(|| row("gpu", "allowed")));
    summary.extend(plan.timeout_ms.map(|limit| row("timeout", format!("{limit}ms"))));
    let guarantees = plan.guarantees.iter().map(|(name, guarantee)| match &guarantee.note {
        Some(note) => row(name, format!("{}: {note}", guarantee.level)),
        None => row(name, guarantee.level),
    });
    let sections = [
        ("Policy", summary),
        ("Administrator (no setting goes past this)", administrator_rows(plan)),
        ("Paths (the closest rule wins; with none, a path is read-only)", path_rows(&plan.rules)),
        ("Network", network_rows(&plan.network)),
        ("Secrets", plan.secrets.iter().map(secret_row).collect()),
        ("Environment", environment_rows(&plan.environment)),
        ("Guarantees", guarantees.collect()),
        ("Limits", plan.limits.iter().map(limit_row).collect()),
        ("Steps", plan.steps.iter().map(|step| row(step.kind, &step.detail)).collect()),
        ("Notices", plan.notices.iter().map(|notice| row("notice", notice)).collect()),
    ];
    let filled = sections.iter().filter(|(_, rows)| !rows.is_empty());
    let texts: Vec<_> =
        filled.map(|(title, rows)| format!("{title}\n{}", rows.join("\n"))).collect();
    texts.join("\n\n")
}

fn administrator_rows(plan: &hedgerow::Plan) -> Vec<String> {
    let Some(administrator) = &plan.administrator else { return Vec::new() };
    let keys = administrator.keys.iter().map(|(key, values)| {
        row(key, if values.is_empty() { "none".to_owned() } else { values.join(", ") })
    });
    [row("file", &administrator.file)].into_iter().chain(keys).collect()
}

fn limit_row((resource, limit): (&Resource, &ResourceLimit)) -> String {
    let note = limit.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    row(&resource.to_string(), format!("{}, {}{note}", resource.spell(limit.at_most), limit.level))
}

/// Most places of credentials are empty on any one machine, so those take one line.
fn path_rows(rules: &[PathRule]) -> Vec<String> {
    let (folded, listed): (Vec<_>, Vec<_>) =
        rules.iter().partition(|rule| rule.is_credential && !rule.exists);
    let mut rows: Vec<_> = listed.into_iter().map(path_row).collect();
    if !folded.is_empty() {
        let count = folded.len();
        rows.push(row(
            "hidden",
            format!("{count} absent places of credentials; --json lists them"),
        ));
    }
    rows
}

fn path_row(rule: &PathRule) -> String {
    let access = match rule.access {
        Access::Write => "writable",
        Access::Read => "read-only",
        Access::Hidden => "hidden",
    };
    let absent = if rule.exists { "" } else { "; absent" };
    row(access, format!("{}  ({}; {}{absent})", rule.path, rule.reason, rule.origin))
}

fn network_rows(network: &Network) -> Vec<String> {
    let mut rows = vec![row("access", if network.access { "on" } else { "off" })];
    rows.extend(network.allow.iter().map(|host| row("allow", host)));
    rows.extend(network.deny.iter().map(|host| row("deny", host)));
    rows.extend(network.host_ports.iter().map(|port| row("host port", port)));
    rows.extend(network.publish.iter().map(|port| row("publish", port)));
    rows.extend(network.sockets.iter().map(|path| row("socket", path)));
    rows
}

fn secret_row(secret: &Secret) -> String {
    let Secret { name, from, hosts, allow, .. } = secret;
    let requests = allow.as_ref().map_or("every request".to_owned(), |it| format!("only {it:?}"));
    row("secret", format!("{name}, from {from}, to {}: {requests}", hosts.join(", ")))
}

fn environment_rows(environment: &Environment) -> Vec<String> {
    let set = environment.set.iter().map(|(name, value)| row("set", format!("{name}={value}")));
    set.chain(environment.dropped.iter().map(|name| row("drop", name))).collect()
}

fn row(label: &str, detail: impl ToString) -> String {
    format!("  {label:<14} {}", printable(&detail.to_string()))
}
