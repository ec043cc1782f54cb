//! The self-check as this system's own back ends undergo it.

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Backend, Launched, Request};
use hedgerow_policy::{Error, Result};

use super::checker::Checker;
use super::measurement::Measurement;
use super::record;
use crate::{Policy, helpers};

/// Probes the back end that `policy` asks for. Later launches go by the result.
pub(crate) fn measure(policy: &Policy) -> Result<Measurement> {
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

fn checker<'a>(backend: &'a dyn Backend, policy: &hedgerow_policy::Policy) -> Result<Checker<'a>> {
    let (name, program) = (backend.usable()?, helpers::probing_program(policy)?);
    Ok(Checker {
        checked: backend,
        program,
        backend: name,
        environment: std::env::vars_os().collect(),
    })
}
