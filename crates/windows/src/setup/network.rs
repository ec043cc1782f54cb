//! The offline account's filters and firewall rule, as data.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::security::{Ace, Descriptor, Sid, inherit};

/// The right that a filter's descriptor is asked for.
pub(crate) const MATCH_FILTER: u32 = 0x1;
/// Filters of [`Form::BothWays`], which have the first keys.
const POSITIVE: usize = 10;
const NEGATED: usize = 4;

/// A loopback port, or a range of them, that the offline account may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PortRange {
    pub(crate) low: u16,
    pub(crate) high: u16,
}

impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        match (low.parse(), high.parse()) {
            (Ok(low @ 1..), Ok(high)) if low <= high => Ok(Self { low, high }),
            _ => Err("expected a port from 1 to 65535, or a range such as 3000-3010".to_owned()),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { low, high } = self;
        if low == high { write!(f, "{low}") } else { write!(f, "{low}-{high}") }
    }
}

/// The open loopback ports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ports(std::collections::BTreeSet<PortRange>);

/// Windows' dynamic range, where socket pairs, test servers and the proxy listen.
impl Default for Ports {
    fn default() -> Self {
        Self([PortRange { low: 49152, high: 65535 }].into())
    }
}

impl Ports {
    pub(crate) fn with(mut self, more: &[PortRange]) -> Self {
        self.0.extend(more);
        self
    }

    pub(crate) fn ranges(&self) -> impl Iterator<Item = PortRange> {
        self.0.iter().copied()
    }

    pub(crate) fn contains(&self, port: u16) -> bool {
        self.ranges().any(|range| (range.low..=range.high).contains(&port))
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.ranges().map(|range| range.to_string()).collect::<Vec<_>>().join(", "))
    }
}

/// Which filters there are, from the most proven to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    /// As sandbox-runtime and Codex have them.
    Outbound,
    /// Also inbound.
    BothWays,
    /// Also against a token that disables its own account.
    Negated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FilterLayer {
    Connect,
    Accept,
    Bind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Block,
    /// Blocks one IP protocol.
    BlockProtocol(u8),
    /// Outweighs the blocks, for loopback traffic to a listener on one of these ports.
    PermitLoopback(Ports),
    /// Likewise, but by address and for whoever connects.
    PermitLoopbackAddress(Ports),
    /// Blocks each token that cannot show itself to be somebody else's.
    BlockUnlessOther {
        only_port: Option<u16>,
    },
}

/// One filter of the Windows Filtering Platform.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    pub(crate) key: u128,
    pub(crate) account: Sid,
    pub(crate) layer: FilterLayer,
    pub(crate) is_v6: bool,
    pub(crate) verdict: Verdict,
}

impl Filter {
    /// The descriptor that a token is checked against, and whether the filter applies to the
    /// tokens that pass or to those that fail.
    pub(crate) fn user_condition(&self) -> Option<(Descriptor, bool)> {
        let allow = |sid: &Sid| Ace::allow(sid, MATCH_FILTER, inherit::NONE);
        let listing = |owner, dacl| Descriptor { owner, dacl: Some(dacl), ..Descriptor::default() };
        match self.verdict {
            Verdict::PermitLoopbackAddress(_) => None,
            Verdict::BlockUnlessOther { .. } => {
                // A denial reaches a SID that is deny-only, which an allowance does not. The
                // last three let restricted tokens and app containers through their second check.
                let mut dacl = vec![Ace::deny(&self.account, MATCH_FILTER, inherit::NONE)];
                let others = [
                    Sid::EVERYONE,
                    Sid::RESTRICTED,
                    Sid::ALL_PACKAGES,
                    Sid::ALL_RESTRICTED_PACKAGES,
                ];
                dacl.extend(others.iter().map(allow));
                Some((listing(Some(Sid::SYSTEM), dacl), false))
            }
            _ => Some((listing(None, vec![allow(&self.account)]), true)),
        }
    }
}

