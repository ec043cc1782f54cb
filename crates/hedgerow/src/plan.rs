//! All that a run would do, as `hedgerow plan` shows it.

use std::collections::BTreeMap;
use std::ffi::OsStr;

pub use hedgerow_backend::Step;
use hedgerow_backend::budget::ResourceLimit;
use hedgerow_backend::{Blank, Description, Guarantees, Outline};
pub use hedgerow_policy::Access;
use hedgerow_policy::{BackendName, Entry, GitAccess, Mode, Reason, Resource, Rule};
use serde::Serialize;

/// What [`Command::plan`](crate::Command::plan) gives. `hedgerow plan --json` prints this.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The version of this format. Fields may be added, but never changed.
    pub version: u32,
    /// The back end that would confine the command.
    pub backend: BackendName,
    /// The workspace's real path.
    pub workspace: String,
    /// How much the command may change.
    pub mode: Mode,
    /// How much of `.git` it may change.
    pub git: GitAccess,
    /// How its changes would be recorded.
    pub history: crate::HistoryMethod,
    /// Whether it may use graphics and compute devices.
    pub gpu: bool,
    /// How long it may run.
    pub timeout_ms: Option<u128>,
    /// Each limit on a resource, and how firmly it would hold.
    pub limits: BTreeMap<Resource, ResourceLimit>,
    /// The administrator's policy, if this machine has one.
    pub administrator: Option<Administrator>,
    /// Every path rule. The closest one wins, and with none a path is read-only.
    pub rules: Vec<PathRule>,
    /// What it may reach.
    pub network: Network,
    /// The credentials that it can use but not see.
    pub secrets: Vec<Secret>,
    /// Its variables.
    pub environment: Environment,
    /// How well each part of the policy would hold.
    pub guarantees: Guarantees,
    /// What the back end would do, in order.
    pub steps: Vec<Step>,
    /// What the user should hear about the settings.
    pub notices: Vec<String>,
}

/// The administrator's policy, which a plan is within.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Administrator {
    /// Its file.
    pub file: String,
    /// The values of each of its keys that limits something, whether written or implied.
    pub keys: BTreeMap<String, Vec<String>>,
}

/// What may be done at one path, and below it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PathRule {
    /// The real path.
    pub path: String,
    /// What may be done.
    pub access: Access,
    /// Whether anything is there now.
    pub exists: bool,
    /// Why there is such a rule.
    pub reason: String,
    /// Where it came from.
    pub origin: String,
    /// Whether it is one of the places where tools keep credentials.
    #[serde(skip)]
    pub is_credential: bool,
}

/// What a command may reach.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Network {
    /// Whether the whole network is open.
    pub access: bool,
    /// Hosts that the proxy lets through.
    pub allow: Vec<String>,
    /// Hosts that it never lets through.
    pub deny: Vec<String>,
    /// Ports of the host's loopback that the command may reach.
    pub host_ports: Vec<u16>,
    /// Ports of the command's that the host's loopback may reach.
    pub publish: Vec<u16>,
    /// Sockets of the host's that the command may reach.
    pub sockets: Vec<String>,
}

/// A credential that a command can use but not see. Its value is never part of a plan.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Secret {
    /// What the settings call it.
    pub name: String,
    /// Where its value comes from, in words.
    pub from: String,
    /// The hosts that get it.
    pub hosts: Vec<String>,
    /// The requests that may carry it, unless all may.
    pub allow: Option<Vec<String>>,
}

/// How a command's variables differ from this process's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Environment {
    /// Those that are new or changed. What differs from run to run reads `<port>`, `<password>`,
    /// `<tag>` or `<authority>`.
    pub set: BTreeMap<String, String>,
    /// Those that are left out.
    pub dropped: Vec<String>,
}

impl Plan {
    pub(crate) fn new(
        description: &Description,
        outline: Outline,
        limits: BTreeMap<Resource, ResourceLimit>,
    ) -> Self {
        let Outline { backend, guarantees, environment, steps } = outline;
        let policy = &description.policy;
        let network = &policy.network;
        let set = environment
            .iter()
            .filter(|(name, value)| std::env::var_os(name).as_ref() != Some(value))
            .map(|(name, value)| (text(name), Blank::spelled_out(value)));
        let replaced = policy.environment.keys();
        let dropped = policy.dropped_variables.iter().chain(replaced);
        Self {
            version: 1,
            backend,
            workspace: text(&policy.workspace),
            mode: policy.mode,
            git: policy.git,
            history: policy.history.method,
            gpu: policy.gpu,
            timeout_ms: description.timeout.map(|limit| limit.as_millis()),
            limits,
            administrator: policy
                .ceiling
                .as_ref()
                .map(|ceiling| Administrator { file: text(&ceiling.file), keys: ceiling.keys() }),
            rules: policy.paths.iter().map(PathRule::new).collect(),
            network: Network {
                access: network.open,
                allow: network.allow.iter().map(ToString::to_string).collect(),
                deny: network.deny.iter().map(ToString::to_string).collect(),
                host_ports: network.host_ports.clone(),
                publish: network.publish.clone(),
                sockets: network.sockets.iter().map(text).collect(),
            },
            secrets: policy.secrets.iter().map(Secret::new).collect(),
            environment: Environment {
                set: set.collect(),
                dropped: dropped
                    .filter(|name| !environment.contains_key(*name))
                    .map(text)
                    .collect(),
            },
            guarantees,
            steps,
            notices: policy.notices.clone(),
        }
    }
}

impl Secret {
    fn new(secret: &hedgerow_policy::Secret) -> Self {
        Self {
            name: secret.name.clone(),
            from: secret.source.clone(),
            hosts: secret.hosts.iter().map(ToString::to_string).collect(),
            allow: secret
                .allow
                .as_ref()
                .map(|rules| rules.iter().map(ToString::to_string).collect()),
        }
    }
}

impl PathRule {
    fn new(rule: &Rule) -> Self {
        Self {
            path: text(&rule.path),
            access: rule.access,
            exists: rule.entry != Entry::Absent,
            reason: rule.why(),
            origin: rule.origin.to_string(),
            is_credential: rule.reason == Reason::Credentials,
        }
    }
}

fn text(value: impl AsRef<OsStr>) -> String {
    value.as_ref().to_string_lossy().into_owned()
}
