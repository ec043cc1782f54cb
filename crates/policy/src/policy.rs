//! A resolved policy: everything that a back end needs, with nothing left to look up.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Access, Budget, Ceiling, Error, Folders, HostCeiling, HostRule, PathRules, Reason, Result,
    Rule, Variables,
};

/// Declares a setting that is one of a few words, with its spelling stated once.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident, $twin:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        words! { $(#[$meta])* $name { $($(#[$variant_meta])* $variant = $word,)* } }

        /// The public enum's variants again, which Hedgerow's other crates can match in full.
        #[derive(Default)]
        pub enum $twin {
            $($(#[$variant_meta])* $variant,)*
        }

        impl From<$name> for $twin {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant,)* }
            }
        }
    };
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        $(#[$meta])*
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every value, as settings and flags spell it.
            pub const WORDS: &[&str] = &[$($word),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(Error::settings(
                        format!("unknown value {text:?}"),
                        format!("use one of {}", Self::WORDS.join(", ")),
                    )),
                }
            }
        }
    };
}

words! {
    /// How much a command may change.
    #[derive(PartialOrd, Ord)]
    Mode {
        /// Only the workspace's temp and cache folders are writable.
        ReadOnly = "read-only",
        /// The workspace and the writable roots are writable too.
        #[default]
        WorkspaceWrite = "workspace-write",
        /// No default limit applies. Limits that you name still do.
        DangerFullAccess = "danger-full-access",
    }
}

words! {
    /// How much of a repository's `.git` a command may change.
    #[derive(PartialOrd, Ord)]
    GitAccess {
        /// Nothing.
        #[default]
        Read = "read",
        /// What commits and branches need, but no configuration, hook or pointer file.
        Commit = "commit",
        /// Everything.
        Full = "full",
    }
}

words! {
    /// A way of enforcing a policy.
    #[cfg_attr(test, schemars(rename = "Backend"))]
    BackendName, EveryBackendName {
        /// The strongest that works on this machine.
        #[default]
        Auto = "auto",
        /// Linux: namespaces and mounts, with Landlock and seccomp on top.
        Namespaces = "namespaces",
        /// Linux without user namespaces: Landlock and seccomp.
        Landlock = "landlock",
        /// Windows after `hedgerow setup`: separate accounts and firewall rules.
        Elevated = "elevated",
        /// Recent Windows 11, with no setup: a process security environment.
        Container = "container",
        /// Windows without an administrator: a write-restricted token.
        Unelevated = "unelevated",
        /// macOS: a Seatbelt profile.
        Seatbelt = "seatbelt",
    }
}

words! {
    /// How the changes of a run are found, so that they can be undone.
    HistoryMethod {
        /// By a journal where a supervisor sees each change, and elsewhere by snapshots.
        #[default]
        Auto = "auto",
        /// By comparing the workspace before and after.
        Snapshot = "snapshot",
        /// Not at all, and the run is not logged.
        Off = "off",
    }
}

/// What a command may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    /// Whether the whole network is open, without the proxy.
    pub open: bool,
    /// Hosts that the proxy lets through.
    pub allow: Vec<HostRule>,
    /// Hosts that it never lets through.
    pub deny: Vec<HostRule>,
    /// The administrator's lists, which every host must pass as well.
    pub ceiling: HostCeiling,
    /// Whether someone is asked about other hosts. Only [`Policy::asking`] sets it.
    pub asks: bool,
    /// Ports of the host's loopback that the command may reach.
    pub host_ports: Vec<u16>,
    /// Ports of the command's that the host's loopback may reach.
    pub publish: Vec<u16>,
    /// Real paths of the host's sockets, or of folders of them, that the command may reach.
    #[serde(with = "crate::text::os_list")]
    pub sockets: Vec<PathBuf>,
}

