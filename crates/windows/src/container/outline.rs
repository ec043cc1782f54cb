//! The plan in words, for `hedgerow plan`.

use std::path::Path;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Blank, Description, Outline, Step};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{BackendName, Origin, Result};

use super::departures;
use super::network::{DYNAMIC_PORTS, Reach};
use super::plan::{Facts, Plan};
use super::specification::{Paths, UI_LIMITS, VERSION};
use crate::plan::environment::Environment;

pub(super) fn outline(
    description: &Description,
    facts: &Facts,
    fallbacks: &Fallbacks,
) -> Result<Outline> {
    let policy = &*description.policy;
    let plan = Plan::new(policy, facts, fallbacks)?;
    let mut steps = if policy.is_unconfined() { Vec::new() } else { confinement(&plan) };
    steps.push(step("job", "a kill-on-close job, which the command joins before it runs"));
    let environment = plan.environment(&description.environment);
    let described: Environment = description.environment.iter().collect();
    for (name, value) in environment.iter() {
        if described.get(name) != Some(value) {
            let value = Blank::spelled_out(value);
            steps.push(step("env", printable(&format!("{}={value}", name.display()))));
        }
    }
    for rule in &plan.files.vacancies {
        let fate = if rule.origin == Origin::Default { "checked" } else { "reported" };
        let path = shown(&rule.path);
        steps.push(step("watch", format!("{path} is absent: {fate} if the command creates it")));
    }
    for departure in departures::ALL.iter().filter(|departure| fallbacks.has(departure)) {
        steps.push(step("fallback", format!("{}: {}", departure.name, departure.proven)));
    }
    Ok(Outline {
        backend: BackendName::Container,
        guarantees: hedgerow_backend::settle(policy, plan.guarantees())?,
        environment: environment
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        steps,
    })
}

fn step(kind: &'static str, detail: impl Into<String>) -> Step {
    Step { kind, detail: detail.into() }
}

fn confinement(plan: &Plan) -> Vec<Step> {
    let [major, minor] = VERSION;
    let mut steps =
        vec![step("container", format!("a process security environment, version {major}.{minor}"))];
    let Paths { read_write, read_only, deny, enumerate } = &plan.files.paths;
    for (kind, paths) in
        [("list", enumerate), ("read", read_only), ("write", read_write), ("hide", deny)]
    {
        steps.extend(paths.iter().map(|path| step(kind, shown(Path::new(path)))));
    }
    let pin =
        |path: &_| step("pin", format!("{}  (held open, so it cannot be moved)", shown(path)));
    steps.extend(plan.files.held.iter().map(|path| pin(path)));
    steps.extend(plan.capabilities().iter().map(|it| step("capability", it.name())));
    steps.push(step("network", network(&plan.reach)));
    if !matches!(plan.reach, Reach::Nothing | Reach::Everything) {
        steps.push(step(
            "proxy",
            "listen on the loopback, for clients that know this run's password",
        ));
    }
    steps.push(step(
        "ui",
        format!("{UI_LIMITS:#X}: no clipboard, injected input or system settings"),
    ));
    steps.extend(plan.has_own_desktop().then(|| step("desktop", "a private desktop")));
    steps.extend(plan.has_trace.then(|| step("trace", "afterwards, report the refused paths")));
    steps
}

fn network(reach: &Reach) -> String {
    match reach {
        Reach::Nothing => "no connection".to_owned(),
        Reach::Proxy => "only the proxy".to_owned(),
        Reach::Ports(named) => {
            let named: String = named.iter().map(|port| format!("{port}, ")).collect();
            let (first, last) = DYNAMIC_PORTS.into_inner();
            format!("only loopback, on ports {named}{first}-{last} and the proxy's")
        }
        Reach::Loopback => "only loopback, on every port".to_owned(),
        Reach::Everything => "every connection".to_owned(),
    }
}
