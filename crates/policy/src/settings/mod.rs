//! What users write: one layer of settings, from a file, a profile or flags.

pub(crate) mod file;
pub(crate) mod keys;
pub(crate) mod layers;
pub(crate) mod secrets;
pub(crate) mod size;
pub(crate) mod trust;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error as _};

use self::keys::{
    needs_no_trust, needs_trust, needs_trust_to_change, needs_trust_to_lengthen,
    needs_trust_to_lower, needs_trust_to_raise, table,
};
use self::secrets::SecretSettings;
use crate::paths::expansion::{is_pattern, require_literal, tidied};
use crate::{BackendName, Budget, Error, GitAccess, HistoryMethod, HostRule, Mode, Result};

table! {
    /// Hedgerow's settings. Later layers win, and lists add up.
    Settings {
        /// The version of this format. Only 1 exists, and is the default.
        #[serde(deserialize_with = "known_version")]
        version: Option<u32> => needs_no_trust,
        /// How much a command may change.
        mode: Option<Mode> => needs_trust_to_raise,
        /// More folders or files that a command may change.
        #[serde(deserialize_with = "paths")]
        writable_roots: Vec<PathBuf> => needs_trust,
        /// Paths, or patterns such as "**/*.lock", that stay read-only.
        #[serde(deserialize_with = "patterns")]
        protect: Vec<PathBuf> => needs_no_trust,
        /// Paths, or patterns such as "**/.env*", that can be neither read nor changed.
        #[serde(deserialize_with = "patterns")]
        hide: Vec<PathBuf> => needs_no_trust,
        /// Hidden paths that become readable.
        #[serde(deserialize_with = "paths")]
        read: Vec<PathBuf> => needs_trust,
        /// How much of `.git` a command may change.
        git: Option<GitAccess> => needs_trust_to_raise,
        /// What a command may reach.
        network: NetworkSettings => NetworkSettings::remove_widening,
        /// A command's environment.
        env: EnvSettings => EnvSettings::remove_widening,
        /// What is kept, so that a run can be undone.
        history: HistorySettings => HistorySettings::remove_widening,
        /// Credentials that a command can use but not see, by name. Never in a workspace's file.
        secrets: BTreeMap<String, SecretSettings> => needs_trust,
        /// The way of enforcing the policy.
        backend: Option<BackendName> => needs_trust_to_change,
        /// How long a command may run, such as "90s" or "10m".
        #[serde(deserialize_with = "duration")]
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        timeout: Option<Duration> => needs_trust_to_lengthen,
        /// How much of the machine a command may use.
        limits: Budget => Budget::remove_widening,
        /// Whether graphics and compute devices are usable.
        gpu: Option<bool> => needs_trust_to_raise,
        /// Whether a default rule that cannot be fully enforced stops the run.
        strict: Option<bool> => needs_trust_to_lower,
        /// Linux: nearly bare file speed, with fewer guarantees and no denial reports.
        unsupervised: Option<bool> => needs_trust_to_raise,
        /// Descriptors to pass on. No file can set these.
        #[serde(skip)]
        keep_fds: Vec<i32> => needs_trust,
        /// Settings that `--profile NAME` adds.
        profiles: BTreeMap<String, Settings> => needs_no_trust,
        /// Settings for the workspace at a path, and for its subfolders. Only in the user's own file.
        workspaces: BTreeMap<PathBuf, Settings> => needs_trust,
    }
}

table! {
    /// The `[network]` table.
    NetworkSettings {
        /// Whether the whole network is open.
        access: Option<bool> => needs_trust_to_raise,
        /// Hosts that a command may reach through the proxy.
        #[cfg_attr(test, schemars(with = "Vec<String>"))]
        allow: Vec<HostRule> => needs_trust,
        /// Hosts that it may never reach.
        #[cfg_attr(test, schemars(with = "Vec<String>"))]
        deny: Vec<HostRule> => needs_no_trust,
        /// Ports of the host's loopback that a command may reach.
        #[serde(deserialize_with = "ports")]
        host_ports: Vec<u16> => needs_trust,
        /// Ports of a command's that the host's loopback may reach.
        #[serde(deserialize_with = "ports")]
        publish: Vec<u16> => needs_trust,
        /// The host's sockets that a command may reach.
        #[serde(deserialize_with = "paths")]
        sockets: Vec<PathBuf> => needs_trust,
    }
}

