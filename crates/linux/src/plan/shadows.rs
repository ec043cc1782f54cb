//! The tools' folders that a command changes only in a shadow of its workspace's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hedgerow_backend::Description;
use hedgerow_policy::text::{os, os_list};
use hedgerow_policy::{Access, PathRules, Reason};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shadows {
    /// Those that get a mount: none lies inside another.
    #[serde(with = "os_list")]
    pub(crate) folders: Vec<PathBuf>,
    /// Holds what the workspace's commands have changed. No command can write to it directly.
    #[serde(with = "os")]
    pub(crate) store: PathBuf,
    /// One overlay of this serves all the folders in it, since each overlay slows a launch.
    #[serde(with = "os")]
    pub(crate) home: PathBuf,
    /// What is not to show through: Hedgerow's own folder, and the hidden paths. Unlike a mask,
    /// this also holds for one that the user creates or replaces while the command runs.
    #[serde(with = "os_list")]
    pub(crate) veiled: Vec<PathBuf>,
    /// As in the description.
    pub(crate) to_catch_up: Vec<(OsString, Option<SystemTime>)>,
}

impl Shadows {
    pub(super) fn new(description: &Description) -> Self {
        let Description { policy, shadowed, to_catch_up, .. } = description;
        let is_outermost = |folder: &&PathBuf| {
            !shadowed.iter().any(|other| other != *folder && folder.starts_with(other))
        };
        let folders: Vec<PathBuf> = shadowed.iter().filter(is_outermost).cloned().collect();
        let scratch = &policy.folders.scratch;
        let hidden = folders.iter().flat_map(|folder| policy.paths.below(folder)).filter(|rule| {
            rule.access == Access::Hidden
                && !rule.path.starts_with(scratch)
                && policy.paths.access_above(&rule.path) == Access::Read
        });
        Self {
            veiled: hidden.map(|rule| &rule.path).chain([scratch]).cloned().collect(),
            folders,
            to_catch_up: to_catch_up.iter().map(|(folder, time)| (folder.into(), *time)).collect(),
            store: policy.folders.scratch_of(&policy.workspace).join("shadows-v1"),
            home: policy.folders.home.clone(),
        }
    }

    /// Where commands' changes to the real `path` are kept.
    #[cfg(target_os = "linux")]
    pub(crate) fn changes_to(&self, path: &Path) -> PathBuf {
        self.store.join("changes").join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Whether the hidden `path` lies on a shadow itself, and not in something real inside one.
    pub(super) fn veil(&self, rules: &PathRules, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1).map_while(|folder| rules.closest(folder));
        above
            .find(|rule| rule.reason != Reason::Hedgerow)
            .is_some_and(|rule| rule.reason == Reason::Cache)
            && self.veiled.iter().any(|veiled| veiled == path)
    }

    /// Whether `path` is one of the folders, or lies in one.
    pub(crate) fn hold(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(folder))
    }
}
