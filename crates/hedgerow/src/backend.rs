//! The one place that picks a back end.

use hedgerow_backend::Backend;
use hedgerow_backend::checkup::Probe;
use hedgerow_linux::Linux;
use hedgerow_macos::Seatbelt;
use hedgerow_policy::{BackendName, EveryBackendName};
use hedgerow_windows::{Container, RestrictedToken};

/// The back end called `name`, which has looked at this machine if it belongs here.
pub(crate) fn choose(name: BackendName) -> Box<dyn Backend> {
    match name.into() {
        #[cfg(target_os = "linux")]
        EveryBackendName::Auto => Box::new(Linux::new(name)),
        #[cfg(target_os = "macos")]
        EveryBackendName::Auto => Box::new(Seatbelt::new()),
        #[cfg(windows)]
        EveryBackendName::Auto => match RestrictedToken::new(name) {
            // A setup that is broken stays an error, and is never swapped for something else.
            elevated if elevated.needs_setup() && Container::is_offered() => Box::new(Container),
            elevated => Box::new(elevated),
        },
        EveryBackendName::Container => Box::new(Container),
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