table! {
    /// The `[env]` table. In `pass` and `drop`, `*` stands for any text.
    EnvSettings {
        /// Variables to pass on although they look like credentials.
        pass: Vec<String> => needs_trust,
        /// Variables to leave out.
        drop: Vec<String> => needs_no_trust,
        /// Variables to set.
        #[serde(deserialize_with = "variables")]
        #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
        set: BTreeMap<OsString, OsString> => needs_trust,
    }
}

table! {
    /// The `[history]` table.
    HistorySettings {
        /// How the changes of a run are found.
        method: Option<HistoryMethod> => needs_trust_to_change,
        /// How much room a workspace's history may take, such as "500M". The default is "1G".
        #[serde(deserialize_with = "size::size")]
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        max_size: Option<u64> => needs_trust_to_change,
        /// How long a run is remembered, such as "30d". The default is "14d".
        #[serde(deserialize_with = "duration")]
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        max_age: Option<Duration> => needs_trust_to_change,
    }
}

/// Reads a time limit: a positive number of seconds, or one ending in `ms`, `s`, `m`, `h` or `d`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        "d" => 86400.0,
        _ => f64::NAN,
    };
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86400);
    let seconds = number.trim().parse().map_or(f64::NAN, |number: f64| number * unit);
    let limit = Duration::try_from_secs_f64(seconds).ok();
    limit.filter(|limit| !limit.is_zero() && *limit <= TEN_YEARS).ok_or_else(|| {
        Error::settings(
            format!("{text:?} is not a time limit"),
            "give a number above zero and a unit, such as 500ms, 90s, 10m or 2h, of at most ten years",
        )
    })
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

/// Checked while reading, so that an error has its line.
#[derive(Deserialize)]
#[serde(try_from = "PathBuf")]
struct Checked<const TAKES_PATTERNS: bool>(PathBuf);

impl<const TAKES_PATTERNS: bool> TryFrom<PathBuf> for Checked<TAKES_PATTERNS> {
    type Error = Error;

    fn try_from(as_written: PathBuf) -> Result<Self> {
        let path = tidied(&as_written, true)?;
        let check = if TAKES_PATTERNS && is_pattern(&path) {
            crate::paths::patterns::check
        } else {
            require_literal
        };
        check(&path).map(|()| Self(as_written))
    }
}

pub(crate) fn paths<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Vec<PathBuf>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(|Checked::<false>(path)| path).collect())
}

pub(crate) fn patterns<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Vec<PathBuf>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(|Checked::<true>(path)| path).collect())
}

fn ports<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Vec<u16>, D::Error> {
    let port = |number: i64| {
        u16::try_from(number).ok().filter(|port| *port > 0).ok_or_else(|| {
            D::Error::custom(Error::settings(format!("{number} is not a port"), "use 1 to 65535"))
        })
    };
    Vec::deserialize(from)?.into_iter().map(port).collect()
}

pub(crate) fn known_version<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<u32>, D::Error> {
    match u32::deserialize(from)? {
        1 => Ok(Some(1)),
        other => Err(D::Error::custom(Error::settings(
            format!("this Hedgerow cannot read version {other} of the format"),
            "upgrade Hedgerow",
        ))),
    }
}

fn variables<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<BTreeMap<OsString, OsString>, D::Error> {
    let texts = BTreeMap::<String, String>::deserialize(from)?;
    Ok(texts.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_time_limits() {
        for (text, millis) in [("300ms", 300), ("2", 2000), ("1.5s", 1500), ("10 m", 600_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "-1s", "s", "5y", "inf", "1e30s", "NaN", "1m30s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_published_schema_matches_the_types() {
        let generator = schemars::generate::SchemaSettings::draft07().into_generator();
        let schema = generator.into_root_schema_for::<Settings>();
        let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/config.schema.json");
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == schema, "rerun with UPDATE_SCHEMA=1");
    }
}
