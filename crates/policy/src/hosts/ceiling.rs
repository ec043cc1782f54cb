//! The administrator's lists of hosts, which a target must pass besides the user's.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Host, HostRule, Target};
use crate::{ASK_THE_ADMINISTRATOR, Action, Denial};

/// The most that any rule, or any answer to a question, can allow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostCeiling {
    /// The hosts that users may allow, or `None` for any.
    pub allow: Option<Vec<HostRule>>,
    /// Those that they may not.
    pub deny: Vec<HostRule>,
}

impl HostCeiling {
    /// Whether it limits anything.
    pub fn is_set(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty()
    }

    /// Why `target`, as written, is out of every user's reach.
    pub fn denial(&self, target: &Target) -> Option<Denial> {
        let is_admitted = !self.deny.iter().any(|rule| rule.forbids(target))
            && self.lists(|rule| rule.covers(target));
        (!is_admitted).then(|| refusal(target))
    }

    /// Like [`Self::denial`], for an `address` of `target`'s. One that `needs_naming` counts only
    /// where a rule singles it out, as with the user's own rules.
    pub(super) fn address_denial(
        &self,
        target: &Target,
        address: IpAddr,
        needs_naming: bool,
    ) -> Option<Denial> {
        let resolved = Target { host: Host::Address(address), port: target.port };
        let is_admitted = !self.deny.iter().any(|rule| rule.forbids(&resolved))
            && (!needs_naming || self.lists(|rule| rule.names(address, target.port)));
        (!is_admitted).then(|| refusal(target))
    }

    /// Whether `rule` could let anything through.
    pub(crate) fn admits_some_of(&self, rule: &HostRule) -> bool {
        !self.deny.iter().any(|denied| denied.includes(rule))
            && self.lists(|listed| listed.overlaps(rule))
    }

    pub(crate) fn admits_host_port(&self, port: u16) -> bool {
        let spellings = Host::LOCALHOST.map(Host::Address).into_iter();
        let mut targets =
            spellings.chain([Host::Name("localhost".into())]).map(|host| Target { host, port });
        !targets.any(|target| self.deny.iter().any(|rule| rule.forbids(&target)))
            && self.lists(|rule| Host::LOCALHOST.iter().any(|address| rule.names(*address, port)))
    }

    fn lists(&self, matches: impl Fn(&HostRule) -> bool) -> bool {
        self.allow.as_ref().is_none_or(|listed| listed.iter().any(matches))
    }
}

fn refusal(target: &Target) -> Denial {
    let rule = "not a host that the administrator allows";
    Denial::new(Action::Connect, target.to_string(), rule, ASK_THE_ADMINISTRATOR)
}
