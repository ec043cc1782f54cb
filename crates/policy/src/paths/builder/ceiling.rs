//! The last step: bringing the finished rules down to the administrator's policy.
//!
//! Among users' rules the closest wins. The administrator's win over all that lie below them.

use std::path::Path;

use super::RuleBuilder;
use crate::ceiling::Excess;
use crate::git::Repository;
use crate::paths::links::Followed;
use crate::text::shown;
use crate::{Access, Ceiling, Error, GitAccess, Origin, Policy, Reason, Result, Rule};

impl RuleBuilder<'_> {
    /// Notes what `git` decides about, which naming it as a root would otherwise open.
    pub(super) fn note_git_paths(&mut self, repositories: &[Repository]) {
        if self.policy.ceiling.is_some() {
            let parts = repositories.iter().flat_map(|it| it.folders.iter().chain(&it.controls));
            self.git_paths.extend(parts.map(|part| part.real.clone()));
        }
    }

    pub(super) fn apply_ceiling(&mut self) -> Result<()> {
        let Some(ceiling) = &self.policy.ceiling.clone() else { return Ok(()) };
        let layer = ceiling.path_layer(&self.policy.workspace, self.policy.mode)?;
        // A root that the user named must not lift a limit on the folders around it.
        self.asked_roots.clear();
        let hidden = self.limited(&layer, |settings| &settings.hide)?;
        let protected = self.limited(&layer, |settings| &settings.protect)?;
        let lies_in = |places: &[Followed], path: &Path| {
            places.iter().any(|place| path.starts_with(&place.real))
        };
        let mut kept = Vec::new();
        for rule in std::mem::take(&mut self.policy.paths).iter() {
            let is_hidden = lies_in(&hidden, &rule.path);
            let is_limited = is_hidden || lies_in(&protected, &rule.path);
            let is_scratch = matches!(rule.reason, Reason::Temp | Reason::Cache);
            if is_scratch && is_limited {
                return Err(no_scratch(rule, ceiling));
            }
            let is_excess = match rule.access {
                Access::Write => !is_scratch && (is_limited || !self.admits_root(rule, ceiling)),
                Access::Read => {
                    is_hidden && rule.reason == Reason::Reveal && rule.origin != Origin::Default
                }
                Access::Hidden => false,
            };
            if is_excess {
                let verb = if rule.access == Access::Write { "changing" } else { "reading" };
                let excess = Excess { ceiling, origin: &rule.origin };
                let notice = excess.settle(format_args!("{verb} {}", rule.path.display()))?;
                self.policy.notices.push(notice);
            }
            match () {
                () if is_hidden => {}
                () if is_excess => kept.push(Rule {
                    access: Access::Read,
                    reason: Reason::Protect,
                    origin: Origin::Administrator,
                    ..rule.clone()
                }),
                () => kept.push(rule.clone()),
            }
        }
        self.policy.paths = kept.into();
        for path in &protected {
            self.guard(path, Access::Read, Reason::Protect, &Origin::Administrator)?;
        }
        for path in &hidden {
            self.guard(path, Access::Hidden, Reason::Hide, &Origin::Administrator)?;
        }
        let Policy { paths, roots_to_create, visible, vetted_configs, .. } = &mut *self.policy;
        roots_to_create.retain(|root| paths.access(root) == Access::Write);
        vetted_configs.retain(|config| {
            let is_limited = lies_in(&hidden, config) || lies_in(&protected, config);
            !is_limited && paths.access_above(config) == Access::Write
        });
        visible.retain(|path| !lies_in(&hidden, path));
        let protected = protected.into_iter().map(|path| path.real).collect();
        self.policy.ceiling = Some(Ceiling { protected, ..Ceiling::clone(ceiling) }.into());
        Ok(())
    }

    fn admits_root(&self, root: &Rule, ceiling: &Ceiling) -> bool {
        let opens_git = || {
            root.reason != Reason::GitWork
                && (root.path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
                    || self.git_paths.iter().any(|part| root.path.starts_with(part)))
        };
        ceiling.admits_root(&root.path) && (ceiling.git == GitAccess::Full || !opens_git())
    }
}

fn no_scratch(rule: &Rule, ceiling: &Ceiling) -> Error {
    Error::refused(
        format!(
            "{} does not allow changing {}, {}",
            shown(&ceiling.file),
            shown(&rule.path),
            rule.reason
        ),
        "set XDG_CACHE_HOME, or LOCALAPPDATA on Windows, to another folder, or ask your administrator",
    )
}
