//! Which runs share a loopback, and how their policies compare.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use hedgerow_policy::{Access, BackendName, GitAccess, Origin, Policy, text};
use serde::{Deserialize, Serialize};

/// A number for each way in which a policy differs from the default one of its mode.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(crate) struct Permissions {
    pub(crate) given: Vec<u64>,
    pub(crate) withheld: Vec<u64>,
}

/// Equal for the runs that share a loopback. A mode is a promise about the workspace itself, which
/// a server of another mode could break on a client's behalf, so that much must be the same.
pub(super) fn sharing_key(policy: &Policy, backend: BackendName) -> String {
    let same = format!("{:?}", (backend, &policy.workspace, policy.mode, policy.network.open));
    text::digest(same.as_bytes())[..32].to_owned()
}

impl Permissions {
    pub(super) fn of(policy: &Policy) -> Self {
        let Policy { network, git, gpu, .. } = policy;
        // The default rules change as repositories come and go.
        let rules =
            Vec::from_iter(policy.paths.iter().filter(|rule| rule.origin != Origin::Default));
        let paths =
            |access| rules.iter().filter(move |rule| rule.access == access).map(|rule| &rule.path);
        let protected =
            paths(Access::Read).filter(|path| policy.paths.access_above(path) == Access::Write);
        let given = [
            numbers("write", paths(Access::Write)),
            // One that protects counts too, since it may also lift a default.
            numbers("read", paths(Access::Read)),
            numbers("host", &network.allow),
            numbers("port", &network.host_ports),
            numbers("socket", &network.sockets),
            numbers("git", (*git != GitAccess::Read).then_some(git)),
            numbers("asks", network.asks.then_some(())),
            numbers("gpu", gpu.then_some(())),
        ];
        let withheld = [
            numbers("protect", protected),
            numbers("hide", paths(Access::Hidden)),
            numbers("host", &network.deny),
        ];
        Self { given: given.concat(), withheld: withheld.concat() }
    }

    /// Whether these allow all that `other` does.
    #[cfg(target_os = "linux")]
    pub(crate) fn cover(&self, other: &Self) -> bool {
        other.given.iter().all(|one| self.given.contains(one))
            && self.withheld.iter().all(|one| other.withheld.contains(one))
    }
}

fn numbers(kind: &str, items: impl IntoIterator<Item = impl Debug>) -> Vec<u64> {
    items.into_iter().map(|item| number_for((kind, format!("{item:?}")))).collect()
}

pub(crate) fn number_for(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
