//! The *ceiling*: the administrator's policy, which no layer of settings goes past.
//!
//! It is no layer itself. It grants nothing, and it is applied to what the layers came to.

mod capping;
mod file;
mod remedies;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use self::capping::Excess;
use crate::environment::Patterns;
use crate::hosts::HostCeiling;
use crate::{BackendName, Budget, GitAccess, Mode, Resource, Result, Variables};

/// The remedy for whatever the ceiling forbids.
pub const ASK_THE_ADMINISTRATOR: &str = "ask your administrator, whose policy forbids it";

/// The administrator's policy, with all that its keys imply. `None` caps nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ceiling {
    /// The file that it was read from.
    pub file: PathBuf,
    /// The widest mode.
    pub mode: Mode,
    /// The widest git access.
    pub git: GitAccess,
    /// The real paths that every writable root must lie in.
    pub writable_roots: Option<Vec<PathBuf>>,
    /// The real paths that every allowed socket must lie in.
    pub sockets: Option<Vec<PathBuf>>,
    /// Paths and patterns that always stay read-only. They may be relative to the workspace.
    pub protect: Vec<PathBuf>,
    /// Paths and patterns that are always hidden.
    pub hide: Vec<PathBuf>,
    /// Whether the whole network may be opened.
    pub allows_open_network: bool,
    /// The hosts that may be reached.
    pub hosts: HostCeiling,
    /// Patterns of variables that no command gets.
    pub dropped_variables: Vec<String>,
    /// The back ends that may be used.
    pub backends: Option<Vec<BackendName>>,
    /// The longest time limit.
    pub timeout: Option<Duration>,
    /// The largest budget.
    pub budget: Budget,
    /// Whether `gpu` may be turned on.
    pub allows_gpu: bool,
    /// Whether `unsupervised` may be turned on.
    pub allows_unsupervised: bool,
    /// Whether `strict` is always on.
    pub strict: bool,
    /// The file that gets a line for each run.
    pub log: Option<PathBuf>,
    /// What `~` stands for. Unlike `HOME`, the user cannot choose it.
    pub(crate) account_home: PathBuf,
    /// The real paths that `protect` came to, once it is part of a policy.
    pub(crate) protected: Vec<PathBuf>,
}

impl Ceiling {
    /// Takes out of `variables` those that no command may get.
    pub fn drop_variables(&self, variables: &mut Variables) -> Result<()> {
        let dropped = Patterns::new(&self.dropped_variables)?;
        variables.retain(|name, _| dropped.longest_match(name).is_none());
        Ok(())
    }

    /// The values of each key that limits something, as the file spells the key.
    pub fn keys(&self) -> BTreeMap<String, Vec<String>> {
        fn texts(values: impl IntoIterator<Item: ToString>) -> Vec<String> {
            values.into_iter().map(|value| value.to_string()).collect()
        }
        let paths = |paths: &[PathBuf]| texts(paths.iter().map(|path| path.display()));
        let listed = |values: Vec<String>| (!values.is_empty()).then_some(values);
        let off_unless = |is_allowed: bool| (!is_allowed).then(|| texts([false]));
        let keys = [
            ("mode", (self.mode < Mode::DangerFullAccess).then(|| texts([self.mode]))),
            ("git", (self.git < GitAccess::Full).then(|| texts([self.git]))),
            ("writable_roots", self.writable_roots.as_deref().map(paths)),
            ("protect", listed(paths(&self.protect))),
            ("hide", listed(paths(&self.hide))),
            ("network.access", off_unless(self.allows_open_network)),
            ("network.allow", self.hosts.allow.as_ref().map(texts)),
            ("network.deny", listed(texts(&self.hosts.deny))),
            ("network.sockets", self.sockets.as_deref().map(paths)),
            ("env.drop", listed(texts(&self.dropped_variables))),
            ("backends", self.backends.as_ref().map(texts)),
            ("timeout", self.timeout.map(|limit| vec![format!("{limit:?}")])),
            ("gpu", off_unless(self.allows_gpu)),
            ("unsupervised", off_unless(self.allows_unsupervised)),
            ("strict", self.strict.then(|| texts([true]))),
            ("log", listed(paths(self.log.as_slice()))),
        ];
        let keys = keys.into_iter().filter_map(|(key, values)| Some((key.to_owned(), values?)));
        let limit = |(it, most): (Resource, u64)| (format!("limits.{it}"), vec![it.spell(most)]);
        keys.chain(self.budget.iter().map(limit)).collect()
    }

    /// Whether the real `path` may lie in a writable root.
    pub fn admits_root(&self, path: &Path) -> bool {
        admits(self.writable_roots.as_deref(), path) && !self.protects(path)
    }

    pub(crate) fn protects(&self, path: &Path) -> bool {
        self.protected.iter().any(|place| path.starts_with(place))
    }

    pub(crate) fn admits_socket(&self, path: &Path) -> bool {
        admits(self.sockets.as_deref(), path)
    }
}

fn admits(places: Option<&[PathBuf]>, path: &Path) -> bool {
    places.is_none_or(|places| places.iter().any(|place| path.starts_with(place)))
}
