//! Which changes are held against a command.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::table::is_rebuildable;
use crate::{Access, Entry, Origin, PathRules, Reason};

/// What a run could change, and what the user let it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grounds {
    /// The run's rules.
    pub rules: PathRules,
    /// Whether the user gave up git's configuration and hooks, with `--git full`.
    pub is_git_open: bool,
    /// Whether the back end may have let a protected name be created.
    pub absent_names_may_appear: bool,
}

impl Grounds {
    pub(super) fn blames_the_command(&self, checkout: &Path, path: &Path) -> bool {
        self.rules.closest(path).is_some_and(|rule| match (rule.access, rule.reason) {
            (_, Reason::Temp | Reason::Cache) => false,
            _ if is_named_by_user(&self.rules, checkout, path) => false,
            (Access::Write, _) => true,
            // Seatbelt refuses the name itself, but not a folder that arrives with it inside.
            _ if cfg!(target_os = "macos") && rule.reason != Reason::ProtectedName => false,
            _ => {
                self.absent_names_may_appear
                    && rule.entry == Entry::Absent
                    && rule.origin == Origin::Default
            }
        })
    }
}

pub(super) fn is_scratch(rules: &PathRules, path: &Path) -> bool {
    rules.closest(path).is_some_and(|rule| matches!(rule.reason, Reason::Temp | Reason::Cache))
}

/// Whether `path` lies in a folder of dependencies or build products inside its root.
pub(super) fn is_in_rebuildable(rules: &PathRules, path: &Path) -> bool {
    let inside = rules.closest(path).and_then(|rule| path.strip_prefix(&rule.path).ok());
    inside.is_some_and(|inside| inside.iter().any(is_rebuildable))
}

/// Whether the user opened this very part of `checkout`, as with `--write .claude`.
pub(super) fn is_named_by_user(rules: &PathRules, checkout: &Path, path: &Path) -> bool {
    let is_inside = |root: &Path| root != checkout && root.starts_with(checkout);
    rules.closest(path).is_some_and(|rule| rule.reason == Reason::Root && is_inside(&rule.path))
}
