//! The rules that keep a command from changing what other programs obey.

use std::collections::HashSet;
use std::path::Path;

use super::RuleBuilder;
use crate::obeyed::table::{Protection, Signs, TABLE};
use crate::obeyed::user_table::{self, STARTED_BY_NAME};
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;
use crate::settings::file::{LARGEST_FILE, read_small};
use crate::text::decode_lossy;
use crate::{Access, Entry, GitAccess, Reason, Result, Variables, same_variable};

impl RuleBuilder<'_> {
    /// Applies the table to the top of a root or of a repository in one.
    pub(super) fn protect_obeyed(&mut self, top: &Listing) -> Result<()> {
        for row in TABLE {
            // As by `--write .vscode`.
            let is_named = |(first, _)| self.asked_roots.contains(&top.path().join(first));
            let is_given_up = || {
                (row.signs == Signs::GitHook && self.policy.git == GitAccess::Full)
                    || (!self.asked_roots.is_empty()
                        && row.path.split_once('/').is_some_and(is_named))
            };
            if row.protection == Protection::Never || is_given_up() {
                continue;
            }
            let paths = match row.protection {
                Protection::Always => top.matching(row.path),
                _ => top.present(row.path),
            };
            paths.iter().try_for_each(|path| self.protect(path, Reason::ProtectedName))?;
        }
        Ok(())
    }

    /// Protects the user's own settings, where they are writable or lead to what is.
    pub(super) fn protect_users_settings(
        &mut self,
        home: &Listing,
        variables: &Variables,
    ) -> Result<()> {
        let mut pending = user_table::follow_all(home, variables);
        let mut scripts = HashSet::new();
        while let Some((path, is_script)) = pending.pop() {
            if is_script && path.entry == Entry::File && scripts.insert(path.real.clone()) {
                pending.extend(self.sourced_by(&path.real, home));
            }
            self.protect(&path, Reason::UserSettings)?;
        }

        let search_path = variables.iter().find(|(name, _)| same_variable(name, "PATH".as_ref()));
        for folder in search_path.into_iter().flat_map(|(_, list)| std::env::split_paths(list)) {
            if self.policy.paths.access(&folder) != Access::Write {
                continue;
            }
            let folder = Listing::new(follow_from(&self.policy.workspace, &folder), 0);
            for program in STARTED_BY_NAME.iter().map(|name| folder.follow(name.as_ref())) {
                if program.entry != Entry::Folder {
                    self.protect(&program, Reason::UserSettings)?;
                }
            }
        }
        Ok(())
    }

    /// What a start-up file reads in turn. Only those in a root are read here, to keep start-up short.
    fn sourced_by(&self, script: &Path, home: &Listing) -> Vec<(Followed, bool)> {
        let is_writable = |path: &Path| self.policy.paths.access(path) == Access::Write;
        let content = read_small(script, LARGEST_FILE).unwrap_or_default();
        let files = user_table::sourced_by(&decode_lossy(&content), home.path());
        let followed = files.iter().filter_map(|file| match file.strip_prefix(home.path()) {
            Ok(inside) => Some(home.follow(inside)),
            Err(_) => is_writable(file).then(|| home.follow(file)),
        });
        let files = followed.filter(|file| file.entry != Entry::Folder);
        files.map(|file| (file.clone(), is_writable(&file.real))).collect()
    }
}
