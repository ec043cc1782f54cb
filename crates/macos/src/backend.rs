//! The `seatbelt` back end, as the library sees it.

use std::path::PathBuf;

use hedgerow_backend::budget::{Gap, POLLED};
use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Backend, Description, Launched, Level, Outline, Request, foreign};
use hedgerow_policy::{BackendName, Folders, Policy, Resource, Result};

use crate::plan::{Plan, shared_folders};
use crate::system::System;

/// Confines a command with a profile, through Apple's `sandbox-exec`.
pub struct Seatbelt(pub(crate) System);

impl Seatbelt {
    /// Finds the user's shared folders, on a Mac.
    #[expect(clippy::new_without_default, reason = "it looks at the machine")]
    pub fn new() -> Self {
        Self(System::real())
    }
}

impl Backend for Seatbelt {
    fn usable(&self) -> Result<BackendName> {
        // Inside a sandbox, every other step would fail with a less helpful message.
        #[cfg(target_os = "macos")]
        if crate::sys::is_sandboxed() {
            return Err(crate::launch::nested());
        }
        if self.0.is_at_hand {
            Ok(BackendName::Seatbelt)
        } else {
            Err(foreign(BackendName::Seatbelt))
        }
    }

    fn shares_proxy_port(&self) -> bool {
        true
    }

    fn budget_gap(&self, _policy: &Policy, resource: Resource) -> Gap {
        match resource {
            Resource::Disk => Some((
                Level::Partial,
                "free space is measured many times a second, so a burst can pass it briefly, and \
                 other programs' files count too",
            )),
            _ => POLLED,
        }
    }

    fn plan(&self, description: &Description) -> Result<Outline> {
        Plan::new(description, &self.0)?.outline(&description.policy)
    }

    #[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
    fn launch(&self, request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        crate::launch::launch(&self.0, request)
    }

    #[cfg(not(any(target_os = "macos", all(target_os = "linux", feature = "stand-in"))))]
    fn launch(&self, _request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        Err(foreign(BackendName::Seatbelt))
    }

    #[cfg(target_os = "macos")]
    fn circumstances(&self) -> Option<String> {
        Some(crate::sys::os_build())
    }

    #[cfg(any(target_os = "macos", all(target_os = "linux", feature = "stand-in")))]
    fn findings(&self, _policy: &Policy) -> Result<Vec<hedgerow_backend::checkup::Finding>> {
        Ok(crate::checkup::findings(&self.0, self.circumstances()))
    }

    fn uninstall(
        &self,
        folders: &Folders,
        _dry_run: bool,
        _report: &dyn Fn(&str),
    ) -> Result<Vec<PathBuf>> {
        Ok(shared_folders::all_own(folders, &self.0.shared_folders))
    }
}
