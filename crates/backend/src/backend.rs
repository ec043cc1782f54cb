//! The one interface that every back end has.

use std::path::PathBuf;

use hedgerow_policy::{BackendName, Error, Folders, Policy, Resource, Result};

use crate::budget::Gap;
use crate::checkup::{Departure, Fallbacks, Finding, Trial};
use crate::{Description, Launched, Level, Outline, Request};

/// A way of enforcing a policy, with what is known of this machine.
///
/// A back end exists on every host, so that its plan can be seen anywhere. The methods that have
/// a default are for the back ends that need a self-check, or that keep state on the machine.
pub trait Backend: Send + Sync {
    /// The name to launch it by. Fails where it cannot start from this process.
    fn usable(&self) -> Result<BackendName>;

    /// Whether other programs can reach the command's proxy, which then needs a password.
    fn shares_proxy_port(&self) -> bool;

    /// Whether it may take connections to the proxy for clients that know of none. Its plan then
    /// decides about the description's [`steering`](Description::steering).
    fn may_connect_directly(&self) -> bool {
        false
    }

    /// What launching `description` would do. Changes nothing, and starts no process.
    fn plan(&self, description: &Description) -> Result<Outline>;

    /// Starts a confined command, with `fallbacks` in their proven forms.
    fn launch(&self, request: Request, fallbacks: &Fallbacks) -> Result<Launched>;

    /// How far a limit on `resource` would fall short. By default a run that has one is refused.
    fn budget_gap(&self, _policy: &Policy, _resource: Resource) -> Gap {
        Some((Level::None, "this back end cannot keep it"))
    }

    /// Finds out what only a trial process can, so that later plans allow for it.
    fn rehearse(&self, _policy: &Policy) {}

    /// Whether a command finds the workspace's temp folder in place of the host's `/tmp`.
    fn replaces_tmp(&self, _policy: &Policy) -> bool {
        false
    }

    /// Whether a command may instead add entries of its own to the host's `/tmp`.
    fn shares_tmp(&self, _policy: &Policy) -> bool {
        false
    }

    /// Whether it expects to be able to show a folder copy-on-write, at its own path.
    fn has_shadows(&self, _policy: &Policy) -> bool {
        false
    }

    /// The system's build, and whatever else a self-check's result depends on. `None` for a back
    /// end that needs no self-check before it runs anything.
    fn circumstances(&self) -> Option<String> {
        None
    }

    /// Where it departs from proven ground, beginning with what is cheapest to give up.
    fn departures(&self) -> Vec<&'static Departure> {
        Vec::new()
    }

    /// Starts some of the system's own programs in place of the described one, the most basic
    /// first, until one fails. An error is something that no other form would mend.
    fn try_programs(&self, _like: &Description, _fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        Ok(Vec::new())
    }

    /// Tries the installed shells and tools confined, in place of the described program.
    fn try_tools(&self, _like: &Description, _fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        Ok(Vec::new())
    }

    /// What to do about a confined program that ended with `code` before it did anything.
    fn remedy_for_exit(&self, _code: i32) -> Option<&'static str> {
        None
    }

    /// How to get another back end, for a user whose self-check of this one has failed.
    fn alternative(&self) -> Option<&'static str> {
        None
    }

    /// What `hedgerow doctor` should say about this machine.
    fn findings(&self, _policy: &Policy) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Whether every command will be refused until `hedgerow setup` has run.
    fn needs_setup(&self) -> bool {
        false
    }

    /// Restores the access that the roots' files lack, telling `report` of each step.
    fn repair(&self, _policy: &Policy, report: &dyn Fn(&str)) -> Result<()> {
        report("nothing to fix: on this system Hedgerow changes no file's permissions");
        Ok(())
    }

    /// Undoes what it has changed on the machine, telling `report` of each step. Returns the
    /// folders of its own that are to go with Hedgerow's.
    fn uninstall(
        &self,
        _folders: &Folders,
        _dry_run: bool,
        _report: &dyn Fn(&str),
    ) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

/// The refusal of a back end that belongs to another system.
pub fn foreign(name: BackendName) -> Error {
    Error::refused(
        format!("the {name} back end does not run on this system"),
        format!("use `--backend auto`, or see its steps with `hedgerow plan --backend {name}`"),
    )
}
