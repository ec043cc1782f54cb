//! The `elevated` and `unelevated` back ends, as the library sees them.

use hedgerow_backend::budget::{Gap, POLLED};
use hedgerow_backend::checkup::Fallbacks;
#[cfg(windows)]
use hedgerow_backend::checkup::{Departure, Finding, Trial};
use hedgerow_backend::{Backend, Description, Launched, Outline, Request};
#[cfg(windows)]
use hedgerow_policy::Folders;
use hedgerow_policy::{BackendName, Policy, Resource, Result};

#[cfg(windows)]
use crate::launch;

/// Confines a command with a write-restricted token: a sandbox account's, or the user's own.
pub struct RestrictedToken {
    requested: BackendName,
}

impl RestrictedToken {
    /// What setup has left is read at each use, since setup may run meanwhile.
    pub fn new(requested: BackendName) -> Self {
        Self { requested }
    }
}

/// Every Windows back end runs its command in a job, which has no limit on disk.
pub(crate) fn budget_gap(resource: Resource) -> Gap {
    POLLED.filter(|_| resource == Resource::Disk)
}

#[cfg(windows)]
impl Backend for RestrictedToken {
    fn usable(&self) -> Result<BackendName> {
        launch::choose_backend(self.requested)
    }

    fn shares_proxy_port(&self) -> bool {
        true
    }

    fn budget_gap(&self, _policy: &Policy, resource: Resource) -> Gap {
        budget_gap(resource)
    }

    fn plan(&self, description: &Description) -> Result<Outline> {
        launch::outline(description)
    }

    fn launch(&self, request: Request, fallbacks: &Fallbacks) -> Result<Launched> {
        launch::launch(request, fallbacks)
    }

    fn circumstances(&self) -> Option<String> {
        Some(launch::circumstances())
    }

    fn departures(&self) -> Vec<&'static Departure> {
        self.usable().map(crate::plan::departures::departures).unwrap_or_default()
    }

    fn try_programs(&self, like: &Description, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        launch::try_programs(like, fallbacks)
    }

    fn try_tools(&self, like: &Description, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        launch::try_tools(launch::start::launch_for, like, fallbacks)
    }

    fn remedy_for_exit(&self, code: i32) -> Option<&'static str> {
        launch::remedy_for_exit(code)
    }

    fn findings(&self, policy: &Policy) -> Result<Vec<Finding>> {
        launch::inspect(policy)
    }

    fn needs_setup(&self) -> bool {
        launch::needs_setup(self.requested)
    }

    fn repair(&self, policy: &Policy, report: &dyn Fn(&str)) -> Result<()> {
        launch::repair(policy, report)
    }

    fn uninstall(
        &self,
        folders: &Folders,
        dry_run: bool,
        report: &dyn Fn(&str),
    ) -> Result<Vec<std::path::PathBuf>> {
        launch::uninstall(folders, dry_run, report).map(|()| Vec::new())
    }
}

#[cfg(not(windows))]
impl Backend for RestrictedToken {
    fn usable(&self) -> Result<BackendName> {
        Err(hedgerow_backend::foreign(self.requested))
    }

    fn shares_proxy_port(&self) -> bool {
        true
    }

    fn budget_gap(&self, _policy: &Policy, resource: Resource) -> Gap {
        budget_gap(resource)
    }

    fn plan(&self, description: &Description) -> Result<Outline> {
        crate::plan::outline::example_outline(description, self.requested)
    }

    fn launch(&self, _request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        Err(hedgerow_backend::foreign(self.requested))
    }
}
