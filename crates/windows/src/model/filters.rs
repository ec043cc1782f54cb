//! How the filtering engine decides, and the access check by which a filter finds its tokens.

use super::access::Token;
use crate::security::{Descriptor, Effect, Sid};
use crate::setup::network::{Filter, FilterLayer, MATCH_FILTER, Verdict};

/// One attempt to use the network.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traffic {
    pub(super) layer: FilterLayer,
    pub(super) is_v6: bool,
    pub(super) is_loopback: bool,
    pub(super) protocol: u8,
    pub(super) port: u16,
}

/// The token that a socket was made with.
#[derive(Clone, Debug, Default)]
pub(super) struct Caller {
    enabled: Vec<Sid>,
    /// These match denials alone.
    deny_only: Vec<Sid>,
    /// Each list must grant as well: restricting SIDs, or an app container's.
    further: Vec<Vec<Sid>>,
}

impl Caller {
    /// Takes a write restriction for a full one, since nothing says what counts as a write here.
    pub(super) fn of(token: &Token) -> Self {
        let further = Vec::from_iter(token.restricting.clone());
        Self { further, ..Self::holding(&token.sids) }
    }

    pub(super) fn holding(sids: &[Sid]) -> Self {
        Self { enabled: sids.to_vec(), ..Self::default() }
    }

    pub(super) fn disabling(mut self, sid: &Sid) -> Self {
        self.enabled.retain(|own| own != sid);
        self.deny_only.push(sid.clone());
        self
    }

    pub(super) fn restricted_to(mut self, sids: &[Sid]) -> Self {
        self.further.push(sids.to_vec());
        self
    }

    fn passes(&self, descriptor: &Descriptor) -> bool {
        let grants = |enabled: &[Sid], deny_only: &[Sid]| {
            let decisive = descriptor.entries().iter().find(|entry| {
                let is_denial = entry.effect == Effect::Deny;
                entry.mask & MATCH_FILTER != 0
                    && (enabled.contains(&entry.sid)
                        || (is_denial && deny_only.contains(&entry.sid)))
            });
            decisive.is_some_and(|entry| entry.effect == Effect::Allow)
        };
        grants(&self.enabled, &self.deny_only) && self.further.iter().all(|sids| grants(sids, &[]))
    }
}

/// A way in which some Windows might differ from our reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quirk {
    RejectsNegation,
    NegationMatchesAll,
    /// On this layer only.
    NegationMatchesAllAt(FilterLayer),
    NegationMatchesNone,
    RejectsInbound,
    NeverFlagsLoopback,
    /// Some other product blocks loopback.
    BlocksLoopback,
}

impl Quirk {
    pub(super) fn rejects(self, filter: &Filter) -> bool {
        match self {
            Self::RejectsNegation => matches!(filter.user_condition(), Some((_, false))),
            Self::RejectsInbound => filter.layer == FilterLayer::Accept,
            _ => false,
        }
    }
}

/// Within a sublayer the permit is the heavier; a block in any sublayer stands.
pub(super) fn permit(
    filters: &[&(u128, Filter)],
    quirk: Option<Quirk>,
    caller: &Caller,
    traffic: Traffic,
) -> bool {
    let matching: Vec<_> =
        filters.iter().filter(|(_, filter)| applies(filter, quirk, caller, traffic)).collect();
    let is_permit = |filter: &Filter| {
        matches!(filter.verdict, Verdict::PermitLoopback(_) | Verdict::PermitLoopbackAddress(_))
    };
    !(quirk == Some(Quirk::BlocksLoopback) && traffic.is_loopback)
        && matching.iter().all(|(sublayer, _)| {
            matching.iter().any(|(other, filter)| other == sublayer && is_permit(filter))
        })
}

fn applies(filter: &Filter, quirk: Option<Quirk>, caller: &Caller, traffic: Traffic) -> bool {
    let is_its_traffic = match &filter.verdict {
        Verdict::Block => true,
        Verdict::BlockProtocol(protocol) => *protocol == traffic.protocol,
        Verdict::BlockUnlessOther { only_port } => {
            only_port.is_none_or(|port| port == traffic.port)
        }
        Verdict::PermitLoopback(_) if quirk == Some(Quirk::NeverFlagsLoopback) => false,
        Verdict::PermitLoopback(ports) | Verdict::PermitLoopbackAddress(ports) => {
            traffic.is_loopback && ports.contains(traffic.port)
        }
    };
    let is_its_caller = || match (filter.user_condition(), quirk) {
        (None, _) | (Some((_, false)), Some(Quirk::NegationMatchesAll)) => true,
        (Some((_, false)), Some(Quirk::NegationMatchesAllAt(layer))) if layer == filter.layer => {
            true
        }
        (Some((_, false)), Some(Quirk::NegationMatchesNone)) => false,
        (Some((descriptor, wanted)), _) => caller.passes(&descriptor) == wanted,
    };
    (filter.layer, filter.is_v6) == (traffic.layer, traffic.is_v6)
        && is_its_traffic
        && is_its_caller()
}
