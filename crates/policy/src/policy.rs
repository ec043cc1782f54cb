//! A resolved policy: everything that a back end needs, with nothing left to look up.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::shown;
use crate::{Access, Error, Folders, Guarantees, HostRule, Level, PathRules, Result, Variables};

/// Declares a setting that is one of a few words, with its spelling stated once.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            #[doc(hidden)]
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
    Backend {
        /// The strongest that works on this machine.
        #[default]
        Auto = "auto",
        /// Linux: namespaces and mounts, with Landlock and seccomp on top.
        Namespaces = "namespaces",
        /// Linux without user namespaces: Landlock and seccomp.
        Landlock = "landlock",
        /// Windows after `hedgerow setup`: separate accounts and firewall rules.
        Elevated = "elevated",
        /// Windows without an administrator: a write-restricted token.
        Unelevated = "unelevated",
        /// macOS: a Seatbelt profile.
        Seatbelt = "seatbelt",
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
    /// Whether someone is asked about other hosts. The library sets it with the callback.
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
#[derive(Clone, Debug)]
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
    pub shown: Vec<PathBuf>,
    /// What may be reached.
    pub network: Network,
    /// The command's environment. The back end adds `HEDGEROW` and the proxy's variables.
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
    pub backend: Backend,
    /// How long the command may run.
    pub timeout: Option<Duration>,
    /// Whether graphics and compute devices are usable.
    pub gpu: bool,
    /// Descriptors to pass on besides the standard three.
    pub keep_fds: Vec<i32>,
    /// Whether a default rule that cannot be fully enforced stops the run.
    pub strict: bool,
    /// Linux: whether to trade guarantees for nearly bare file speed.
    pub unsupervised: bool,
    /// The user's folder that git copies into each new repository, hooks included.
    pub git_template: Option<PathBuf>,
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

    /// Completes what a back end can keep with what this policy leaves open, and refuses
    /// under `strict` if a rule falls short. Back ends call it before the command starts.
    pub fn settle(&self, mut guarantees: Guarantees) -> Result<Guarantees> {
        if let Some(root) = self.crowded_roots.first() {
            let why =
                format!("{} has too many entries to search them all for repositories", shown(root));
            guarantees.protected.lower(Level::Partial, &why);
        }
        for (name, guarantee) in [
            ("writes", &mut guarantees.writes),
            ("protected", &mut guarantees.protected),
            ("hidden", &mut guarantees.hidden),
            ("network", &mut guarantees.network),
            ("host_services", &mut guarantees.host_services),
        ] {
            if let Some((level, why)) = self.waiver(name) {
                guarantee.lower(level, why);
            }
        }
        match self.shortfall(&guarantees) {
            Some(shortfall) if self.strict => Err(Error::refused(
                shortfall,
                "drop --strict to run with that, or see `hedgerow doctor`",
            )),
            _ => Ok(guarantees),
        }
    }

    /// One line naming the rules that `guarantees` keeps less than fully, if there are any.
    pub fn shortfall(&self, guarantees: &Guarantees) -> Option<String> {
        let gaps: Vec<String> = guarantees
            .iter()
            .filter(|(name, guarantee)| {
                let wanted = self.waiver(name).map_or(Level::Enforced, |(level, _)| level);
                *name != "denials_seen" && guarantee.level < wanted
            })
            .map(|(name, gap)| {
                format!("{name} is {} ({})", gap.level, gap.note.as_deref().unwrap_or("no detail"))
            })
            .collect();
        (!gaps.is_empty()).then(|| format!("not fully enforced: {}", gaps.join(", ")))
    }

    /// The most that the guarantee `name` can be, where the user gave some of it up.
    fn waiver(&self, name: &str) -> Option<(Level, &'static str)> {
        let lacks = |access| self.paths.iter().all(|rule| rule.access != access);
        let full_access = self.mode == Mode::DangerFullAccess;
        match name {
            "writes" if full_access => Some((Level::None, "full access was asked for")),
            "protected" if full_access && lacks(Access::Read) => {
                Some((Level::None, "full access was asked for"))
            }
            "hidden" if full_access && lacks(Access::Hidden) => {
                Some((Level::None, "full access was asked for"))
            }
            "host_services" if full_access => Some((Level::None, "full access was asked for")),
            "network" if self.network.open => Some((Level::None, "the network is on")),
            "host_services" if self.network.open => {
                Some((Level::Partial, "the network is on, and with it the host's ports"))
            }
            _ => None,
        }
    }
}
