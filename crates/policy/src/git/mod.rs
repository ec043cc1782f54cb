//! Finding repositories, and the parts of them that git outside the sandbox would obey.

pub(crate) mod config;
pub(crate) mod lfs;
pub(crate) mod programs;
pub(crate) mod user;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::config::{Setting, path_from_bytes, settings_in};
use self::user::{GitUser, expanded};
use crate::paths::links::{Followed, follow_from, real_path};
use crate::paths::listing::Listing;
use crate::paths::rules::GIT_CONTROL;
use crate::settings::file::read_small;
use crate::text::shown;
use crate::{Entry, Error, Result};

/// How many folders at the top of a root are searched for repositories.
const MOST_FOLDERS: usize = 256;
/// How many repositories, git folders and included files one root may lead to.
const MOST_VISITS: usize = 10_000;
const LARGEST_POINTER: u64 = 1 << 20;

/// One work tree's repository.
pub(crate) struct Repository {
    pub(crate) work_tree: PathBuf,
    /// Its `.git`: a folder, a pointer file or a link.
    pub(crate) dot_git: Followed,
    /// Its git folder and, for a linked worktree, the main one.
    pub(crate) folders: Vec<Followed>,
    /// Whether those folders name this work tree too. A pointer alone is anyone's claim.
    pub(crate) is_confirmed: bool,
    /// Configuration, hooks and pointer files, wherever they are.
    pub(crate) controls: Vec<Followed>,
    /// Where the `.git` of each submodule that is not checked out would be.
    pub(crate) vacancies: Vec<Followed>,
    /// The `config` of each of its git folders.
    pub(crate) configs: Vec<PathBuf>,
    /// The settings that are [of note](Setting::is_of_note).
    pub(crate) noted: Vec<Setting>,
}

impl Repository {
    /// Follows `dot_git` to the git folders. The controls are still to be found.
    fn at(work_tree: PathBuf, dot_git: Followed) -> Result<Self> {
        let own = match dot_git.entry {
            Entry::File => pointer(&dot_git.real, "gitdir:", &work_tree),
            _ => Some(dot_git.clone()),
        };
        let common =
            own.as_ref().and_then(|own| pointer(&own.real.join("commondir"), "", &own.real));
        let is_confirmed = match (&own, &common) {
            (Some(own), Some(common)) => {
                let back = pointer(&own.real.join("gitdir"), "", &own.real);
                own.real.parent() == Some(&common.real.join("worktrees"))
                    && back.is_some_and(|back| back.real == work_tree.join(".git"))
            }
            (Some(_), None) if dot_git.entry == Entry::Folder && dot_git.links.is_empty() => true,
            (Some(own), None) => work_tree_of(&own.real)?.as_ref() == Some(&work_tree),
            (None, _) => false,
        };
        let folders = own.into_iter().chain(common).collect();
        let (controls, vacancies, configs, noted) = Default::default();
        Ok(Self { work_tree, dot_git, folders, is_confirmed, controls, vacancies, configs, noted })
    }
}

/// A search from one root.
pub(crate) struct Search<'a> {
    user: &'a GitUser,
    /// Whether git folders will be writable, so that the controls inside them matter.
    looks_inside: bool,
    visited: HashSet<PathBuf>,
    pub(crate) repositories: Vec<Repository>,
    /// The controls of a root that is itself laid out as a git folder.
    pub(crate) top_controls: Vec<Followed>,
    /// Whether part of the root went unsearched.
    pub(crate) is_incomplete: bool,
}

impl<'a> Search<'a> {
    pub(crate) fn new(user: &'a GitUser, looks_inside: bool) -> Self {
        Self {
            user,
            looks_inside,
            visited: HashSet::new(),
            repositories: Vec::new(),
            top_controls: Vec::new(),
            is_incomplete: false,
        }
    }

    /// Finds the repositories of `root`, of its child folders, and their submodules.
    pub(crate) fn root(&mut self, root: &Listing) -> Result<()> {
        let top = root.path();
        let mut work_trees = vec![top.to_owned()];
        work_trees
            .extend(root.folders().take(MOST_FOLDERS).filter(|child| !child.ends_with(".git")));
        self.is_incomplete = !root.is_complete() || root.folders().nth(MOST_FOLDERS).is_some();
        // Whoever names a `.git` as a root means all of it.
        if ["HEAD", "objects", "refs"].iter().all(|name| !root.present(name).is_empty())
            && !top.iter().any(|name| name == ".git")
        {
            let mut repository = Repository::at(top.to_owned(), root.follow("".as_ref()))?;
            self.find_controls(&mut repository)?;
            self.top_controls = repository.controls;
        }
        self.work_trees(work_trees)
    }

    /// Finds the repository that `folder` lies inside, as git would.
    pub(crate) fn enclosing(&mut self, folder: &Path) -> Result<()> {
        let top = folder.ancestors().find(|top| Entry::at(&top.join(".git")) != Entry::Absent);
        self.work_trees(top.map(Path::to_owned).into_iter().collect())
    }

