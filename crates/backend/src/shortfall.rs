//! Holding what a back end can keep against what the policy asks for.

use hedgerow_policy::text::shown;
use hedgerow_policy::{Access, Error, Mode, Policy, Result};

use crate::{GuaranteeKind, Guarantees, Level};

/// Completes what a back end can keep with what `policy` leaves open, and refuses under `strict`
/// if a rule falls short. Back ends call it before the command starts.
pub fn settle(policy: &Policy, mut guarantees: Guarantees) -> Result<Guarantees> {
    if let Some(root) = policy.crowded_roots.first() {
        let why =
            format!("{} has too many entries to search them all for repositories", shown(root));
        guarantees.protected.lower(Level::Partial, &why);
    }
    for &kind in GuaranteeKind::ALL {
        if let Some((level, why)) = waiver(policy, kind) {
            guarantees[kind].lower(level, why);
        }
    }
    match shortfall(policy, &guarantees) {
        Some(shortfall) if policy.strict => Err(Error::refused(
            shortfall,
            "drop --strict to run with that, or see `hedgerow doctor`",
        )),
        _ => Ok(guarantees),
    }
}

/// One line naming the rules that `guarantees` keeps less than fully, if there are any.
pub fn shortfall(policy: &Policy, guarantees: &Guarantees) -> Option<String> {
    let falls_short = |&&kind: &&GuaranteeKind| {
        let wanted = waiver(policy, kind).map_or(Level::Enforced, |(level, _)| level);
        kind != GuaranteeKind::DenialsSeen && guarantees[kind].level < wanted
    };
    let describe = |&kind: &GuaranteeKind| {
        let gap = &guarantees[kind];
        format!("{} is {} ({})", kind.name(), gap.level, gap.note.as_deref().unwrap_or("no detail"))
    };
    let gaps: Vec<String> = GuaranteeKind::ALL.iter().filter(falls_short).map(describe).collect();
    (!gaps.is_empty()).then(|| format!("not fully enforced: {}", gaps.join(", ")))
}

/// The most that a guarantee can be, where the user gave some of it up.
fn waiver(policy: &Policy, kind: GuaranteeKind) -> Option<(Level, &'static str)> {
    use GuaranteeKind::{Hidden, HostServices, Network, Protected, Writes};
    const FULL_ACCESS: Option<(Level, &str)> = Some((Level::None, "full access was asked for"));
    let lacks = |access| policy.paths.iter().all(|rule| rule.access != access);
    let has_full_access = policy.mode == Mode::DangerFullAccess;
    match kind {
        Writes | HostServices if has_full_access => FULL_ACCESS,
        Protected if has_full_access && lacks(Access::Read) => FULL_ACCESS,
        Hidden if has_full_access && lacks(Access::Hidden) => FULL_ACCESS,
        Network if policy.network.open => Some((Level::None, "the network is on")),
        HostServices if policy.network.open => {
            Some((Level::Partial, "the network is on, and with it the host's ports"))
        }
        _ => None,
    }
}