/// Settings after layering and resolution. Every path is absolute and free of links.
///
/// Nothing outside this crate changes one. What a run adds goes into its launch description.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The folder that relative paths were resolved against.
    pub workspace: PathBuf,
    /// The mode in force.
    pub mode: Mode,
    /// The git access in force, already expressed in `paths`.
    pub git: GitAccess,
    /// What may be read and written.
    pub paths: PathRules,
    /// Paths that must be visible even where a back end replaces their folder, like `/tmp`.
    pub visible: Vec<PathBuf>,
    /// What may be reached.
    pub network: Network,
    /// Credentials that a command can use but not see. Their hosts are in `network`.
    pub secrets: Vec<crate::Secret>,
    /// The file of roots that the user's `.npmrc` names. Only looked for if there are secrets.
    pub npm_roots: Option<PathBuf>,
    /// The variables that the settings leave to a command.
    pub environment: Variables,
    /// Names that were left out of `environment`.
    pub dropped_variables: Vec<OsString>,
    /// Those of them that look like credentials.
    pub dropped_secrets: Vec<String>,
    /// Names that the user set or passed on by name, which no default may replace.
    pub chosen_variables: Vec<OsString>,
    /// The workspace's temp folder.
    pub temp: PathBuf,
    /// The workspace's cache folder.
    pub cache: PathBuf,
    /// Hedgerow's own folders.
    pub folders: Folders,
    /// The back end that was asked for.
    pub backend: BackendName,
    /// How long the command may run.
    pub timeout: Option<Duration>,
    /// How much of the machine it may use.
    pub budget: Budget,
    /// The administrator's policy, which all else here is within.
    pub ceiling: Option<Arc<Ceiling>>,
    /// Whether graphics and compute devices are usable.
    pub gpu: bool,
    /// Descriptors to pass on besides the standard three.
    pub keep_fds: Vec<i32>,
    /// Whether a default rule that cannot be fully enforced stops the run.
    pub strict: bool,
    /// Linux: whether to trade guarantees for nearly bare file speed.
    pub unsupervised: bool,
    /// How the workspace's history is kept.
    pub history: crate::history::Terms,
    /// The user's folder that git copies into each new repository, hooks included.
    pub git_template: Option<PathBuf>,
    /// Protected configurations of git's that may be replaced, by a back end that can first see
    /// that there is no [objection](crate::objection_to_config).
    pub vetted_configs: Vec<PathBuf>,
    /// The read-only repositories that use Git LFS.
    pub lfs_repositories: Vec<crate::LfsRepository>,
    /// Protected paths in the host's `/tmp` and `/var/tmp`. They have no rule, being read-only
    /// anyway, but a back end that lets commands add entries there must keep them free.
    pub protected_in_tmp: Vec<PathBuf>,
    /// Roots with too many entries to search them all for repositories.
    pub crowded_roots: Vec<PathBuf>,
    /// Hidden files of settings, each with the copy that commands get in its place.
    pub redacted_files: Vec<crate::RedactedFile>,
    /// Writable roots that are made before a run, as they were named as folders and are absent.
    pub roots_to_create: Vec<PathBuf>,
    /// Things that the user should hear, such as a root that was skipped.
    pub notices: Vec<String>,
}

impl Policy {
    /// Whether nothing is limited, so that a back end only keeps the tree's lifetime.
    pub fn is_unconfined(&self) -> bool {
        self.mode == Mode::DangerFullAccess
            && self.network.open
            && self.paths.iter().all(|rule| rule.access == Access::Write)
    }

    /// The folder that stands in for `/var/tmp`, where a back end replaces that.
    pub fn var_tmp(&self) -> PathBuf {
        self.temp.with_file_name("var-tmp")
    }

    /// This policy, where someone is asked about the hosts that it does not list.
    #[must_use]
    pub fn asking(&self) -> Self {
        Self { network: Network { asks: true, ..self.network.clone() }, ..self.clone() }
    }

    /// A policy for trying a tool in `folder`, which lies in the temp folder. It hides the same
    /// credentials, and opens nothing of the workspace.
    #[must_use]
    pub fn for_trials(&self, folder: PathBuf) -> Self {
        let is_kept = |rule: &&Rule| {
            rule.access == Access::Hidden && rule.reason == Reason::Credentials
                || matches!(rule.reason, Reason::Temp | Reason::Cache)
        };
        Self {
            workspace: folder,
            paths: self.paths.iter().filter(is_kept).cloned().collect::<Vec<_>>().into(),
            visible: Vec::new(),
            vetted_configs: Vec::new(),
            secrets: Vec::new(),
            mode: Mode::WorkspaceWrite,
            strict: false,
            budget: Budget::default(),
            ..self.clone()
        }
    }
}
