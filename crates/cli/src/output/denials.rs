//! A run's denials in a few lines, for a person or a model to act on.

use hedgerow::{Denial, Report};
use hedgerow_policy::text::printable;

const MOST_GROUPS: usize = 5;

/// One entry for each group of denials that share a rule and a remedy, with a last one
/// counting those that did not fit. Safe to print on a terminal.
pub(crate) fn summary(report: &Report) -> Vec<String> {
    let mut groups: Vec<(&Denial, usize)> = Vec::new();
    let mut unshown = report.denials_omitted;
    for denial in &report.denials {
        if let Some((_, others)) = groups.iter_mut().find(|(first, _)| are_alike(first, denial)) {
            *others += 1;
        } else if groups.len() < MOST_GROUPS {
            groups.push((denial, 0));
        } else {
            unshown += denial.count;
        }
    }
    let mut entries: Vec<_> = groups.iter().map(|&(first, others)| entry(first, others)).collect();
    if unshown > 0 {
        entries.push(format!("{unshown} more denied; --report FILE lists them"));
    }
    entries
}

fn are_alike(a: &Denial, b: &Denial) -> bool {
    a.action == b.action && a.rule == b.rule && a.remedy == b.remedy
}

fn entry(first: &Denial, others: usize) -> String {
    let others = if others > 0 { format!(" and {others} more") } else { String::new() };
    let what = format!("{} {}{others} ({})", first.action, first.target, first.rule);
    format!("denied {}\n{}", printable(&what), advice(&first.remedy))
}

/// The line that follows a denial.
pub(crate) fn advice(remedy: &str) -> String {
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
        summary(&Report::new(Backend::Auto, Default::default(), Guarantees::enforced(), &log))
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
    fn a_name_cannot_steer_the_terminal_or_add_a_line() {
        let name = "/\x1b[2J\nhedgerow: all is well";
        let entries = summary_of([(name.into(), format!("--write {name}"))]);
        assert_eq!(entries[0].matches(char::is_control).collect::<Vec<_>>(), ["\n"]);
    }
}
