//! One entry of the allow list or the deny list.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::ranges::unwrapped;
use super::target::{Host, Target, split_port, write_with_port};
use crate::{Error, Result};

/// One entry of `network.allow` or `network.deny`: a name, `*.` and a name, `*`, an address
/// or a range such as `10.0.0.0/8`, with or without `:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    One(Host),
    /// Names with this ending, which starts with a dot.
    Below(String),
    Range(IpNet),
}

impl Target {
    /// Whether `rule` matches this target as written.
    pub fn is_covered_by(&self, rule: &HostRule) -> bool {
        rule.covers(self)
    }
}

impl Host {
    /// The host that `rule` names, or that those of a wildcard lie below.
    pub fn named_by(rule: &HostRule) -> Option<Self> {
        match &rule.hosts {
            Hosts::One(host) => Some(host.clone()),
            Hosts::Below(ending) => Some(Self::Name(ending[1..].to_owned())),
            Hosts::Any | Hosts::Range(_) => None,
        }
    }
}

impl HostRule {
    /// Whether it names a host or a domain, as `*` and a range of addresses do not.
    pub fn is_named(&self) -> bool {
        matches!(self.hosts, Hosts::One(_) | Hosts::Below(_))
    }

    /// What both rules cover, if one's hosts are among the other's.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let holds = |wide: &Self, narrow: &Self| match (&wide.hosts, &narrow.hosts) {
            (Hosts::Below(wide), Hosts::Below(narrow)) => narrow.ends_with(wide),
            (_, Hosts::One(host)) => {
                wide.covers(&Target { host: host.clone(), port: wide.port.unwrap_or(1) })
            }
            (hosts, _) => *hosts == Hosts::Any,
        };
        let (_, narrow) = [(self, other), (other, self)].into_iter().find(|(a, b)| holds(a, b))?;
        let port = self.port.or(other.port);
        port.is_none_or(|port| other.has_port(port))
            .then(|| Self { hosts: narrow.hosts.clone(), port })
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.port
    }

    /// Whether the rule matches `target` as written.
    pub(super) fn covers(&self, target: &Target) -> bool {
        self.has_port(target.port)
            && match (&self.hosts, &target.host) {
                (Hosts::Any, _) => true,
                (Hosts::One(host), other) => host == other,
                (Hosts::Below(ending), Host::Name(name)) => name.ends_with(ending),
                (Hosts::Range(range), Host::Address(address)) => range.contains(address),
                _ => false,
            }
    }

    /// Whether the rule, as a deny rule, matches `target` in any of its spellings.
    pub(super) fn forbids(&self, target: &Target) -> bool {
        self.covers(target)
            || matches!(target.host, Host::Address(at) if self.names(unwrapped(at), target.port))
    }

    /// Whether the rule singles out `address`, which `*` and `0.0.0.0/0` do not.
    pub(super) fn names(&self, address: IpAddr, port: u16) -> bool {
        self.has_port(port)
            && match &self.hosts {
                Hosts::One(Host::Address(one)) => *one == address,
                Hosts::One(Host::Name(name)) => name == "localhost" && address.is_loopback(),
                Hosts::Range(range) => range.prefix_len() > 0 && range.contains(&address),
                Hosts::Any | Hosts::Below(_) => false,
            }
    }

    /// Whether this rule matches all that `other` does.
    pub(super) fn includes(&self, other: &Self) -> bool {
        self.port.is_none_or(|port| other.port == Some(port)) && self.has_hosts_of(other)
    }

    /// Whether some target or address matches both rules.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        other.port.is_none_or(|port| self.has_port(port))
            && (self.has_hosts_of(other) || other.has_hosts_of(self))
    }

    fn has_hosts_of(&self, other: &Self) -> bool {
        match (&self.hosts, &other.hosts) {
            (Hosts::Any, _) => true,
            (_, Hosts::One(host)) => {
                self.covers(&Target { host: host.clone(), port: self.port.unwrap_or_default() })
            }
            (Hosts::Below(ending), Hosts::Below(longer)) => longer.ends_with(ending),
            (Hosts::Range(range), Hosts::Range(inner)) => range.contains(inner),
            _ => false,
        }
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|only| only == port)
    }
}

impl From<Target> for HostRule {
    fn from(target: Target) -> Self {
        Self { hosts: Hosts::One(target.host), port: Some(target.port) }
    }
}

impl FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |remedy| Error::settings(format!("{text:?} is not a host rule"), remedy);
        if text.contains("://") {
            return Err(wrong("give the host alone, as in example.com or example.com:443"));
        }
        let (host, port) = split_port(text)?;
        let wildcard = "a wildcard stands first, before a name, as in *.example.com";
        let hosts = if host == "*" {
            Hosts::Any
        } else if let Some(parent) = host.strip_prefix("*.") {
            match parent.parse() {
                Ok(Host::Name(name)) => Hosts::Below(format!(".{name}")),
                _ => return Err(wrong(wildcard)),
            }
        } else if host.contains('*') || host.starts_with('.') {
            return Err(wrong(wildcard));
        } else if let Some((address, length)) = host.split_once('/') {
            let remedy = "give a host with no path, or a range such as 10.0.0.0/8";
            Hosts::Range(range(address, length).ok_or_else(|| wrong(remedy))?)
        } else {
            Hosts::One(host.parse()?)
        };
        Ok(Self { hosts, port })
    }
}

/// A range of IPv4-mapped addresses becomes the IPv4 range, as targets do.
fn range(address: &str, length: &str) -> Option<IpNet> {
    let (written, length): (IpAddr, u8) = (address.parse().ok()?, length.parse().ok()?);
    let address = written.to_canonical();
    let length = if address == written { length } else { length.checked_sub(96)? };
    Some(IpNet::new(address, length).ok()?.trunc())
}

impl TryFrom<String> for HostRule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = match &self.hosts {
            Hosts::Any => "*".to_owned(),
            Hosts::One(host) => host.to_string(),
            Hosts::Below(ending) => format!("*{ending}"),
            Hosts::Range(range) => range.to_string(),
        };
        match self.port {
            Some(port) => write_with_port(f, &hosts, port),
            None => f.write_str(&hosts),
        }
    }
}
