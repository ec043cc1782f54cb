//! The one place that picks a back end.

use hedgerow_backend::Backend;
use hedgerow_backend::checkup::Probe;
use hedgerow_linux::Linux;
use hedgerow_macos::Seatbelt;
use hedgerow_policy::{BackendName, EveryBackendName};
use hedgerow_windows::RestrictedToken;

/// The back end called `name`, which has looked at this machine if it belongs here.
pub(crate) fn choose(name: BackendName) -> Box<dyn Backend> {
    match name.into() {
        #[cfg(target_os = "linux")]
        EveryBackendName::Auto => Box::new(Linux::new(name)),
        #[cfg(target_os = "macos")]
        EveryBackendName::Auto => Box::new(Seatbelt::new()),
        #[cfg(windows)]
        EveryBackendName::Auto => Box::new(RestrictedToken::new(name)),
        EveryBackendName::Namespaces | EveryBackendName::Landlock => Box::new(Linux::new(name)),
        EveryBackendName::Seatbelt => Box::new(Seatbelt::new()),
        EveryBackendName::Elevated | EveryBackendName::Unelevated => {
            Box::new(RestrictedToken::new(name))
        }
    }
}

/// What the self-check tries on this system, besides its portable probes.
#[cfg(target_os = "linux")]
pub(crate) const PROBES: &[Probe] = &[];
#[cfg(target_os = "macos")]
pub(crate) const PROBES: &[Probe] = hedgerow_macos::PROBES;
#[cfg(windows)]
pub(crate) const PROBES: &[Probe] = hedgerow_windows::PROBES;
