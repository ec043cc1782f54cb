//! `hedgerow doctor`, and the hidden subcommand that carries its probes.

use std::path::PathBuf;
use std::process::ExitCode;

use hedgerow::selfcheck::{self, Measurement, Outcome, ProbeResult};
use hedgerow::{Backend, Error, Guarantees, Result};
use hedgerow_policy::checkup::{Bait, Finding};
use hedgerow_policy::text::printable;
use serde::Serialize;

use crate::options::PolicyOptions;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  hedgerow doctor                      Does the sandbox hold on this machine?
  hedgerow doctor --backend landlock   Would it without user namespaces?
  hedgerow doctor --json

Exits with 1 if commands cannot run, or a probe shows less than the back end claims.";

/// Try each guarantee for real on this machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Windows: first restore the access that the writable roots' files lack
    #[arg(long)]
    fix: bool,

    #[command(flatten)]
    options: PolicyOptions,
}

/// What `--json` prints. Fields may be added, but never changed.
#[derive(Serialize)]
struct Diagnosis {
    version: u32,
    healthy: bool,
    backend: Option<Backend>,
    guarantees: Option<Guarantees>,
    probes: Vec<ProbeResult>,
    findings: Vec<Finding>,
}

impl Doctor {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let policy = self.options.resolve()?;
        let policy = policy.resolved();
        if self.fix {
            crate::refuse_inside_a_run("doctor --fix")?;
            #[cfg(windows)]
            hedgerow_windows::repair(policy, &|step| output::say(printable(step)))?;
            #[cfg(not(windows))]
            output::say("nothing to fix: on this system Hedgerow changes no file's permissions");
        }
        let mut diagnosis = Diagnosis::new(selfcheck::measure(policy));
        let findings = selfcheck::findings(policy);
        diagnosis.findings.extend(findings.unwrap_or_else(|error| vec![failure("system", &error)]));
        diagnosis.findings.extend(crate::agents::findings(&policy.workspace));
        let notices = policy.notices.iter().cloned();
        diagnosis.findings.extend(notices.map(|detail| Finding {
            subject: "settings",
            detail,
            remedy: None,
        }));
        output::print(if self.json { output::json(&diagnosis)? } else { diagnosis.text() })?;
        Ok(if diagnosis.healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Diagnosis {
    fn new(measured: Result<Measurement>) -> Self {
        let problem = measured.as_ref().map_or_else(|e| Some(e.clone()), |m| m.verdict().err());
        let measured = measured.ok();
        Self {
            version: 1,
            healthy: problem.is_none() && measured.as_ref().is_some_and(|m| !m.is_below_claims),
            backend: measured.as_ref().map(|m| m.backend),
            guarantees: measured.as_ref().map(|m| m.guarantees.clone()),
            probes: measured.map(|m| m.results).unwrap_or_default(),
            findings: problem.iter().map(|error| failure("sandbox", error)).collect(),
        }
    }

    fn text(&self) -> String {
        let mut lines = Vec::from_iter(self.backend.map(|name| format!("Back end: {name}\n")));
        for (name, guarantee) in self.guarantees.iter().flat_map(Guarantees::iter) {
            let note = guarantee.note.as_deref().map(|note| format!(": {}", printable(note)));
            lines.push(format!("{name:<14} {}{}", guarantee.level, note.unwrap_or_default()));
            let probes = self.probes.iter().filter(|probe| probe.guarantee == name);
            let rows: Vec<_> = probes.map(probe_row).collect();
            lines.push(if rows.is_empty() { "  not probed".to_owned() } else { rows.join("\n") });
        }
        lines.extend((!self.findings.is_empty()).then(String::new));
        for Finding { subject, detail, remedy } in &self.findings {
            lines.push(format!("{subject:<14} {}", printable(detail)));
            lines.extend(remedy.as_deref().map(|remedy| format!("  help: {}", printable(remedy))));
        }
        lines.push(
            match self.healthy {
                true => "\nEvery probe agrees with the levels above.",
                false => "\nThe sandbox does not work here as it should.",
            }
            .to_owned(),
        );
        lines.join("\n")
    }
}

fn probe_row(probe: &ProbeResult) -> String {
    let outcome = match probe.outcome {
        Outcome::Stopped => "stopped",
        Outcome::GotThrough => "GOT THROUGH",
        Outcome::Inconclusive => "inconclusive",
    };
    format!("  {outcome:<12} {}", probe.name)
}

fn failure(subject: &'static str, error: &Error) -> Finding {
    Finding { subject, detail: error.reason().to_owned(), remedy: Some(error.remedy().to_owned()) }
}

/// Attempt the self-check's probes
#[derive(clap::Args)]
pub(crate) struct Probes {
    folder: PathBuf,
    port: u16,
    process: u32,
    #[arg(long)]
    survivor: bool,
}

impl Probes {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let Self { folder, port, process, survivor } = self;
        selfcheck::attempt_all(&Bait { folder, port, process }, survivor)
            .map_err(|error| Error::system("use the probes' own workspace", error))?;
        // Some back ends look for denials only when a command fails.
        Ok(ExitCode::FAILURE)
    }
}
