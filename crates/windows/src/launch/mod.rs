//! The portable parts, put to work on this machine.

pub(crate) mod budget;
mod doctor;
mod elevated;
pub(crate) mod local;
mod ports;
mod probes;
pub(crate) mod program;
mod relay;
pub(crate) mod session;
mod setup;
pub(crate) mod start;
pub(crate) mod tools;
pub(crate) mod tree;
pub(crate) mod trials;

pub(crate) use doctor::{inspect, repair};
use hedgerow_backend::{Description, Outline};
use hedgerow_policy::text::digest;
use hedgerow_policy::{BackendName, Result};
pub use probes::{Decoy, PROBES};
use session::Session;
pub use session::remembered_fallbacks;
pub(crate) use setup::uninstall;
pub use setup::{Administration, administer, grant_reading, setup};
pub(crate) use start::launch;
pub(crate) use tools::{try_programs, try_tools};
pub use tree::leave_interrupts_to_the_command;

use crate::file_system::FileSystem;
use crate::plan;
use crate::win32::{Windows, desktop, system};

/// What to do about a confined program that ended with `code` before it did anything.
pub(crate) fn remedy_for_exit(code: i32) -> Option<&'static str> {
    (code.cast_unsigned() == desktop::FAILED_TO_INITIALISE).then_some(desktop::NO_DESKTOP)
}

/// The back end that `requested` means on this machine: never [`BackendName::Auto`].
pub(crate) fn choose_backend(requested: BackendName) -> Result<BackendName> {
    Session::open()?.backend(requested)
}

/// Whether `requested` is refused only because setup has never run.
pub(crate) fn needs_setup(requested: BackendName) -> bool {
    matches!(requested, BackendName::Auto | BackendName::Elevated)
        && Session::open().is_ok_and(|session| !session.installation.exists(&Windows))
}

/// The build of Windows, the kind of session and the setup. When one of them changes, other forms
/// may work, and so the self-check is repeated.
pub(crate) fn circumstances() -> String {
    let build = system::build().unwrap_or_else(|error| error.to_string());
    let place = if desktop::is_interactive() { "at the screen" } else { "away from the screen" };
    let owner = if desktop::is_own_session() { "your own" } else { "another user's" };
    let enrolment = Session::open().ok().and_then(|session| session.enrolment);
    let setup = enrolment.and_then(|enrolment| serde_json::to_vec(&enrolment).ok());
    let setup = setup.map_or("none".to_owned(), |json| digest(&json)[..8].to_owned());
    format!("Windows {build}, {place} in {owner} session, setup {setup}")
}

pub(crate) fn outline(description: &Description) -> Result<Outline> {
    let policy = &*description.policy;
    let session = Session::open()?;
    if policy.backend == BackendName::Elevated && session.enrolment.is_none() {
        return plan::outline::example_outline(description, policy.backend);
    }
    let backend = session.backend(policy.backend)?;
    let plan = session.plan(policy, &description.also_visible, backend)?;
    let environment = session::environment(&plan, backend, &description.environment);
    let who = session.principals().under(&plan);
    let ports = session.enrolment.map(|enrolment| enrolment.ports).unwrap_or_default();
    let fallbacks = remembered_fallbacks(&policy.folders.state, backend);
    plan::outline::outline(
        &plan,
        (description, environment),
        (backend, &fallbacks),
        &who,
        &ports,
        |root| Windows.inspect(root).map(|(facts, _)| facts.identity).unwrap_or_default(),
    )
}
