//! Repositories in which Git LFS cannot write.

use std::path::PathBuf;

use super::Repository;
use super::config::Setting;
use crate::{Access, PathRules};

/// A repository that uses Git LFS, and whose git folder is read-only. To tell whether a file has
/// changed, the filter stores it, so it needs another place for that.
#[derive(Clone, Debug)]
pub struct LfsRepository {
    /// The work tree's own git folder.
    pub git_folder: PathBuf,
    /// The git folder that holds the objects, which in a linked worktree is another.
    pub common_folder: PathBuf,
    /// The arguments that the user's filter gives `git-lfs`.
    pub filter_arguments: &'static str,
}

impl LfsRepository {
    /// `users` are the settings that apply in every repository.
    pub(crate) fn of(
        repository: &Repository,
        users: &[Setting],
        rules: &PathRules,
    ) -> Option<Self> {
        let filter = users.iter().chain(&repository.noted).rfind(|line| is_filter(line))?;
        let given = filter.value.to_str()?.strip_prefix("git-lfs ")?;
        let usual = ["filter-process", "filter-process --skip"];
        let filter_arguments = usual.into_iter().find(|usual| *usual == given)?;
        let common_folder = repository.folders.last()?.real.clone();
        let storage = common_folder.join("lfs");
        let git_folder = repository.folders.first()?.real.clone();
        (rules.access(&storage) == Access::Read && storage.is_dir()).then_some(Self {
            git_folder,
            common_folder,
            filter_arguments,
        })
    }
}

fn is_filter(setting: &Setting) -> bool {
    setting.is("filter", "process") && setting.subsection.as_os_str() == "lfs"
}