/// Stored as the filter's description, by which setup knows that it is up to date.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layer = match self.layer {
            FilterLayer::Connect => "outbound",
            FilterLayer::Accept => "inbound",
            FilterLayer::Bind => "sockets of",
        };
        let traffic = format!("{layer} IPv{} for {}", if self.is_v6 { 6 } else { 4 }, self.account);
        match &self.verdict {
            Verdict::Block => write!(f, "block {traffic}"),
            Verdict::BlockProtocol(number) => write!(f, "block {traffic} with protocol {number}"),
            Verdict::PermitLoopback(ports) => {
                write!(f, "permit {traffic} on loopback ports {ports}")
            }
            Verdict::PermitLoopbackAddress(ports) => {
                write!(f, "permit {traffic} and others to loopback addresses, ports {ports}")
            }
            Verdict::BlockUnlessOther { .. } => {
                write!(f, "block {traffic}, even where disabled, and for anonymous tokens")
            }
        }
    }
}

/// Keys follow from the user alone, so that uninstall finds them with nothing else left.
fn key(user: &Sid, index: usize) -> u128 {
    let hash = Sha256::digest(format!("Hedgerow filter {index} of {user}"));
    hash.iter().take(16).fold(0, |key, &byte| key << 8 | u128::from(byte))
}

pub(crate) fn sublayer_key(user: &Sid) -> u128 {
    key(user, 0)
}

/// Those of every form.
pub(crate) fn filter_keys(user: &Sid) -> Vec<u128> {
    (1..=POSITIVE + NEGATED).map(|index| key(user, index)).collect()
}

pub(crate) fn filters(user: &Sid, account: &Sid, ports: &Ports, form: Form) -> Vec<Filter> {
    const ICMP: u8 = 1;
    const ICMP_V6: u8 = 58;
    let mut filters = Vec::new();
    let permit = match form {
        Form::Outbound => Verdict::PermitLoopbackAddress,
        _ => Verdict::PermitLoopback,
    };
    for is_v6 in [false, true] {
        for (layer, verdict) in [
            (FilterLayer::Connect, permit(ports.clone())),
            (FilterLayer::Connect, Verdict::Block),
            (FilterLayer::Accept, Verdict::PermitLoopback(ports.clone())),
            (FilterLayer::Accept, Verdict::Block),
            (FilterLayer::Bind, Verdict::BlockProtocol(if is_v6 { ICMP_V6 } else { ICMP })),
        ] {
            let key = key(user, filters.len() + 1);
            filters.push(Filter { key, account: account.clone(), layer, is_v6, verdict });
        }
    }
    match form {
        Form::Outbound => filters.retain(|filter| filter.layer != FilterLayer::Accept),
        Form::BothWays => {}
        Form::Negated => filters.extend(negated_filters(user, account, None)),
    }
    filters
}

/// What [`Form::Negated`] adds. The other blocks stay, so it can never be the weaker form.
pub(crate) fn negated_filters(user: &Sid, account: &Sid, only_port: Option<u16>) -> Vec<Filter> {
    let places = [false, true]
        .map(|is_v6| [FilterLayer::Connect, FilterLayer::Accept].map(|at| (at, is_v6)));
    let filter = |((layer, is_v6), index)| {
        let verdict = Verdict::BlockUnlessOther { only_port };
        Filter { key: key(user, index), account: account.clone(), layer, is_v6, verdict }
    };
    places.concat().into_iter().zip(POSITIVE + 1..).map(filter).collect()
}

/// Every address but loopback's. A block rule would beat any rule that opened ports there.
pub(crate) const REMOTE_ADDRESSES: &str = "0.0.0.0-126.255.255.255,128.0.0.0-255.255.255.255,\
    ::2-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff";

pub(crate) fn firewall_rule_name(user: &Sid) -> String {
    format!("Hedgerow offline account of {user}")
}
