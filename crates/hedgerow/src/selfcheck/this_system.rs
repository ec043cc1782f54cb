//! The self-check as this system's own back ends undergo it.

use hedgerow_backend::checkup::{Fallbacks, Finding, Trial};
use hedgerow_backend::{Backend, Launched, Request};
use hedgerow_policy::{Error, Result};

use super::checker::Checker;
use super::measurement::Measurement;
use super::record;
use crate::{Policy, helpers};

/// Probes the back end that `policy` asks for. Later launches go by the result.
pub fn measure(policy: &Policy) -> Result<Measurement> {
    let (backend, state) = (policy.backend(), &policy.resolved.folders.state);
    let checker = checker(backend, &policy.resolved)?;
    let Some(circumstances) = backend.circumstances() else { return checker.measure() };
    let _turn = record::take_turn(state);
    let measurement = checker.measure()?;
    record::remember(&measurement, state, &circumstances)?;
    Ok(measurement)
}

/// Launches `request`, behind the self-check if `backend` needs one.
pub(crate) fn launch(backend: &dyn Backend, request: Request) -> Result<Launched> {
    let Some(circumstances) = backend.circumstances() else {
        return backend.launch(request, &Fallbacks::default());
    };
    if std::env::var_os("HEDGEROW").is_some() {
        return Err(Error::refused(
            "this is already inside a run, and runs do not nest on this system",
            "run the command directly: the outer run's limits apply to it",
        ));
    }
    checker(backend, &request.description.policy)?.launch_checked(request, &circumstances)
}

/// What the back end has to say about the machine.
pub fn findings(policy: &Policy) -> Result<Vec<Finding>> {
    policy.backend().findings(&policy.resolved)
}

/// Tries the installed shells and tools confined, in the forms that the self-check chose.
pub fn try_tools(policy: &Policy, measurement: &Measurement) -> Result<Vec<Trial>> {
    policy.backend().try_tools(&policy.describe_any_command()?, &measurement.fallbacks)
}

/// Restores the access that the roots' files lack, telling `report` of each step.
pub fn repair(policy: &Policy, report: &dyn Fn(&str)) -> Result<()> {
    policy.backend().repair(&policy.resolved, report)
}

/// Undoes what the back end changed on this machine, and returns its folders that are to go.
pub fn uninstall(
    folders: &hedgerow_policy::Folders,
    dry_run: bool,
    report: &dyn Fn(&str),
) -> Result<Vec<std::path::PathBuf>> {
    crate::backend::choose(crate::Backend::Auto).uninstall(folders, dry_run, report)
}

/// Whether `backend` will refuse every command until `hedgerow setup` has run.
pub fn needs_setup(backend: crate::Backend) -> bool {
    cfg!(windows) && crate::backend::choose(backend).needs_setup()
}

/// The system's build, and whatever else a self-check's result depends on.
pub fn circumstances(policy: &Policy) -> Option<String> {
    policy.backend().circumstances()
}

fn checker<'a>(backend: &'a dyn Backend, policy: &hedgerow_policy::Policy) -> Result<Checker<'a>> {
    let (name, program) = (backend.usable()?, helpers::probing_program(policy)?);
    Ok(Checker {
        checked: backend,
        program,
        backend: name,
        environment: std::env::vars_os().collect(),
    })
}
