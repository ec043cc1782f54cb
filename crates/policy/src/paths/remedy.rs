//! Why a use of a path is refused, and how to allow it.

use std::path::Path;

use super::rules::{Access, Entry, GIT_CONTROL, PathRules, Reason, Rule, Use};
use crate::text::shell_word;
use crate::{Action, Denial};

impl PathRules {
    /// Why the policy refuses this use of `path` and how to allow it, or `None` if it does not.
    pub fn denial(&self, usage: Use, path: &Path) -> Option<Denial> {
        if self.allows(usage, path) {
            return None;
        }
        let action = if usage == Use::Read { Action::Read } else { Action::Write };
        let (rule, remedy) = self.explain(usage, path);
        Some(Denial::new(action, path.to_string_lossy(), rule, remedy))
    }

    fn explain(&self, usage: Use, path: &Path) -> (String, String) {
        let option =
            |flag: &str, path: &Path| format!("{flag} {}", shell_word(&path.to_string_lossy()));
        let is_writable = self.access(path) == Access::Write;
        if is_writable && self.access_above(path) == Access::Write {
            let guarded = self.below(path).find(|rule| rule.access != Access::Write);
            let remedy =
                guarded.map(|rule| self.explain(Use::Modify, &rule.path).1).unwrap_or_default();
            return (
                "holds a protected path, so it cannot be moved or replaced".to_owned(),
                remedy,
            );
        }
        // A root must exist, and changing an entry takes the folder that holds it.
        let changed = if matches!(usage, Use::Read | Use::Modify) {
            path
        } else {
            path.parent().unwrap_or(path)
        };
        let existing =
            changed.ancestors().find(|path| Entry::at(path) != Entry::Absent).unwrap_or(changed);
        let Some(rule) = self.closest(if is_writable { changed } else { path }) else {
            return ("outside the writable roots".to_owned(), option("--write", existing));
        };
        let remedy = match rule.reason {
            _ if usage == Use::Read => option("--read", path),
            Reason::GitFolder
                if rule.entry == Entry::Folder
                    && path != rule.path
                    && !is_git_control(rule, path) =>
            {
                "--git commit".to_owned()
            }
            Reason::GitFolder | Reason::GitControl => "--git full".to_owned(),
            Reason::Protect | Reason::Hide
                if !existing.starts_with(&rule.path) || existing == rule.path =>
            {
                format!("remove the rule for {} from {}", rule.path.display(), rule.origin)
            }
            _ if existing.starts_with(&rule.path) => option("--write", existing),
            _ => option("--write", &rule.path),
        };
        (rule.reason.to_string(), remedy)
    }
}

fn is_git_control(folder: &Rule, path: &Path) -> bool {
    let inside = path.strip_prefix(&folder.path).unwrap_or(path);
    inside == Path::new("config.lock") || GIT_CONTROL.iter().any(|name| inside.starts_with(name))
}