    fn work_trees(&mut self, mut pending: Vec<PathBuf>) -> Result<()> {
        while let Some(work_tree) = pending.pop() {
            let dot_git = follow_from(&work_tree, ".git".as_ref());
            // An earlier command could lock a folder to hide the repository in it.
            let may_exist = dot_git.entry != Entry::Absent
                || !dot_git.links.is_empty()
                || dot_git.is_unsearchable;
            if !may_exist || !self.visit(&work_tree)? {
                continue;
            }
            let mut repository = Repository::at(work_tree, dot_git)?;
            let mut submodules = self.find_controls(&mut repository)?;
            let top = &repository.work_tree;
            let listed = settings_in(&top.join(".gitmodules"))?.into_iter();
            for path in listed.filter(|line| line.is("submodule", "path")).map(|line| line.value) {
                let dot_git = follow_from(top, &path.join(".git"));
                let is_vacant = dot_git.entry == Entry::Absent
                    && dot_git.links.is_empty()
                    && !dot_git.is_unsearchable;
                if is_vacant && dot_git.real.starts_with(top) {
                    repository.vacancies.push(dot_git);
                } else {
                    submodules.push(path);
                }
            }
            let submodules = submodules.iter().map(|path| follow_from(top, path).real);
            pending.extend(submodules.filter(|path| path.starts_with(top)));
            self.repositories.push(repository);
        }
        Ok(())
    }

    /// Fills in the controls, and returns where the configuration says that submodules are.
    /// Unlike `.gitmodules`, no earlier command can have edited that.
    fn find_controls(&mut self, repository: &mut Repository) -> Result<Vec<PathBuf>> {
        let Repository { work_tree, folders, controls, configs: own_configs, noted, .. } =
            repository;
        let mut pending: Vec<PathBuf> = folders.iter().map(|folder| folder.real.clone()).collect();
        let mut configs = Vec::new();
        let mut named = self.user.relative.clone();
        while let Some(folder) = pending.pop() {
            controls.extend(GIT_CONTROL.map(|name| follow_from(&folder, name.as_ref())));
            configs.extend(["config", "config.worktree"].map(|name| folder.join(name)));
            own_configs.push(folder.join("config"));
            named.hook_folders.push(folder.join("hooks"));
            if self.looks_inside {
                pending.extend(self.inner_git_folders(&folder)?);
            }
        }
        let (mut included, mut submodules) = (HashSet::new(), Vec::new());
        while let Some(config) = configs.pop() {
            for setting in settings_in(&config)? {
                if setting.is_include() {
                    let path = config
                        .parent()
                        .unwrap_or(&config)
                        .join(expanded(&setting.value, &self.user.home));
                    let followed = follow_from(work_tree, &path);
                    if included.insert(followed.real.clone()) {
                        self.visit(&followed.real)?;
                        configs.push(path);
                    }
                    controls.push(followed);
                } else if setting.is("submodule", "url") {
                    // Its name is its path, unless it has moved or was given another.
                    let own = folders[0].real.join("modules").join(&setting.subsection);
                    submodules.extend(work_tree_of(&own)?);
                    submodules.push(setting.subsection);
                } else {
                    named.add(&setting, &self.user.home);
                    noted.extend(setting.is_of_note().then_some(setting));
                }
            }
        }
        controls.extend(named.follow(work_tree));
        Ok(submodules)
    }

    /// The git folders of `folder`'s worktrees and submodules, whose names may hold slashes.
    fn inner_git_folders(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        let mut pending = vec![folder.join("worktrees"), folder.join("modules")];
        while let Some(parent) = pending.pop() {
            for entry in
                entries(&parent).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            {
                let child = follow_from(folder, &entry.path()).real;
                if !self.visit(&child)? {
                    continue;
                }
                // Judged by the files that stay protected, since a command may delete the others.
                let is_git_folder = ["config", "gitdir"]
                    .iter()
                    .any(|name| !matches!(child.join(name).try_exists(), Ok(false)));
                if is_git_folder { found.push(child) } else { pending.push(child) }
            }
        }
        Ok(found)
    }

    /// Whether `path` is new to this search.
    fn visit(&mut self, path: &Path) -> Result<bool> {
        if self.visited.len() >= MOST_VISITS {
            return Err(Error::refused(
                format!(
                    "more than {MOST_VISITS} repositories and included files lead to {}",
                    shown(path)
                ),
                "check .gitmodules and git's configuration, or use a smaller folder",
            ));
        }
        Ok(self.visited.insert(path.to_owned()))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// The work tree that the configuration in a git `folder` names.
fn work_tree_of(folder: &Path) -> Result<Option<PathBuf>> {
    let named =
        settings_in(&folder.join("config"))?.into_iter().rfind(|line| line.is("core", "worktree"));
    Ok(named.map(|line| real_path(&folder.join(line.value))))
}

/// Where the one-line `file` points, after `prefix`, starting from the real folder `base`.
fn pointer(file: &Path, prefix: &str, base: &Path) -> Option<Followed> {
    let content = read_small(file, LARGEST_POINTER).ok()?;
    let target = content.strip_prefix(prefix.as_bytes())?.trim_ascii();
    (!target.is_empty()).then(|| follow_from(base, &path_from_bytes(target.to_vec())))
}
