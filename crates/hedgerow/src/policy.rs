//! A policy, and what it decides.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hedgerow_backend::budget::{ResourceLimit, settle_budget};
use hedgerow_backend::{Backend, Description, Guarantees};
use hedgerow_policy::text::shell_word;
use hedgerow_policy::{
    Action, BackendName, Denial, Entry, Mode, Origin, Reason, Resource, Result, Sources, Use,
    real_path,
};

use crate::prepare::tools::Caches;
use crate::prepare::{self, CommandOptions};
use crate::{backend, ceiling};

/// Every back end leaves these usable, so no rule names them.
const OPEN_DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What commands may read, write and reach. Cheap to clone and to share between threads.
///
/// It describes the file system as it was when it was built. Build it again to take in
/// what has appeared since, such as a new repository to protect.
#[derive(Clone)]
pub struct Policy {
    pub(crate) resolved: Arc<hedgerow_policy::Policy>,
    pub(crate) caches: Arc<Caches>,
    /// Chosen at the first need, which is when the machine is probed.
    backend: Arc<OnceLock<Box<dyn Backend>>>,
}

impl Policy {
    /// The workspace's real path.
    pub fn workspace(&self) -> &Path {
        &self.resolved.workspace
    }

    /// The mode in force.
    pub fn mode(&self) -> Mode {
        self.resolved.mode
    }

    /// Whether the whole network is open, without the proxy.
    pub fn is_network_open(&self) -> bool {
        self.resolved.network.open
    }

    /// The back end that the settings ask for, which may be `auto`.
    pub fn requested_backend(&self) -> BackendName {
        self.resolved.backend
    }

    /// What the user should hear, such as a root that was skipped or a file that is not trusted.
    pub fn notices(&self) -> impl Iterator<Item = &str> {
        self.resolved.notices.iter().map(String::as_str)
    }

    /// How well the back end would keep each part of this policy. Starts nothing.
    pub fn guarantees(&self) -> Result<Guarantees> {
        Ok(self.backend().plan(&self.describe_any_command()?)?.guarantees)
    }

    /// One line naming the rules of this policy that `guarantees` keeps less than fully, if any.
    pub fn shortfall(&self, guarantees: &Guarantees) -> Option<String> {
        hedgerow_backend::shortfall(&self.resolved, guarantees)
    }

    /// Whether a command could read `path`, which is relative to the workspace.
    pub fn check_read(&self, path: impl AsRef<Path>) -> Decision {
        self.check_path(Use::Read, &real_path(&self.workspace().join(path)))
    }

    /// Whether a command could change `path`, or create it if it is absent.
    pub fn check_write(&self, path: impl AsRef<Path>) -> Decision {
        let path = real_path(&self.workspace().join(path));
        let is_new = Entry::at(&path) == Entry::Absent
            && path != self.resolved.temp
            && path != self.resolved.cache
            && !self.resolved.roots_to_create.contains(&path);
        let usage = match is_new {
            true if self.resolved.paths.allows(Use::MakeOrRemoveFolder, &path) => {
                Use::MakeOrRemoveFolder
            }
            // The remedy must hold for a file too.
            true => Use::Replace,
            false => Use::Modify,
        };
        self.check_path(usage, &path)
    }

    /// Whether a command could reach `target`: a URL, or `HOST[:PORT]` with 443 as the usual
    /// port. An allowed name is looked up, since its address matters too. Nothing is dialled.
    pub fn check_host(&self, target: &str) -> Result<Decision> {
        let rule =
            if self.resolved.network.open { "the network is on" } else { "allowed by your rule" };
        let denial = hedgerow_proxy::check(&self.resolved.network, target)?;
        Ok(denial.map_or_else(|| Decision::allowed(target, rule), |it| self.denied(it)))
    }

    /// Whether a command could connect to a socket of the host's at `path`.
    pub fn check_socket(&self, path: impl AsRef<Path>) -> Decision {
        let path = real_path(&self.workspace().join(path));
        let target = path.to_string_lossy();
        if self.resolved.mode == Mode::DangerFullAccess {
            Decision::allowed(target, Reason::FullAccess.to_string())
        } else if self.resolved.network.sockets.iter().any(|allowed| path.starts_with(allowed)) {
            Decision::allowed(target, "allowed by your rule")
        } else {
            self.refused(&target, "a socket of the host's", "--allow-socket")
        }
    }

    fn check_path(&self, usage: Use, path: &Path) -> Decision {
        let target = path.to_string_lossy();
        if OPEN_DEVICES.contains(&&*target) {
            return Decision::allowed(target, "a device that every command may use");
        }
        if let Some(decision) = self.check_in_temp(usage, path) {
            return decision;
        }
        if let Some(denial) = self.resolved.paths.denial(usage, path) {
            return self.denied(denial);
        }
        let rule = match self.resolved.paths.closest(path) {
            Some(rule) if rule.origin != Origin::Default => {
                format!("{}, from {}", rule.why(), rule.origin)
            }
            Some(rule) if usage != Use::Read => rule.reason.to_string(),
            _ => "not hidden".to_owned(),
        };
        Decision::allowed(target, rule)
    }

    /// A denial that `option`, given the path `target`, would lift.
    pub(crate) fn refused(&self, target: &str, rule: &str, option: &str) -> Decision {
        let remedy = format!("{option} {}", shell_word(target));
        self.denied(Denial::new(Action::Connect, target, rule, remedy))
    }

    pub(crate) fn denied(&self, mut denial: Denial) -> Decision {
        self.resolved.ceiling.iter().for_each(|ceiling| ceiling.review(&mut denial));
        Decision { target: denial.target, rule: denial.rule, remedy: Some(denial.remedy) }
    }

    /// Each limit of the budget, and how firmly the back end would keep it.
    pub(crate) fn settle_budget(&self) -> Result<BTreeMap<Resource, ResourceLimit>> {
        settle_budget(&self.resolved, |resource| {
            self.backend().budget_gap(&self.resolved, resource)
        })
    }

    pub(crate) fn from_sources(mut sources: Sources) -> Result<Self> {
        sources.ceiling = ceiling::load(&sources.environment)?;
        let resolved = sources.resolve()?;
        let caches = Caches::new(&resolved, &sources.environment);
        Ok(Self { resolved: resolved.into(), caches: caches.into(), backend: Arc::default() })
    }

    pub(crate) fn describe_any_command(&self) -> Result<Description> {
        let policy = Arc::clone(&self.resolved);
        let options = CommandOptions::default();
        Ok(prepare::describe(policy, &self.caches, &options, self.backend())?.0)
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &**self.backend.get_or_init(|| backend::choose(self.resolved.backend))
    }
}

// By hand, since the environment may hold credentials.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("workspace", &self.resolved.workspace)
            .field("mode", &self.resolved.mode)
            .finish_non_exhaustive()
    }
}

/// What a [`Policy`] says about one path or host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Decision {
    /// What was judged: a path with its links resolved, or `host:port`.
    pub target: String,
    /// The rule that decided.
    pub rule: String,
    /// If it is denied, the narrowest options that would allow it.
    pub remedy: Option<String>,
}

impl Decision {
    /// Whether a command could do it.
    pub fn is_allowed(&self) -> bool {
        self.remedy.is_none()
    }

    pub(crate) fn allowed(target: impl Into<String>, rule: impl Into<String>) -> Self {
        Self { target: target.into(), rule: rule.into(), remedy: None }
    }
}
