//! The self-check as this system's own back ends undergo it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use hedgerow_policy::checkup::{Fallbacks, Finding, Trial};
use hedgerow_policy::launch::{Launched, Request};
use hedgerow_policy::{Backend, Error, Mode, Policy, Result, Use};

use super::checker::{CheckedBackend, Checker};
use super::measurement::Measurement;
use super::record;
use crate::backend;

static IS_THE_EXECUTABLE: AtomicBool = AtomicBool::new(false);

/// Says that this program is the `hedgerow` executable, whatever its file is called.
pub fn use_this_program() {
    IS_THE_EXECUTABLE.store(true, Ordering::Relaxed);
}

/// Probes the back end that `policy` asks for. Later launches go by the result.
pub fn measure(policy: &Policy) -> Result<Measurement> {
    backend::require_native(policy.backend)?;
    let (checker, state) = (checker(policy)?, &policy.folders.state);
    let Some(circumstances) = circumstances() else { return checker.measure() };
    let _turn = record::take_turn(state);
    let measurement = checker.measure()?;
    record::remember(&measurement, state, &circumstances)?;
    Ok(measurement)
}

/// Launches `request`, behind the self-check on the systems that need one.
pub(crate) fn launch(request: Request) -> Result<Launched> {
    let Some(circumstances) = circumstances() else {
        return backend::launch(request, &Fallbacks::default());
    };
    if std::env::var_os("HEDGEROW").is_some() {
        return Err(Error::refused(
            "this is already inside a run, and runs do not nest on this system",
            "run the command directly: the outer run's limits apply to it",
        ));
    }
    checker(&request.policy)?.launch_checked(request, &circumstances)
}

/// What this system's back end has to say about the machine.
#[cfg_attr(not(windows), expect(unused_variables))]
pub fn findings(policy: &Policy) -> Result<Vec<Finding>> {
    #[cfg(windows)]
    return hedgerow_windows::inspect(policy);
    #[cfg(target_os = "macos")]
    return Ok(hedgerow_macos::inspect());
    #[cfg(target_os = "linux")]
    return Ok(Vec::new());
}

/// Tries the installed shells and tools confined, in the forms that the self-check chose.
#[cfg_attr(not(windows), expect(unused_variables))]
pub fn try_tools(policy: &Policy, measurement: &Measurement) -> Result<Vec<Trial>> {
    #[cfg(windows)]
    return hedgerow_windows::try_tools(policy, measurement.backend, &measurement.fallbacks);
    #[cfg(unix)]
    return Ok(Vec::new());
}

/// Whether `backend` will refuse every command until `hedgerow setup` has run.
#[cfg_attr(not(windows), expect(unused_variables))]
pub fn needs_setup(backend: Backend) -> bool {
    #[cfg(windows)]
    return hedgerow_windows::needs_setup(backend);
    #[cfg(unix)]
    return false;
}

/// The system's build, and whatever else a self-check's result depends on. `None` where back ends
/// need no self-check before they run anything.
pub fn circumstances() -> Option<String> {
    #[cfg(windows)]
    return Some(hedgerow_windows::circumstances());
    #[cfg(target_os = "macos")]
    return Some(hedgerow_macos::os_build());
    #[cfg(target_os = "linux")]
    return None;
}

/// One of this system's back ends.
struct Native(#[cfg_attr(not(windows), expect(dead_code))] Backend);

impl CheckedBackend for Native {
    fn launch(&self, request: Request, fallbacks: &Fallbacks) -> Result<Launched> {
        backend::launch(request, fallbacks)
    }

    #[cfg(windows)]
    fn departures(&self) -> Vec<&'static hedgerow_policy::checkup::Departure> {
        hedgerow_windows::departures(self.0)
    }

    #[cfg(windows)]
    fn try_programs(&self, policy: &Policy, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        hedgerow_windows::try_programs(policy, fallbacks)
    }
}

fn checker(policy: &Policy) -> Result<Checker<Native>> {
    #[cfg(windows)]
    let backend = hedgerow_windows::choose_backend(policy.backend)?;
    #[cfg(target_os = "macos")]
    let backend = Backend::Seatbelt;
    #[cfg(target_os = "linux")]
    let backend = policy.backend;
    let (program, environment) = (executable(policy)?, std::env::vars_os().collect());
    Ok(Checker { checked: Native(backend), program, backend, environment })
}

/// The `hedgerow` executable: this one, or else one beside it or on `PATH`. The control runs it
/// unconfined, so it must be one that commands cannot change.
fn executable(policy: &Policy) -> Result<PathBuf> {
    let this = std::env::current_exe().and_then(dunce::canonicalize);
    let this = this.map_err(|error| Error::system("find this program", error))?;
    if IS_THE_EXECUTABLE.load(Ordering::Relaxed) {
        return Ok(this);
    }
    let name = format!("hedgerow{}", std::env::consts::EXE_SUFFIX);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let is_safe = |found: &PathBuf| {
        policy.mode == Mode::DangerFullAccess || !policy.paths.allows(Use::Modify, found)
    };
    std::iter::once(this.with_file_name(&name))
        .chain(folders.map(|folder| folder.join(&name)))
        .filter_map(|candidate| dunce::canonicalize(candidate).ok())
        .find(is_safe)
        .ok_or_else(|| {
            Error::refused(
                format!("the self-check needs {name}, and found none that commands cannot change"),
                "install it beside this program or on PATH, outside the writable roots",
            )
        })
}
