//! Holding what a back end can keep against what the policy asks for.

use hedgerow_policy::text::shown;
use hedgerow_policy::{Access, Ceiling, Error, GitAccess, Mode, Policy, Result};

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
    policy.ceiling.iter().try_for_each(|ceiling| require_kept(ceiling, &guarantees))?;
    match shortfall(policy, &guarantees) {
        Some(shortfall) if policy.strict => Err(Error::refused(
            shortfall,
            if policy.ceiling.as_ref().is_some_and(|ceiling| ceiling.strict) {
                "see `hedgerow doctor`, or ask your administrator, whose policy is strict"
            } else {
                "drop --strict to run with that, or see `hedgerow doctor`"
            },
        )),
        _ => Ok(guarantees),
    }
}

/// Refuses a back end under which a command could simply ignore a rule of the administrator's.
fn require_kept(ceiling: &Ceiling, guarantees: &Guarantees) -> Result<()> {
    let relied_on = [
        (GuaranteeKind::Writes, ceiling.writable_roots.is_some()),
        (GuaranteeKind::Protected, !ceiling.protect.is_empty() || ceiling.git < GitAccess::Full),
        (GuaranteeKind::Hidden, !ceiling.hide.is_empty()),
        (GuaranteeKind::Network, !ceiling.allows_open_network),
    ];
    let is_lost =
        |&(kind, is_relied_on): &_| is_relied_on && guarantees[kind].level < Level::Partial;
    relied_on.into_iter().find(is_lost).map_or(Ok(()), |(kind, _): (GuaranteeKind, bool)| {
        let (file, gap) = (shown(&ceiling.file), &guarantees[kind]);
        let why = gap.note.as_deref().unwrap_or("no detail");
        Err(Error::refused(
            format!("{file} would not hold: {} is {} ({why})", kind.name(), gap.level),
            "use a back end that enforces it, or ask your administrator",
        ))
    })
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
