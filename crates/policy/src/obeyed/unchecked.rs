//! Writes that no check follows, such as those of an agent's own file tools.

use std::ffi::OsStr;
use std::path::Path;

use super::grounds::{is_in_rebuildable, is_named_by_user, is_scratch};
use super::table::{Protection, Signs, TABLE, name_matches};
use super::triggers::is_git_folder;
use super::watcher::checkouts_of;
use crate::text::shell_word;
use crate::{Action, Denial, Entry, GitAccess, Mode, Policy};

/// Refuses a write to the real `path` that a command may make only because it is checked later.
pub fn denial_without_a_check(policy: &Policy, path: &Path) -> Option<Denial> {
    let rules = &policy.paths;
    if policy.mode == Mode::DangerFullAccess || is_scratch(rules, path) {
        return None;
    }
    let is_obeyed = |checkout: &&Path| {
        let inside = path.strip_prefix(checkout).unwrap_or(path);
        let is_git_open = policy.git == GitAccess::Full;
        let is_gits =
            starts_like(inside, ".git") || inside == Path::new("HEAD") || is_git_folder(checkout);
        let mut guarded = TABLE.iter().filter(|row| {
            row.protection != Protection::Never && !(is_git_open && row.signs == Signs::GitHook)
        });
        let is_in_table = guarded.any(|row| starts_like(inside, row.path))
            && !is_in_rebuildable(rules, checkout)
            && Entry::at(&checkout.join(".git")) != Entry::Absent;
        ((is_gits && !is_git_open) || is_in_table) && !is_named_by_user(rules, checkout, path)
    };
    checkouts_of(rules, path).into_iter().find(is_obeyed)?;
    let target = path.to_string_lossy();
    let rule = "other programs obey it, and only a shell command's changes are checked";
    Some(Denial::new(Action::Write, &*target, rule, format!("--write {}", shell_word(&target))))
}

fn starts_like(path: &Path, pattern: &str) -> bool {
    let mut names = path.iter();
    pattern.split('/').all(|known| name_matches(known, names.next().unwrap_or(OsStr::new(""))))
}
