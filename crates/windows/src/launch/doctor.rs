//! What `hedgerow doctor` says about this machine, and what `--fix` repairs.

use std::path::PathBuf;

use hedgerow_backend::checkup::Finding;
use hedgerow_policy::text::shown;
use hedgerow_policy::{BackendName, Error, Policy, Result};

use super::session::{Session, remembered_fallbacks, system_folders};
use super::{elevated, ports};
use crate::acl::audit::open_folders;
use crate::acl::undo::Inventory;
use crate::acl::{Granter, Journal, reading};
use crate::file_system::Intent;
use crate::plan::Plan;
use crate::plumbing::{failed, random_number};
use crate::setup::Machine;
use crate::setup::enrolment::REPAIR;
use crate::win32::{Windows, desktop, system};

const MOST_NAMED: usize = 5;

fn finding(subject: &'static str, detail: impl Into<String>, remedy: Option<&str>) -> Finding {
    Finding { subject, detail: detail.into(), remedy: remedy.map(str::to_owned) }
}

fn failure(subject: &'static str, error: &Error) -> Finding {
    finding(subject, error.reason(), Some(error.remedy()))
}

fn some_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let paths: Vec<String> = paths.into_iter().map(|path| shown(path)).collect();
    let more = paths.len().saturating_sub(MOST_NAMED);
    let named = paths[..paths.len() - more].join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// Examines the setup, the session and the grants, for `hedgerow doctor`.
pub(crate) fn inspect(policy: &Policy) -> Result<Vec<Finding>> {
    let session = Session::open()?;
    let backend = match session.backend(policy.backend) {
        Ok(backend) => backend,
        Err(error) => return Ok(vec![failure("setup", &error)]),
    };
    let journal = Journal::new(&Windows, &policy.folders.state);
    let mut findings = about_setup(&session);
    if backend == BackendName::Elevated {
        let fallbacks = remembered_fallbacks(&policy.folders.state, backend);
        let admitted = desktop::admit(&session.principals(), &fallbacks);
        findings.extend(admitted.err().map(|error| failure("session", &error)));
        findings.push(about_reading(&journal));
    }
    let grants =
        session.plan(policy, &[], backend).and_then(|plan| about_grants(&session, &journal, &plan));
    findings.push(grants.unwrap_or_else(|error| failure("grants", &error)));

    let damaged = Inventory::take(&journal)?.damaged;
    if !damaged.is_empty() {
        let remedy = "run a command in each one's workspace, which rebuilds it";
        findings.push(finding(
            "journal",
            format!("damaged records: {}", some_of(&damaged)),
            Some(remedy),
        ));
    }
    let mut usual = system_folders();
    usual.extend(system::known_folder(system::WINDOWS).map(|windows| windows.join("Temp")));
    usual.extend(system::known_folder(system::PUBLIC));
    usual.push(std::env::temp_dir());
    let open = open_folders(&Windows, &policy.workspace, &usual);
    findings.push(match open.is_empty() {
        true => finding("open-folders", "Everyone can write to no folder near the workspace", None),
        false => finding(
            "open-folders",
            format!("Everyone, and so every command, can write to {}", some_of(&open)),
            Some("if that is not meant, use `icacls FOLDER /remove:g Everyone`"),
        ),
    });
    Ok(findings)
}

fn about_setup(session: &Session) -> Vec<Finding> {
    let Some(enrolment) = &session.enrolment else {
        let detail = "not set up: nothing is hidden, the network is only discouraged, and your files can be deleted";
        return vec![finding("setup", detail, Some("run `hedgerow setup` once"))];
    };
    let is_current = enrolment.release == env!("CARGO_PKG_VERSION");
    let detail = format!(
        "made by release {}, with loopback ports {} open",
        enrolment.release, enrolment.ports
    );
    let rule = crate::setup::network::firewall_rule_name(&session.installation.user);
    let firewall = match Windows.firewall_rule(&rule, &enrolment.accounts.offline) {
        Ok(Some(true)) if Windows.firewall_obeys_local_rules().unwrap_or(false) => {
            finding("firewall", "its rule blocks the offline account, as do the filters", None)
        }
        Ok(Some(true)) | Err(_) => {
            finding("firewall", "off or ruled by group policy: the filters block alone", None)
        }
        Ok(_) => finding(
            "firewall",
            "its rule is missing or changed: the filters block alone",
            Some(REPAIR),
        ),
    };
    let setup =
        finding("setup", detail, (!is_current).then_some("run `hedgerow setup` to update it"));
    let moved = ports::dynamic().filter(|(port, _)| !enrolment.ports.contains(*port)).map(|(port, _)| {
        finding(
            "ports",
            format!("a server that names no port gets one such as {port}, which is closed to offline commands"),
            Some("open the range that `netsh int ipv4 show dynamicport tcp` shows, with `hedgerow setup --port LOW-HIGH`"),
        )
    });
    let departures = enrolment.departures().map(|departure| {
        let form = if departure.is_in_use { "preferred" } else { "proven" };
        finding(departure.name, format!("{form} form: {}", departure.detail), departure.remedy)
    });
    [setup, firewall].into_iter().chain(departures).chain(moved).collect()
}

fn about_reading(journal: &Journal<Windows>) -> Finding {
    let reading::Progress { done, total, skipped, .. } =
        reading::progress(journal).unwrap_or_default();
    let mut detail = format!("read access has been granted on {done} of {total} paths");
    if !skipped.is_empty() {
        detail += &format!(
            ", but for {}",
            some_of(&skipped.iter().map(PathBuf::from).collect::<Vec<_>>())
        );
    }
    if reading::is_working(journal).unwrap_or(false) {
        return finding("reading", detail + ", and that goes on in the background", None);
    }
    finding(
        "reading",
        detail,
        (done < total || total == 0).then_some("run any command, which resumes it"),
    )
}

fn about_grants(session: &Session, journal: &Journal<Windows>, plan: &Plan) -> Result<Finding> {
    let granter = Granter { journal, who: &session.principals().under(plan), progress: &|_| () };
    granter.check_volumes(plan)?;
    let lacking = granter.audit(plan, Intent::Inspect)?;
    Ok(match lacking.is_empty() {
        true => finding("grants", "no file in a granted root lacks its grant", None),
        false => finding(
            "grants",
            format!(
                "moved, or with permissions of their own, and so not as the policy says: {}",
                some_of(&lacking)
            ),
            Some("run `hedgerow doctor --fix`"),
        ),
    })
}

/// Restores missing grants, telling `report` of each, for `hedgerow doctor --fix`.
pub(crate) fn repair(policy: &Policy, report: &dyn Fn(&str)) -> Result<()> {
    let session = Session::open()?;
    let plan = session.plan(policy, &[], session.backend(policy.backend)?)?;
    let run = format!("{:032x}", random_number()?);
    session.with_acls(&policy.folders.state, None, report, |manager| {
        let prepared = manager.prepare(&plan, &run)?;
        let granter = Granter {
            journal: manager.journal,
            who: &manager.enrolled.under(&plan),
            progress: report,
        };
        for path in granter.audit(&plan, Intent::Edit)? {
            report(&format!("granted access to {}", shown(&path)));
        }
        let (mut found, everything) =
            (prepared.leftovers.clone(), prepared.shared_roots().iter().cloned().collect());
        let cleared = manager.clear_up(prepared, everything, &policy.paths, &mut found);
        found.iter().for_each(|denial| report(&format!("{}: {}", denial.target, denial.rule)));
        cleared.map_err(failed("take back the accounts' files"))
    })?;
    if plan.is_elevated { elevated::grant_reading(&session, &plan, report) } else { Ok(()) }
}
