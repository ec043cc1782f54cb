//! The `container` back end: Windows 11's process security environment.
//!
//! Windows takes one [specification](specification) of paths and network rules, and applies it to
//! a process tree. That needs no administrator, and no access list is edited.

mod departures;
mod files;
#[cfg(windows)]
mod launch;
mod network;
mod outline;
mod plan;
mod refusals;
mod specification;
#[cfg(test)]
#[cfg(unix)]
mod tests;
#[cfg(windows)]
mod trials;
#[cfg(windows)]
mod win32;

use hedgerow_backend::budget::Gap;
use hedgerow_backend::checkup::Fallbacks;
#[cfg(windows)]
use hedgerow_backend::checkup::{Departure, Finding, Trial};
use hedgerow_backend::{Backend, Description, Launched, Outline, Request};
#[cfg(windows)]
use hedgerow_policy::Folders;
use hedgerow_policy::{BackendName, Policy, Resource, Result};

#[cfg(windows)]
use crate::launch::tree::Audience;

/// The remedy for most of what this back end cannot do.
const USE_ELEVATED: &str = "run `hedgerow setup` once, and use the elevated back end";

/// Confines a command in a process security environment.
pub struct Container;

#[cfg(windows)]
impl Container {
    /// Whether this Windows has all of the API. Only the self-check shows that it holds.
    pub fn is_offered() -> bool {
        win32::Api::get().is_ok()
    }
}

#[cfg(windows)]
impl Backend for Container {
    fn usable(&self) -> Result<BackendName> {
        win32::Api::get().map(|_| BackendName::Container)
    }

    fn shares_proxy_port(&self) -> bool {
        true
    }

    fn budget_gap(&self, _policy: &Policy, resource: Resource) -> Gap {
        crate::backend::budget_gap(resource)
    }

    fn plan(&self, description: &Description) -> Result<Outline> {
        let state = &description.policy.folders.state;
        let fallbacks = crate::remembered_fallbacks(state, BackendName::Container);
        outline::outline(description, &launch::facts(), &fallbacks)
    }

    fn launch(&self, request: Request, fallbacks: &Fallbacks) -> Result<Launched> {
        launch::launch(request, fallbacks, Audience::AsStreamsSay)
    }

    fn circumstances(&self) -> Option<String> {
        let api = win32::Api::get().map_or_else(|_| "none".to_owned(), ToString::to_string);
        Some(format!("{}, process security environment {api}", crate::launch::circumstances()))
    }

    fn departures(&self) -> Vec<&'static Departure> {
        departures::ALL.to_vec()
    }

    fn try_programs(&self, like: &Description, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        trials::try_programs(like, fallbacks)
    }

    fn try_tools(&self, like: &Description, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        crate::launch::try_tools(launch::launch, like, fallbacks)
    }

    fn remedy_for_exit(&self, code: i32) -> Option<&'static str> {
        crate::launch::remedy_for_exit(code)
    }

    fn alternative(&self) -> Option<&'static str> {
        Some(USE_ELEVATED)
    }

    fn findings(&self, _policy: &Policy) -> Result<Vec<Finding>> {
        let found = |api| Finding {
            subject: "container",
            detail: format!("process security environment {api}"),
            remedy: None,
        };
        Ok(win32::Api::get().map(found).into_iter().collect())
    }

    /// It leaves nothing itself, but `auto` stands for every back end that the user has tried.
    fn uninstall(
        &self,
        folders: &Folders,
        dry_run: bool,
        report: &dyn Fn(&str),
    ) -> Result<Vec<std::path::PathBuf>> {
        crate::RestrictedToken::new(BackendName::Auto).uninstall(folders, dry_run, report)
    }
}

#[cfg(not(windows))]
impl Backend for Container {
    fn usable(&self) -> Result<BackendName> {
        Err(hedgerow_backend::foreign(BackendName::Container))
    }

    fn shares_proxy_port(&self) -> bool {
        true
    }

    fn budget_gap(&self, _policy: &Policy, resource: Resource) -> Gap {
        crate::backend::budget_gap(resource)
    }

    fn plan(&self, description: &Description) -> Result<Outline> {
        let drives = Vec::from_iter(files::Drive::at("/".as_ref()));
        let facts = plan::Facts { drives, has_trace: true };
        outline::outline(description, &facts, &Fallbacks::default())
    }

    fn launch(&self, _request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        Err(hedgerow_backend::foreign(BackendName::Container))
    }
}
