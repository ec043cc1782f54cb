//! All that one run in a process security environment needs. Nothing here changes the machine.

use std::path::Path;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Guarantees, Level};
use hedgerow_policy::{Access, BackendName, Error, Origin, Policy, Reason, Result, Variables};

use super::departures::{self, PRIVATE_DESKTOP};
use super::files::{Drive, Files};
use super::network::Reach;
use super::specification::{Capability, Specification};
use crate::plan::environment::Environment;

/// What a plan needs to know of the machine.
pub(super) struct Facts {
    pub(super) drives: Vec<Drive>,
    /// Whether Windows can tell afterwards what it refused.
    pub(super) has_trace: bool,
}

pub(super) struct Plan<'a> {
    policy: &'a Policy,
    fallbacks: &'a Fallbacks,
    pub(super) files: Files<'a>,
    pub(super) reach: Reach,
    pub(super) has_trace: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn new(policy: &'a Policy, facts: &Facts, fallbacks: &'a Fallbacks) -> Result<Self> {
        if !policy.keep_fds.is_empty() {
            return Err(Error::refused("Windows has no numbered descriptors", "drop --keep-fd"));
        }
        let (files, reach) = match policy.is_unconfined() {
            true => (Files::default(), Reach::Everything),
            false => (Files::of(policy, &facts.drives)?, Reach::of(&policy.network, fallbacks)?),
        };
        Ok(Self { policy, fallbacks, files, reach, has_trace: facts.has_trace })
    }

    pub(super) fn has_own_desktop(&self) -> bool {
        !self.fallbacks.has(&PRIVATE_DESKTOP)
    }

    pub(super) fn capabilities(&self) -> Vec<Capability> {
        let logging = self.has_trace.then_some(Capability::LogRefusals);
        let own = [Capability::ReadRegistry].into_iter().chain(logging);
        own.chain(self.reach.capabilities().iter().copied()).collect()
    }

    pub(super) fn specification(&self, proxy_port: u16) -> Specification {
        Specification {
            capabilities: self.capabilities(),
            paths: self.files.paths.clone(),
            route: self.reach.route(proxy_port),
        }
    }

    /// The `described` variables, and those that this back end needs.
    pub(super) fn environment(&self, described: &Variables) -> Environment {
        let mut environment: Environment = described.iter().collect();
        environment.set("HEDGEROW", BackendName::Container.to_string());
        if !self.policy.is_unconfined() {
            let (home, cache) = (&self.policy.folders.home, &self.policy.cache);
            // Windows starts nothing without it, and points it at a folder of the run's own.
            environment.set_default("LOCALAPPDATA", home.join("AppData").join("Local"));
            // PowerShell would otherwise build this afresh in that folder.
            environment.set_default("PSModuleAnalysisCachePath", cache.join("powershell-modules"));
        }
        environment
    }

    pub(super) fn guarantees(&self) -> Guarantees {
        use Level::Partial;
        let mut kept = Guarantees::enforced();
        if self.policy.is_unconfined() {
            kept.process_tree.lower(Partial, "what WMI or a service starts lives on");
            return kept;
        }
        let rules = &self.policy.paths;
        let mut roots = rules.iter().filter(|rule| rule.access == Access::Write);
        if roots.any(|root| !matches!(root.reason, Reason::Temp | Reason::Cache)) {
            kept.writes.lower(Partial, "a file that already has a hard link in a root can change");
            kept.protected.lower(Partial, "an absent name can be created");
        }
        let mut asked = rules.iter().filter(|rule| rule.origin != Origin::Default);
        let lacks_folder = |path: &Path| path.parent().is_some_and(|folder| !folder.is_dir());
        if asked.any(|rule| rule.access == Access::Hidden && lacks_folder(&rule.path)) {
            kept.hidden.lower(Partial, "a path with no folder at launch is not hidden later");
        }
        self.reach.lower(&mut kept);
        kept.denials_seen.lower(Partial, "only the proxy tells of refused connections");
        if !self.has_trace {
            kept.denials_seen.lower(Partial, "this Windows does not tell of refused writes");
        }
        self.fallbacks.lower(&departures::ALL, &mut kept);
        kept
    }
}
