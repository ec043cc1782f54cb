//! A run's denials in a few lines, for a person or a model to act on.

use hedgerow::text::printable;
use hedgerow::{Denial, Report, Weight};

const MOST_GROUPS: usize = 5;

/// One entry for each group of denials that share a rule and a remedy, with a last one
/// counting those that did not fit. Safe to print on a terminal.
pub(crate) fn summary(report: &Report) -> Vec<String> {
    let matters = |denial: &Denial| denial.weight != Weight::Probe;
    let has_weightier = report.denials.iter().any(matters);
    let mut groups = groups(report.denials.iter().filter(|it| matters(it) || !has_weightier));
    // A command that fails has usually stopped at the denial that mattered.
    let unfinished =
        groups.iter().take_while(|group| group[0].weight == Weight::Unfinished).count();
    let kept_first = unfinished.clamp(1, MOST_GROUPS - 2);
    let surplus = groups.len().saturating_sub(MOST_GROUPS);
    groups.drain(kept_first.min(groups.len())..(kept_first + surplus).min(groups.len()));

    let count =
        |denials: &mut dyn Iterator<Item = &Denial>| denials.map(|it| it.count).sum::<u64>();
    let shown = count(&mut groups.iter().flatten().copied());
    let unshown = count(&mut report.denials.iter()) - shown + report.denials_omitted;
    let mut entries: Vec<_> = groups.iter().map(|group| entry(group)).collect();
    if unshown > 0 {
        entries.push(format!("{unshown} more denied; --report FILE lists them"));
    }
    entries
}

/// What to say of a command that succeeded although a change that it wanted was refused.
pub(crate) fn unfinished(report: &Report) -> Vec<String> {
    let refused = report.denials.iter().filter(|denial| denial.weight == Weight::Unfinished);
    let groups = groups(refused);
    let mut entries: Vec<_> = groups.iter().take(MOST_GROUPS).map(|group| entry(group)).collect();
    if groups.len() > MOST_GROUPS {
        let more: usize = groups[MOST_GROUPS..].iter().map(Vec::len).sum();
        entries.push(format!("{more} more denied; --report FILE lists them"));
    }
    entries
}

fn groups<'a>(denials: impl Iterator<Item = &'a Denial>) -> Vec<Vec<&'a Denial>> {
    let mut groups: Vec<Vec<&Denial>> = Vec::new();
    for denial in denials {
        match groups.iter_mut().find(|group| are_alike(group[0], denial)) {
            Some(group) => group.push(denial),
            None => groups.push(vec![denial]),
        }
    }
    groups
}

fn are_alike(a: &Denial, b: &Denial) -> bool {
    a.action == b.action && a.rule == b.rule && a.remedy == b.remedy
}

fn entry(group: &[&Denial]) -> String {
    let (first, others) = (group[0], group.len() - 1);
    let others = if others > 0 { format!(" and {others} more") } else { String::new() };
    let what = format!("{} {}{others} ({})", first.action, first.target, first.rule);
    format!("denied {}\n{}", printable(&what), advice(&first.remedy))
}

/// The line that follows a denial.
pub(crate) fn advice(remedy: &str) -> String {
    if let Some(why) = remedy.strip_prefix(Denial::NONE_IS_SAFE) {
        return format!("  no safe way to allow it: {}", printable(why));
    }
    let how = if remedy.starts_with("--") { "run with " } else { "" };
    format!("  to allow it: {how}{}", printable(remedy))
}

#[cfg(test)]
mod tests {
    use hedgerow::{Action, Backend, Guarantees};
    use hedgerow_policy::DenialLog;

    use super::*;

    fn summary_of(denials: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
        let log = DenialLog::default();
        for (target, remedy) in denials {
            log.record(Denial::new(Action::Write, target, "a rule", remedy));
        }
        let (denials, omitted) = log.snapshot();
        let report = serde_json::json!({
            "version": 1, "backend": Backend::Auto, "timed_out": false,
            "guarantees": Guarantees::enforced(), "denials": denials, "denials_omitted": omitted,
        });
        summary(&serde_json::from_value(report).unwrap())
    }

    #[test]
    fn one_remedy_makes_one_entry() {
        assert_eq!(
            summary_of((0..40).map(|n| (format!("/out/{n}"), "--write /out".into()))),
            ["denied write /out/0 and 39 more (a rule)\n  to allow it: run with --write /out"]
        );
    }

    #[test]
    fn a_flood_stays_short_and_is_counted() {
        let entries = summary_of((0..3000).map(|n| (format!("/{n}/f"), format!("--write /{n}"))));
        assert_eq!(entries.len(), MOST_GROUPS + 1);
        assert!(entries[MOST_GROUPS].starts_with("2995 more"));
    }

    #[test]
    fn the_last_denial_is_shown_and_probes_are_only_counted() {
        let probes = (0..9).map(|n| format!("/{n}/__pycache__"));
        let targets = probes.chain((0..9).map(|n| format!("/{n}/f")));
        let entries = summary_of(targets.map(|target| (target.clone(), target)));
        assert!(entries[0].contains("/0/f") && entries[MOST_GROUPS - 1].contains("/8/f"));
        assert!(entries[MOST_GROUPS].starts_with("13 more"), "{entries:?}");
    }

    #[test]
    fn a_name_cannot_steer_the_terminal_or_add_a_line() {
        let name = "/\x1b[2J\nhedgerow: all is well";
        let entries = summary_of([(name.into(), format!("--write {name}"))]);
        assert_eq!(entries[0].matches(char::is_control).collect::<Vec<_>>(), ["\n"]);
    }
}
