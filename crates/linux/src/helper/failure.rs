//! Turning a step's error into the reason why a launch ends.

use hedgerow_policy::Error;
use rustix::io::Errno;

use crate::protocol::Failure;

/// Turns a system's error at `step`, worded to follow "cannot", into the end of the launch.
pub(super) fn failed<E: Into<std::io::Error>>(
    step: impl std::fmt::Display,
) -> impl FnOnce(E) -> Failure {
    move |error| Error::system(step, error).into()
}

/// Like [`failed`], for a step that systems withhold: the launch then tries without namespaces.
pub(super) fn withheld<E: Into<std::io::Error>>(step: &str) -> impl FnOnce(E) -> Failure {
    move |error| {
        let error = error.into();
        match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::AGAIN) => failed(step)(error),
            _ => Failure::NoNamespaces(format!("cannot {step}: {error}")),
        }
    }
}
