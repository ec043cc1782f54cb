//! Rules about hosts, and the decision that the proxy and `hedgerow check` share.

pub(crate) mod asking;
mod ceiling;
mod ranges;
mod rule;
mod target;

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

pub use ceiling::HostCeiling;
pub use rule::HostRule;
pub use target::{Host, Target};

use crate::text::shell_word;
use crate::{Action, Denial, Network};

/// What a command on Linux gets for a name, in place of its real address. The range is set aside
/// for benchmarks (RFC 2544).
pub const STAND_IN_ADDRESSES: RangeInclusive<Ipv4Addr> =
    Ipv4Addr::new(198, 18, 0, 0)..=Ipv4Addr::new(198, 19, 255, 255);

/// What the rules say of a target before its name is looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A rule allows it. Each address must still pass [`Network::address_denial`].
    Listed,
    /// No rule covers it, so the user may be asked.
    Unlisted(Denial),
    /// A rule denies it.
    Denied(Denial),
}

impl Network {
    /// Whether the proxy could let anything through.
    pub fn may_reach_hosts(&self) -> bool {
        self.asks || !self.allow.is_empty()
    }

    /// Judges `target` as written. An unlisted name is never looked up, since the query
    /// itself would carry data out.
    pub fn judge(&self, target: &Target) -> Verdict {
        if let Some(denial) = self.ceiling.denial(target) {
            return Verdict::Denied(denial);
        }
        if let Some(rule) = self.deny.iter().find(|rule| rule.forbids(target)) {
            return Verdict::Denied(denied_by(rule, target));
        }
        if self.open || self.is_host_port(target) || self.allow.iter().any(|r| r.covers(target)) {
            return Verdict::Listed;
        }
        let rule = if self.allow.is_empty() { "the network is off" } else { "not an allowed host" };
        Verdict::Unlisted(Denial::new(Action::Connect, target.to_string(), rule, allowing(target)))
    }

    /// Why a listed `target` may not be reached at `address`, on a machine whose interfaces
    /// have the addresses `own`.
    pub fn address_denial(
        &self,
        target: &Target,
        address: IpAddr,
        own: &[IpAddr],
    ) -> Option<Denial> {
        let address = address.to_canonical();
        let resolved = Target { host: Host::Address(address), port: target.port };
        if let Some(rule) = self.deny.iter().find(|rule| rule.forbids(&resolved)) {
            return Some(denied_by(rule, target));
        }
        let class = ranges::class(address, own);
        if let Some(denial) = self.ceiling.address_denial(target, address, class.is_some()) {
            return Some(denial);
        }
        let class = class?;
        let is_named = self.open
            || self.is_host_port(&resolved)
            || self.allow.iter().any(|rule| rule.names(address, target.port));
        (!is_named).then(|| {
            let rule = format!("{address} is {class}, which needs a rule that names it");
            Denial::new(Action::Connect, target.to_string(), rule, allowing(&resolved))
        })
    }

    fn is_host_port(&self, target: &Target) -> bool {
        target.host.is_localhost() && self.host_ports.contains(&target.port)
    }
}

fn denied_by(rule: &HostRule, target: &Target) -> Denial {
    let remedy = format!("remove {rule} from --deny-host or network.deny");
    Denial::new(Action::Connect, target.to_string(), format!("denied by the rule {rule}"), remedy)
}

fn allowing(target: &Target) -> String {
    format!("--allow-host {}", shell_word(&target.to_string()))
}

#[cfg(test)]
mod tests;
