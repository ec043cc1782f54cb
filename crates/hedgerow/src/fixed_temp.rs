//! What a policy says about `/tmp` and `/var/tmp`, which depends on the back end.

use std::path::{Path, PathBuf};

use hedgerow_policy::{Entry, FIXED_TEMP_FOLDERS, TempStore, Use};

use crate::policy::{Decision, Policy};

const OWN_ENTRY: &str = "the workspace's own entry in a temp folder";

impl Policy {
    /// Where on the host a command finds what it calls `path`, which is absolute. That differs
    /// only in `/tmp` and `/var/tmp`.
    pub fn host_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let stored = || {
            let store = self.store_around(path)?;
            let name = store.open_name(path, &self.resolved.paths)?;
            let is_free = Entry::at(&store.folder.join(name)) == Entry::Absent;
            is_free.then(|| (store.entries(), store.folder))
        };
        let replaced = self.replacement(path).map(|(own, folder)| (own, folder.to_owned()));
        let moved = replaced.or_else(stored).and_then(|(own, folder)| {
            path.strip_prefix(folder).ok().map(|inside| own.join(inside))
        });
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// The decision about the real `path`, if the rules alone do not give it.
    pub(crate) fn check_in_temp(&self, usage: Use, path: &Path) -> Option<Decision> {
        let target = path.to_string_lossy();
        if let Some((_, folder)) = self.replacement(path) {
            let name = folder.display();
            if Entry::at(path) == Entry::Absent || path == folder {
                return Some(Decision::allowed(
                    target,
                    format!("{name} is the workspace's temp folder"),
                ));
            }
            let option = if usage == Use::Read { "--read" } else { "--write" };
            let rule = format!("the command has a {name} of its own");
            return Some(self.refused(&target, &rule, option));
        }
        let is_own = usage != Use::Read
            && (self.is_in_own_var_tmp(path)
                || self.store_around(path).is_some_and(|store| self.is_own_entry(&store, path)));
        is_own.then(|| Decision::allowed(target, OWN_ENTRY))
    }

    /// The workspace's folder that a command finds in place of the one that holds `path`, and that one.
    fn replacement(&self, path: &Path) -> Option<(PathBuf, &'static Path)> {
        let policy = &self.resolved;
        let own = [policy.temp.clone(), policy.var_tmp()];
        let mut both = own.into_iter().zip(FIXED_TEMP_FOLDERS.map(Path::new));
        both.find(|(_, folder)| {
            path.starts_with(folder)
                && policy.paths.closest(path).is_none()
                && !policy.visible.iter().any(|visible| path.starts_with(visible))
                && policy.open_temp_folders().any(|open| open == *folder)
                && self.backend().replaces_tmp(policy)
        })
    }

    fn is_in_own_var_tmp(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| folder.starts_with(self.resolved.var_tmp()))
            && self.backend().replaces_tmp(&self.resolved)
    }

    /// The store of the temp folder that holds `path`, if commands share that with the host.
    fn store_around(&self, path: &Path) -> Option<TempStore> {
        let is_shared = FIXED_TEMP_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && self.backend().shares_tmp(&self.resolved);
        let stores = is_shared.then(|| self.resolved.temp_stores())?;
        stores.into_iter().find(|store| path.starts_with(&store.folder) && store.is_usable())
    }

    /// `path` may be the one in the store.
    fn is_own_entry(&self, store: &TempStore, path: &Path) -> bool {
        let seen = path.strip_prefix(store.entries()).map(|inside| store.folder.join(inside));
        store.open_name(seen.as_deref().unwrap_or(path), &self.resolved.paths).is_some_and(|name| {
            Entry::at(&store.folder.join(name)) == Entry::Absent || store.is_marked(name)
        })
    }
}
