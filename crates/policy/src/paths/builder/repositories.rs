//! The rules that `--git` makes of the repositories in the roots.

use std::path::PathBuf;

use super::RuleBuilder;
use crate::git::{GitUser, Repository, Search};
use crate::paths::links::Followed;
use crate::text::shown;
use crate::{Access, Entry, GitAccess, Origin, Policy, Reason, Result, Variables};

impl RuleBuilder<'_> {
    pub(super) fn find_repositories(
        &mut self,
        roots: &[PathBuf],
        variables: &Variables,
    ) -> Result<Vec<Repository>> {
        let user = GitUser::new(&self.policy.folders.home, variables);
        let mut repositories = Vec::new();
        let workspace = self.policy.workspace.clone();
        let unwritable = (!roots.contains(&workspace)).then_some((&workspace, false));
        for (folder, is_root) in roots.iter().map(|root| (root, true)).chain(unwritable) {
            let mut search = Search::new(&user, self.policy.git == GitAccess::Commit);
            if is_root {
                search.root(folder)?;
            }
            if *folder == workspace {
                search.enclosing(folder)?;
                for repository in search.repositories.iter().filter(|found| found.is_confirmed) {
                    self.policy
                        .shown
                        .extend(repository.folders.iter().map(|folder| folder.real.clone()));
                    self.policy.shown.push(repository.work_tree.clone());
                }
            }
            if search.is_incomplete && self.policy.git != GitAccess::Full {
                self.policy.crowded_roots.push(folder.clone());
            }
            repositories.append(&mut search.repositories);
        }
        Ok(repositories)
    }

    /// Makes git folders outside the roots writable, where committing in a root needs them.
    pub(super) fn open_git_folders(&mut self, repository: &Repository) {
        let Policy { paths, workspace, git, .. } = &self.policy;
        let worked_in = if workspace.starts_with(&repository.work_tree) {
            workspace
        } else {
            &repository.work_tree
        };
        if *git == GitAccess::Read || paths.access(worked_in) != Access::Write {
            return;
        }
        for folder in repository.folders.iter().rev().filter(|folder| folder.entry == Entry::Folder)
        {
            if self.policy.paths.closest(&folder.real).is_some() {
                continue;
            }
            if repository.is_confirmed {
                self.insert(
                    &folder.real,
                    Access::Write,
                    folder.entry,
                    Reason::GitWork,
                    &Origin::Default,
                );
            } else {
                self.policy.notices.push(format!(
                    "{} stays read-only, as it does not name {} as its work tree: add it with --write",
                    shown(&folder.real),
                    shown(&repository.work_tree)
                ));
            }
        }
    }

    pub(super) fn protect_repository(&mut self, repository: &Repository) -> Result<()> {
        let git = self.policy.git;
        if git == GitAccess::Full {
            return Ok(());
        }
        for part in [&repository.dot_git].into_iter().chain(&repository.folders) {
            if git == GitAccess::Read || part.entry != Entry::Folder {
                self.protect(part, Reason::GitFolder)?;
            } else {
                self.protect_links(part, Reason::GitControl, &Origin::Default);
            }
        }
        // Where the user made a whole git folder a root, its controls go with it.
        let is_in_git_folder = |control: &Followed| {
            control.links.is_empty()
                && repository.folders.iter().any(|folder| control.real.starts_with(&folder.real))
        };
        for control in &repository.controls {
            if git == GitAccess::Commit || !is_in_git_folder(control) {
                self.protect(control, Reason::GitControl)?;
            }
        }
        Ok(())
    }
}
