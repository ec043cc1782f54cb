//! Choosing the crate that enforces a policy.

use hedgerow_policy::checkup::Fallbacks;
use hedgerow_policy::launch::{Launched, Outline, Request};
use hedgerow_policy::{Backend, Error, Policy, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum System {
    Linux,
    Macos,
    Windows,
}

impl System {
    const THIS: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::Macos
    } else {
        Self::Linux
    };

    fn of(backend: Backend) -> Self {
        match backend {
            Backend::Namespaces | Backend::Landlock => Self::Linux,
            Backend::Seatbelt => Self::Macos,
            Backend::Elevated | Backend::Unelevated => Self::Windows,
            _ => Self::THIS,
        }
    }
}

/// What a launch would do, on whichever system the policy's back end belongs to.
pub(crate) fn plan(policy: &Policy) -> Result<Outline> {
    match System::of(policy.backend) {
        System::Linux => hedgerow_linux::plan(policy),
        System::Macos => hedgerow_macos::plan(policy),
        System::Windows => hedgerow_windows::plan(policy),
    }
}

/// Refuses a back end of another system, or one that cannot start from this process.
pub(crate) fn require_native(backend: Backend) -> Result<()> {
    #[cfg(target_os = "macos")]
    hedgerow_macos::refuse_if_nested()?;
    if System::of(backend) == System::THIS {
        return Ok(());
    }
    Err(Error::refused(
        format!("the {backend} back end does not run on this system"),
        format!("use `--backend auto`, or see its steps with `hedgerow plan --backend {backend}`"),
    ))
}

#[cfg_attr(not(windows), expect(unused_variables, reason = "only Windows has departures"))]
pub(crate) fn launch(request: Request, fallbacks: &Fallbacks) -> Result<Launched> {
    #[cfg(target_os = "linux")]
    return hedgerow_linux::launch(request);
    #[cfg(target_os = "macos")]
    return hedgerow_macos::launch(request);
    #[cfg(windows)]
    return hedgerow_windows::launch(request, fallbacks);
}
