//! Finding repositories, and the parts of them that git outside the sandbox would obey.

pub(crate) mod config;
pub(crate) mod programs;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::folders::absolute_variable;
use crate::git::config::{Setting, path_from_bytes};
use crate::paths::links::{Followed, follow_from, real_path};
use crate::paths::rules::GIT_CONTROL;
use crate::settings::file::read_small;
use crate::text::shown;
use crate::{Entry, Error, Result, Variables};

/// How many entries of a root are searched for repositories.
const MOST_ENTRIES: usize = 256;
/// How many repositories, git folders and included files one root may lead to.
const MOST_VISITS: usize = 10_000;
const LARGEST_CONFIG: u64 = 16 << 20;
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
        Ok(Self { work_tree, dot_git, folders, is_confirmed, controls: Vec::new() })
    }
}

/// What git takes from its user, in every repository.
pub(crate) struct GitUser {
    home: PathBuf,
    configs: Vec<PathBuf>,
    /// Their `core.hooksPath`, which may be relative to each work tree. Read on first use.
    hook_folders: std::cell::OnceCell<Vec<PathBuf>>,
}

impl GitUser {
    pub(crate) fn new(home: &Path, variables: &Variables) -> Self {
        let named = |name| absolute_variable(variables, name);
        let folder = named("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        let configs = match named("GIT_CONFIG_GLOBAL") {
            Some(only) => vec![only],
            None => vec![home.join(".gitconfig"), folder.join("git/config")],
        };
        Self { home: home.to_owned(), configs, hook_folders: Default::default() }
    }

    fn hook_folders(&self) -> &[PathBuf] {
        self.hook_folders.get_or_init(|| {
            let settings =
                self.configs.iter().flat_map(|file| settings_in(file).unwrap_or_default());
            settings.filter(names_hooks).map(|setting| self.expanded(&setting.value)).collect()
        })
    }

    fn expanded(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |inside| self.home.join(inside))
    }
}

/// A search from one root.
pub(crate) struct Search<'a> {
    user: &'a GitUser,
    /// Whether git folders will be writable, so that the controls inside them matter.
    looks_inside: bool,
    visited: HashSet<PathBuf>,
    pub(crate) repositories: Vec<Repository>,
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
            is_incomplete: false,
        }
    }

    /// Finds the repositories of `root`, of its child folders, and their submodules.
    pub(crate) fn root(&mut self, root: &Path) -> Result<()> {
        let mut work_trees = vec![root.to_owned()];
        match root.read_dir() {
            Ok(mut entries) => {
                let first = entries.by_ref().take(MOST_ENTRIES).flatten();
                let folders =
                    first.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                work_trees.extend(folders.map(|entry| entry.path()));
                self.is_incomplete = entries.next().is_some();
            }
            Err(_) => self.is_incomplete = true,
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
            submodules
                .extend(listed.filter(|line| line.is("submodule", "path")).map(|line| line.value));
            let submodules = submodules.iter().map(|path| follow_from(top, path).real);
            pending.extend(submodules.filter(|path| path.starts_with(top)));
            self.repositories.push(repository);
        }
        Ok(())
    }

    /// Fills in the controls, and returns where the configuration says that submodules are.
    /// Unlike `.gitmodules`, no earlier command can have edited that.
    fn find_controls(&mut self, repository: &mut Repository) -> Result<Vec<PathBuf>> {
        let Repository { work_tree, folders, controls, .. } = repository;
        let mut pending: Vec<PathBuf> = folders.iter().map(|folder| folder.real.clone()).collect();
        let mut configs = Vec::new();
        let mut hook_folders = self.user.hook_folders().to_vec();
        while let Some(folder) = pending.pop() {
            controls.extend(GIT_CONTROL.map(|name| follow_from(&folder, name.as_ref())));
            configs.extend(["config", "config.worktree"].map(|name| folder.join(name)));
            hook_folders.push(folder.join("hooks"));
            if self.looks_inside {
                pending.extend(self.inner_git_folders(&folder)?);
            }
        }
        let (mut included, mut submodules) = (HashSet::new(), Vec::new());
        while let Some(config) = configs.pop() {
            for setting in settings_in(&config)? {
                if setting.is("include", "path") || setting.is("includeif", "path") {
                    let path =
                        config.parent().unwrap_or(&config).join(self.user.expanded(&setting.value));
                    let followed = follow_from(work_tree, &path);
                    if included.insert(followed.real.clone()) {
                        self.visit(&followed.real)?;
                        configs.push(path);
                    }
                    controls.push(followed);
                } else if names_hooks(&setting) {
                    hook_folders.push(self.user.expanded(&setting.value));
                } else if setting.is("submodule", "url") {
                    // Its name is its path, unless it has moved or was given another.
                    let own = folders[0].real.join("modules").join(&setting.subsection);
                    submodules.extend(work_tree_of(&own)?);
                    submodules.push(setting.subsection);
                }
            }
        }
        for folder in hook_folders.iter().map(|folder| follow_from(work_tree, folder)) {
            let hooks = entries(&folder.real).take(MOST_ENTRIES);
            let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
            controls.extend(links.map(|link| follow_from(&folder.real, &link.path())));
            controls.push(folder);
        }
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

/// Git reads any size, so a file past the limit could hide something to protect.
fn settings_in(file: &Path) -> Result<Vec<Setting>> {
    match read_small(file, LARGEST_CONFIG) {
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(Error::refused(
            format!("cannot read {}: {error}", shown(file)),
            "see what made it so large, and shorten it",
        )),
        content => Ok(config::parse(&content.unwrap_or_default())),
    }
}

fn names_hooks(setting: &Setting) -> bool {
    setting.is("core", "hookspath") && !setting.value.as_os_str().is_empty()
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
