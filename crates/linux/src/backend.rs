//! The two Linux back ends, as the library sees them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use hedgerow_backend::budget::Gap;
use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Backend, Description, Launched, Outline, Request};
use hedgerow_policy::{BackendName, Policy, Resource, Result};

#[cfg(target_os = "linux")]
use crate::launch;
use crate::plan::{Machine, Plan, budget};

/// `namespaces`, or `landlock` where that is asked for or is all that the machine allows.
pub struct Linux {
    requested: BackendName,
    /// A launch that is refused a step adds what it has learnt.
    machine: Mutex<Machine>,
}

impl Linux {
    /// Probes this machine, which starts no process. Another system stands for a current kernel.
    pub fn new(requested: BackendName) -> Self {
        #[cfg(target_os = "linux")]
        let machine = launch::probe::machine();
        #[cfg(not(target_os = "linux"))]
        let machine = Machine::CURRENT;
        Self { requested, machine: machine.into() }
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_namespaces(&self) -> bool {
        self.requested != BackendName::Landlock && self.machine().no_namespaces.is_none()
    }
}

impl Backend for Linux {
    fn usable(&self) -> Result<BackendName> {
        match self.requested {
            name if cfg!(not(target_os = "linux")) => Err(hedgerow_backend::foreign(name)),
            // Left open, since a launch may yet find that namespaces are withheld.
            name => Ok(name),
        }
    }

    fn shares_proxy_port(&self) -> bool {
        false
    }

    fn may_connect_directly(&self) -> bool {
        true
    }

    fn plan(&self, description: &Description) -> Result<Outline> {
        let machine = self.machine().clone();
        #[cfg(target_os = "linux")]
        let machine = launch::probe::with_own_streams(machine);
        let machine = Machine { has_cgroup: has_cgroup(&description.policy), ..machine };
        let plan = Plan::new(description, &machine)?;
        Ok(Outline {
            backend: plan.backend,
            guarantees: plan.guarantees(&description.policy)?,
            environment: plan.environment(description),
            steps: plan.steps(),
        })
    }

    #[cfg(target_os = "linux")]
    fn launch(&self, request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        let machine = self.machine().clone();
        launch::launch(request, machine, |why| self.machine().no_namespaces = Some(why.into()))
    }

    #[cfg(not(target_os = "linux"))]
    fn launch(&self, _request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        Err(hedgerow_backend::foreign(self.requested))
    }

    fn budget_gap(&self, policy: &Policy, resource: Resource) -> Gap {
        budget::gap(policy, resource, has_cgroup(policy))
    }

    #[cfg(target_os = "linux")]
    fn rehearse(&self, policy: &Policy) {
        if self.has_namespaces() {
            let refusal = launch::probe::try_namespaces(policy);
            self.machine().no_namespaces = refusal;
        }
    }

    fn has_shadows(&self, policy: &Policy) -> bool {
        cfg!(target_os = "linux") && self.has_namespaces() && !policy.is_unconfined()
    }

    fn replaces_tmp(&self, policy: &Policy) -> bool {
        self.has_namespaces() && !policy.is_unconfined()
    }

    fn shares_tmp(&self, policy: &Policy) -> bool {
        let is_supervised =
            |machine: &Machine| machine.no_supervisor.is_none() && !machine.is_enclosed;
        !self.has_namespaces() && !policy.unsupervised && is_supervised(&self.machine())
    }
}

#[cfg(target_os = "linux")]
fn has_cgroup(policy: &Policy) -> bool {
    crate::budget::cgroup::CgroupParent::find(&policy.budget).is_some()
}

#[cfg(not(target_os = "linux"))]
fn has_cgroup(_policy: &Policy) -> bool {
    true
}
