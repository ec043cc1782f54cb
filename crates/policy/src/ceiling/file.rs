//! The administrator's file, and what its keys imply.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::Ceiling;
use crate::environment::Patterns;
use crate::hosts::HostCeiling;
use crate::paths::expansion::tidied;
use crate::paths::links::{follow_from, real_path};
use crate::settings::{duration, known_version, paths, patterns};
use crate::text::shown;
use crate::{BackendName, Budget, Error, GitAccess, HostRule, Mode, Result, parse_toml};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version", deserialize_with = "known_version")]
    _version: Option<u32>,
    mode: Option<Mode>,
    git: Option<GitAccess>,
    #[serde(deserialize_with = "places")]
    writable_roots: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "patterns")]
    protect: Vec<PathBuf>,
    #[serde(deserialize_with = "patterns")]
    hide: Vec<PathBuf>,
    network: NetworkTable,
    env: EnvTable,
    backends: Option<Vec<BackendName>>,
    #[serde(deserialize_with = "duration")]
    timeout: Option<Duration>,
    limits: Budget,
    gpu: Option<bool>,
    unsupervised: Option<bool>,
    strict: bool,
    #[serde(deserialize_with = "place")]
    log: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NetworkTable {
    access: Option<bool>,
    allow: Option<Vec<HostRule>>,
    deny: Vec<HostRule>,
    #[serde(deserialize_with = "places")]
    sockets: Option<Vec<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EnvTable {
    drop: Vec<String>,
}

impl Ceiling {
    /// Reads `text`, which came from `file`, for the account whose home is `account_home`.
    pub fn parse(text: &str, file: &Path, account_home: &Path) -> Result<Self> {
        let written: File = parse_toml(text, file)?;
        written.check().map_err(|error| error.within(&shown(file)))?;
        let File { network, .. } = &written;
        let account_home = real_path(account_home);
        let real = |places: &Vec<PathBuf>| {
            let expanded = places.iter().map(|place| in_home(place, &account_home));
            expanded.map(|place| without_users_links(&place)).collect()
        };
        let limits_hosts = network.allow.is_some() || !network.deny.is_empty();
        // Full access, a socket such as Docker's, or no supervisor would undo any of these.
        let confines = limits_hosts
            || network.access == Some(false)
            || network.sockets.is_some()
            || written.mode.is_some_and(|mode| mode < Mode::DangerFullAccess)
            || written.git.is_some_and(|git| git < GitAccess::Full)
            || written.writable_roots.is_some()
            || !written.protect.is_empty()
            || !written.hide.is_empty();
        let widest = if confines { Mode::WorkspaceWrite } else { Mode::DangerFullAccess };
        let mode = written.mode.unwrap_or(widest);
        let none_if = |condition: bool| condition.then(Vec::new);
        Ok(Self {
            file: file.to_owned(),
            mode,
            git: written.git.unwrap_or(GitAccess::Full),
            writable_roots: (written.writable_roots.as_ref().map(real))
                .or(none_if(mode == Mode::ReadOnly)),
            sockets: network.sockets.as_ref().map(real).or(none_if(mode < Mode::DangerFullAccess)),
            allows_open_network: network.access.unwrap_or(!limits_hosts),
            hosts: HostCeiling { allow: network.allow.clone(), deny: network.deny.clone() },
            log: written.log.as_ref().map(|log| in_home(log, &account_home)),
            protect: written.protect,
            hide: written.hide,
            dropped_variables: written.env.drop,
            backends: written.backends,
            timeout: written.timeout,
            budget: written.limits,
            allows_gpu: written.gpu.unwrap_or(true),
            allows_unsupervised: written.unsupervised.unwrap_or(!confines),
            strict: written.strict,
            account_home,
            protected: Vec::new(),
        })
    }
}

impl File {
    /// Refuses keys that undo each other.
    fn check(&self) -> Result<()> {
        let NetworkTable { access, allow, deny, sockets } = &self.network;
        let caps_files = self.writable_roots.is_some()
            || sockets.is_some()
            || self.git.is_some_and(|git| git < GitAccess::Full);
        let (cause, remedy) = if *access == Some(true) && (allow.is_some() || !deny.is_empty()) {
            ("an open network would undo the lists of hosts", "remove `access`, or the lists")
        } else if self.mode == Some(Mode::DangerFullAccess) && caps_files {
            ("full access would undo `git`, `writable_roots` and `sockets`", "remove `mode`")
        } else if self.backends.iter().flatten().any(|name| *name == BackendName::Auto) {
            ("`auto` is not a back end", "list in `backends` those that it may choose")
        } else {
            return Patterns::new(&self.env.drop).map(drop);
        };
        Err(Error::settings(cause, remedy))
    }
}

pub(super) fn in_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |inside| home.join(inside))
}

/// Where `place` leads, unless a user could have chosen that. Then it stays as it is, and no real
/// path lies in it.
fn without_users_links(place: &Path) -> PathBuf {
    #[cfg(unix)]
    let is_roots = |link: &PathBuf| {
        link.symlink_metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::uid(&it) == 0)
    };
    #[cfg(windows)]
    let is_roots = |_: &PathBuf| false;
    let followed = follow_from(Path::new(""), place);
    if followed.links.iter().all(is_roots) { followed.real } else { place.to_owned() }
}

/// Users choose the workspace, so a place that is relative to it would cap nothing.
fn anchored<E: serde::de::Error>(as_written: PathBuf) -> std::result::Result<PathBuf, E> {
    let path = tidied(&as_written, true).map_err(E::custom)?;
    if path.is_absolute() || path.starts_with("~") {
        return Ok(path);
    }
    Err(E::custom(Error::settings(
        format!("the path {:?} is relative", as_written.to_string_lossy()),
        "write it in full, or start it with ~/",
    )))
}

fn places<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<Vec<PathBuf>>, D::Error> {
    paths(from)?.into_iter().map(anchored).collect::<std::result::Result<_, _>>().map(Some)
}

fn place<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<PathBuf>, D::Error> {
    anchored(PathBuf::deserialize(from)?).map(Some)
}
