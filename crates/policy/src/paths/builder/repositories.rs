//! The rules that `--git` makes of the repositories in the roots.

use std::path::Path;

use super::RuleBuilder;
use super::limits::Protection;
use crate::git::programs::HOOKS;
use crate::git::user::GitUser;
use crate::git::{Repository, Search};
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;
use crate::paths::rules::GIT_CONTROL;
use crate::text::shown;
use crate::{Access, BackendName, Entry, GitAccess, Origin, Policy, Reason, Result};

impl RuleBuilder<'_> {
    /// Also returns the controls of the roots that are laid out as git folders.
    pub(super) fn find_repositories(
        &mut self,
        roots: &[Listing],
        user: &GitUser,
    ) -> Result<(Vec<Repository>, Vec<Followed>)> {
        let (mut repositories, mut top_controls) = (Vec::new(), Vec::new());
        let workspace = self.policy.workspace.clone();
        let is_a_root = roots.iter().any(|root| root.path() == workspace);
        for root in roots.iter().map(Some).chain((!is_a_root).then_some(None)) {
            let folder = root.map_or(&*workspace, Listing::path);
            let mut search = Search::new(user, self.keeps_controls());
            root.map_or(Ok(()), |root| search.root(root))?;
            if folder == workspace {
                search.enclosing(folder)?;
                for repository in search.repositories.iter().filter(|found| found.is_confirmed) {
                    self.policy
                        .visible
                        .extend(repository.folders.iter().map(|folder| folder.real.clone()));
                    self.policy.visible.push(repository.work_tree.clone());
                }
            }
            if self.policy.git != GitAccess::Full {
                self.policy.crowded_roots.extend(search.is_incomplete.then(|| folder.to_owned()));
                top_controls.append(&mut search.top_controls);
            }
            repositories.append(&mut search.repositories);
        }
        Ok((repositories, top_controls))
    }

    /// Whether the controls in a writable git folder stay protected. A layer that lowers `commit`
    /// to `read` must not thereby open those of a git folder that is a root.
    fn keeps_controls(&self) -> bool {
        let mut asked = self.layers.list.iter().map(|layer| layer.settings.git);
        self.policy.git != GitAccess::Full && asked.any(|git| git == Some(GitAccess::Commit))
    }

    /// Makes git folders outside the roots writable, where committing in a root needs them.
    pub(super) fn open_git_folders(&mut self, repository: &Repository, idle: &[Protection]) {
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
            let is_protected = idle.iter().any(|(path, _)| folder.real.starts_with(&path.real));
            if is_protected || self.policy.paths.closest(&folder.real).is_some() {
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

    pub(super) fn protect_dot_git(&mut self, root: &Listing, user: &GitUser) -> Result<()> {
        let path = root.follow(".git".as_ref());
        match self.policy.git {
            GitAccess::Commit if path.entry != Entry::Absent => Ok(()),
            GitAccess::Commit if path.links.is_empty() && self.awaits_repository(root.path()) => {
                self.protect_first_repository(&path.real, user)
            }
            GitAccess::Read | GitAccess::Commit => self.protect(&path, Reason::GitFolder),
            GitAccess::Full => Ok(()),
        }
    }

    /// Inside a repository, a new one would only hide the user's from git.
    fn awaits_repository(&self, root: &Path) -> bool {
        root == self.policy.workspace
            && root.ancestors().skip(1).all(|top| Entry::at(&top.join(".git")) == Entry::Absent)
    }

    /// Leaves room for `git init`. What is not protected here falls to the check after the run:
    /// whatever git copies from the user's template, and all of it where nothing can be vetted.
    fn protect_first_repository(&mut self, folder: &Path, user: &GitUser) -> Result<()> {
        use BackendName::{Auto, Landlock, Namespaces};
        if !cfg!(target_os = "linux")
            || !matches!(self.policy.backend, Auto | Namespaces | Landlock)
        {
            return Ok(());
        }
        let hooks = HOOKS.iter().map(|name| format!("hooks/{name}"));
        let others = GIT_CONTROL.into_iter().filter(|name| *name != "hooks").map(String::from);
        for name in hooks.chain(others) {
            if !user.template.as_ref().is_some_and(|template| template.join(&name).exists()) {
                self.protect(
                    &follow_from(&self.policy.workspace, &folder.join(name)),
                    Reason::GitControl,
                )?;
            }
        }
        self.vet(&folder.join("config"));
        Ok(())
    }

    /// Lets `config` be replaced after vetting, if only the default protects it.
    fn vet(&mut self, config: &Path) {
        let Policy { paths, git, vetted_configs, .. } = &mut *self.policy;
        let is_by_default = paths.closest(config).is_some_and(|rule| {
            rule.path == config && rule.reason == Reason::GitControl && rule.entry != Entry::Link
        });
        if *git == GitAccess::Commit && is_by_default && paths.access_above(config) == Access::Write
        {
            vetted_configs.push(config.to_owned());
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
        // Under `commit` a submodule may be checked out, and the check after the run sees to it.
        let vacancies = repository.vacancies.iter().filter(|_| git == GitAccess::Read);
        for control in repository.controls.iter().chain(vacancies) {
            if self.keeps_controls() || !is_in_git_folder(control) {
                self.protect(control, Reason::GitControl)?;
            }
        }
        repository.configs.iter().for_each(|config| self.vet(config));
        Ok(())
    }
}
