//! A cautious reading of the user's rules about commands.
//!
//! Claude Code applies the rules itself. This only keeps Hedgerow from approving what they might
//! stop, and stands in where Claude Code cannot be shown the original text.

use std::collections::BTreeSet;

use crate::agents::claude::settings::Settings;
use crate::import::claude::argument_of;

/// The patterns of one list of rules, for one tool.
pub(super) struct Patterns<'a>(Vec<&'a str>);

impl<'a> Patterns<'a> {
    /// `list` is `allow`, `ask` or `deny`.
    pub(super) fn of_rules(settings: &'a Settings, list: &str, tool: &str) -> Self {
        let keys = ["permissions", list];
        let pattern =
            |rule: &'a str| if rule == tool { Some("*") } else { argument_of(rule, tool) };
        Self(settings.texts(&keys).filter_map(pattern).collect())
    }

    /// The commands that the user kept out of Claude Code's sandbox, and so was asked about.
    pub(super) fn of_exclusions(settings: &'a Settings) -> Self {
        Self(settings.texts(&["sandbox", "excludedCommands"]).collect())
    }

    /// Whether a pattern's first word is anywhere in `script`.
    pub(super) fn may_concern(&self, script: &str) -> bool {
        let script = script.to_lowercase().replace(['\'', '"', '\\'], "");
        self.0.iter().any(|pattern| {
            script
                .contains(&pattern.split([' ', ':', '*']).next().unwrap_or_default().to_lowercase())
        })
    }

    /// A pattern that matches `script`, or one of the commands that it seems to hold.
    pub(super) fn matching_a_part(&self, script: &str) -> Option<&'a str> {
        let parts = script.split(['\n', '\r', ';', '&', '|', '(', ')', '{', '}', '`']);
        let tidy = |part: &str| Vec::from_iter(part.split_whitespace()).join(" ").to_lowercase();
        let parts: Vec<String> = parts.chain([script]).map(tidy).collect();
        let matches_one = |pattern: &str| parts.iter().any(|part| matches(pattern, part));
        self.0.iter().copied().find(|pattern| matches_one(&pattern.to_lowercase()))
    }

    /// A pattern whose words all occur in `script`, however they are quoted or wrapped.
    pub(super) fn named_anywhere_in(&self, script: &str) -> Option<&'a str> {
        let words = |text: &str| -> BTreeSet<String> {
            let text = text.replace(['\'', '"', '\\'], "");
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
        };
        let present = words(script);
        self.0.iter().copied().find(|pattern| words(pattern).is_subset(&present))
    }

    /// Whether the patterns surely cover all that `script` does.
    pub(super) fn cover(&self, script: &str) -> bool {
        let is_plain = script.chars().all(|c| c.is_ascii_alphanumeric() || " ./_-:=".contains(c));
        self.0.iter().any(|pattern| *pattern == "*" || (is_plain && matches(pattern, script)))
    }
}

/// What the user's rules about absolute paths say of a file tool's use of `path`, if anything.
pub(super) fn decision_on_path(
    settings: &Settings,
    path: &str,
    writes: bool,
) -> Option<&'static str> {
    ["deny", "ask", "allow"].into_iter().find(|list| {
        let tools: &[&str] = match (writes, *list) {
            (true, _) => &["Edit"],
            (false, "allow") => &["Read", "Edit"],
            (false, _) => &["Read"],
        };
        let mut patterns = tools.iter().flat_map(|tool| Patterns::of_rules(settings, list, tool).0);
        patterns.any(|pattern| {
            let absolute = pattern.strip_prefix('/').filter(|rest| rest.starts_with('/'));
            // Here `*` crosses folders, so a permission counts only if it means that.
            let is_sure = *list != "allow" || !pattern.trim_end_matches("/**").contains(['*', '?']);
            is_sure && absolute.is_some_and(|absolute| fits(absolute, path))
        })
    })
}

fn matches(pattern: &str, command: &str) -> bool {
    match pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
        Some(start) => fits(&format!("{start} *"), &format!("{command} ")),
        None => fits(pattern, command),
    }
}

/// In `pattern`, `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))
        })
        .is_some()
}
