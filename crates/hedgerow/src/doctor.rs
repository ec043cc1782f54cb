//! Trying each guarantee for real on this machine, as `hedgerow doctor` does.

use std::fmt;

use hedgerow_backend::Guarantees;
use hedgerow_backend::checkup::{Departure, Finding, Trial};
use hedgerow_policy::text::printable;
use hedgerow_policy::{BackendName, Error, Result};
use serde::Serialize;

use crate::policy::Policy;
use crate::selfcheck::{self, Attempt, Measurement, Outcome, ProbeResult};

/// What [`diagnose`] found. It displays as `hedgerow doctor` prints it, and serializes as
/// `--json` does. That format may gain fields, but never changes one.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    version: u32,
    healthy: bool,
    system: System,
    backend: Option<BackendName>,
    guarantees: Option<Guarantees>,
    departures: Vec<ChosenForm>,
    attempts: Vec<Attempt>,
    probes: Vec<ProbeResult>,
    tools: Vec<Trial>,
    findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
struct System {
    hedgerow: &'static str,
    os: &'static str,
    architecture: &'static str,
    circumstances: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct ChosenForm {
    #[serde(flatten)]
    departure: Departure,
    form: Form,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    Preferred,
    Proven,
}

/// Runs real probes under the back end that `policy` asks for, each with an unconfined control.
/// On Windows and macOS, later launches go by the result.
///
/// The probes need [`carry_helpers`](crate::carry_helpers), or an installed `hedgerow`.
pub fn diagnose(policy: &Policy) -> Diagnosis {
    let (backend, measured) = (policy.backend(), selfcheck::measure(policy));
    let try_tools =
        |it: &Measurement| backend.try_tools(&policy.describe_any_command()?, &it.fallbacks);
    let tools = measured.as_ref().map_or(Ok(Vec::new()), try_tools);
    let mut diagnosis = Diagnosis::new(measured, tools, backend.circumstances());
    let findings = backend.findings(&policy.resolved);
    diagnosis.findings.extend(findings.unwrap_or_else(|error| vec![failure("system", &error)]));
    policy.notices().for_each(|notice| diagnosis.add_finding("settings", notice, None));
    diagnosis
}

/// Windows: restores the access that the writable roots' files lack, telling `report` of each step.
pub fn repair(policy: &Policy, report: &dyn Fn(&str)) -> Result<()> {
    policy.backend().repair(&policy.resolved, report)
}

impl Diagnosis {
    /// Whether commands can run, no probe showed less than the back end claims, and the sandbox
    /// breaks none of the tools that were tried.
    pub fn is_healthy(&self) -> bool {
        self.healthy
    }

    /// What the probes showed, if they could run.
    pub fn guarantees(&self) -> Option<&Guarantees> {
        self.guarantees.as_ref()
    }

    /// Adds something that you examined yourself. `subject` is a short, stable word for it.
    pub fn add_finding(&mut self, subject: &'static str, detail: &str, remedy: Option<&str>) {
        let (detail, remedy) = (detail.to_owned(), remedy.map(str::to_owned));
        self.findings.push(Finding { subject, detail, remedy });
    }

    fn new(
        measured: Result<Measurement>,
        tools: Result<Vec<Trial>>,
        circumstances: Option<String>,
    ) -> Self {
        let problem = measured.as_ref().map_or_else(|e| Some(e.clone()), |m| m.verdict().err());
        let measured = measured.ok();
        let mut findings = Vec::from_iter(problem.iter().map(|error| failure("sandbox", error)));
        let broken = measured.as_ref().and_then(Measurement::broken_program);
        findings.extend(broken.map(|trial| Finding {
            subject: "self-check",
            detail: format!("in every form, {} {}", trial.name, trial.detail),
            remedy: trial.remedy.clone(),
        }));
        findings.extend(tools.as_ref().err().map(|error| failure("tools", error)));
        let tools = tools.unwrap_or_default();
        let healthy = findings.is_empty()
            && !tools.iter().any(Trial::has_failed)
            && measured.as_ref().is_some_and(|m| !m.is_below_claims);
        findings.extend(tools.iter().cloned().map(|Trial { name, detail, remedy, .. }| Finding {
            subject: name,
            detail,
            remedy,
        }));
        Self {
            version: 1,
            healthy,
            system: System {
                hedgerow: env!("CARGO_PKG_VERSION"),
                os: std::env::consts::OS,
                architecture: std::env::consts::ARCH,
                circumstances,
            },
            backend: measured.as_ref().map(|m| m.backend),
            guarantees: measured.as_ref().map(|m| m.guarantees.clone()),
            departures: measured.as_ref().map(chosen_forms).unwrap_or_default(),
            attempts: measured.as_ref().map(|m| m.attempts.clone()).unwrap_or_default(),
            probes: measured.map(|m| m.results).unwrap_or_default(),
            tools,
            findings,
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::from_iter(self.backend.map(|name| format!("Back end: {name}\n")));
        for (name, guarantee) in self.guarantees.iter().flat_map(Guarantees::iter) {
            let note = guarantee.note.as_deref().map(|note| format!(": {}", printable(note)));
            lines.push(format!("{name:<14} {}{}", guarantee.level, note.unwrap_or_default()));
            let probes = self.probes.iter().filter(|probe| probe.guarantee.name() == name);
            let rows: Vec<_> = probes.map(probe_row).collect();
            lines.push(if rows.is_empty() { "  not probed".to_owned() } else { rows.join("\n") });
        }
        lines.extend((!self.departures.is_empty()).then(|| "\nForms of launching".to_owned()));
        lines.extend(self.departures.iter().map(form_row));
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
        f.write_str(&lines.join("\n"))
    }
}

fn chosen_forms(measurement: &Measurement) -> Vec<ChosenForm> {
    let chosen = |&&departure: &&Departure| {
        let has_fallen_back = measurement.fallbacks.has(&departure);
        ChosenForm { departure, form: if has_fallen_back { Form::Proven } else { Form::Preferred } }
    };
    measurement.departures.iter().map(chosen).collect()
}

fn form_row(ChosenForm { departure, form }: &ChosenForm) -> String {
    let (word, how) = match form {
        Form::Preferred => ("preferred", departure.preferred),
        Form::Proven => ("FELL BACK", departure.proven),
    };
    format!("  {word:<12} {}: {how}", departure.name)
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

#[cfg(test)]
mod tests {
    use hedgerow_backend::checkup::{Fallbacks, TrialOutcome};

    use super::*;

    #[test]
    fn only_a_tool_that_the_sandbox_breaks_makes_a_sound_machine_unhealthy() {
        use TrialOutcome::{Fails, FailsUnconfined, NotInstalled, Works};
        for outcome in [Works, Fails, FailsUnconfined, NotInstalled] {
            let sound = Measurement {
                backend: BackendName::Elevated,
                departures: Vec::new(),
                fallbacks: Fallbacks::default(),
                attempts: Vec::new(),
                guarantees: Guarantees::enforced(),
                is_below_claims: false,
                is_breached: false,
                results: Vec::new(),
            };
            let tool = Trial {
                name: "git",
                outcome,
                exit_code: None,
                detail: String::new(),
                remedy: None,
            };
            assert_eq!(Diagnosis::new(Ok(sound), Ok(vec![tool]), None).healthy, outcome != Fails);
        }
    }
}
