//! Path rules, and the decisions that follow from them.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::obeyed::table::folded;
use crate::paths::resolved::names;
use crate::text;

/// What a rule allows on its path and everything below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Reading and writing.
    Write,
    /// Reading only, as where no rule applies.
    Read,
    /// Nothing.
    Hidden,
}

/// What was at a rule's path when the policy was resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Nothing.
    Absent,
    /// A folder.
    Folder,
    /// A link on the way to a guarded path. Its target has a rule of its own.
    Link,
    /// Anything else.
    File,
}

impl Entry {
    /// What is at `path` now, without following a last link.
    pub fn at(path: &Path) -> Self {
        path.symlink_metadata().map_or(Self::Absent, |found| Self::of(found.file_type()))
    }

    pub(crate) fn of(kind: std::fs::FileType) -> Self {
        match kind {
            kind if kind.is_symlink() => Self::Link,
            kind if kind.is_dir() => Self::Folder,
            _ => Self::File,
        }
    }
}

/// Why a rule exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The workspace.
    Workspace,
    /// `--write` or `writable_roots`.
    Root,
    /// The workspace's temp folder.
    Temp,
    /// The workspace's cache folder.
    Cache,
    /// The top of the file system, under `danger-full-access`.
    FullAccess,
    /// A git folder that `--git commit` or `--git full` opens.
    GitWork,
    /// A git folder under `--git read`.
    GitFolder,
    /// Git's configuration, hooks or pointer files.
    GitControl,
    /// What agents, editors and hook managers obey in a project.
    ProtectedName,
    /// What git, shells and agents obey in every project.
    UserSettings,
    /// Hedgerow's configuration, state or executables.
    Hedgerow,
    /// A default place of credentials.
    Credentials,
    /// `--protect` or `protect`.
    Protect,
    /// `--hide` or `hide`.
    Hide,
    /// `--read` or `read`, inside a hidden path.
    Reveal,
    /// A path of the host's, kept visible inside a folder that the back end replaces.
    Shown,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Workspace => "the workspace",
            Self::Root => "a writable root",
            Self::Temp => "the workspace's temp folder",
            Self::Cache => "the workspace's cache folder",
            Self::FullAccess => "full access",
            Self::GitWork => "opened for git's work",
            Self::GitFolder => "protected: a git folder",
            Self::GitControl => "protected: git's configuration, hooks and pointers",
            Self::ProtectedName => "protected: settings that other programs obey",
            Self::UserSettings => "protected: what your shell, git or agent runs everywhere",
            Self::Hedgerow => "protected: Hedgerow's own files",
            Self::Credentials => "hidden: credentials",
            Self::Protect => "protected by your rule",
            Self::Hide => "hidden by your rule",
            Self::Reveal => "made readable only",
            Self::Shown => "outside the writable roots",
        })
    }
}

/// Who asked for a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The default policy.
    Default,
    /// The user, in the place that this names: a file, a profile or the flags.
    User(String),
    /// The administrator's policy.
    Administrator,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Default => "default",
            Self::User(place) => place,
            Self::Administrator => "the administrator",
        })
    }
}

/// The access to one path and everything below it, up to the next rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// Absolute, with no link before its last component.
    #[serde(with = "text::os")]
    pub path: PathBuf,
    /// What it allows.
    pub access: Access,
    /// What was there at launch.
    pub entry: Entry,
    /// Why it exists.
    pub reason: Reason,
    /// Who asked for it.
    pub origin: Origin,
}

impl Rule {
    /// Why it exists, in words.
    pub fn why(&self) -> String {
        match (&self.origin, self.access) {
            (Origin::Administrator, Access::Hidden) => {
                "hidden by the administrator's policy".into()
            }
            (Origin::Administrator, _) => "read-only by the administrator's policy".into(),
            _ => self.reason.to_string(),
        }
    }
}

/// A way of using a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Reading a file or listing a folder.
    Read,
    /// Changing the content or metadata of what exists, or hard-linking to it.
    Modify,
    /// Making a folder there, or removing an empty one.
    MakeOrRemoveFolder,
    /// Creating, removing or renaming anything else there, or renaming onto it.
    Replace,
}

/// At most one rule per path; the closest wins, and with none a path is read-only.
///
/// Copies share their nodes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<Rule>")]
pub struct PathRules {
    top: Node,
}

#[derive(Clone, Debug, Default)]
struct Node {
    rule: Option<Rule>,
    /// Whether some rule further down forbids writing.
    guards_below: bool,
    /// Sorted by [`key`].
    children: Vec<(OsString, Arc<Node>)>,
}

impl Node {
    /// Where the child for `name` is, or else where it would go and under which key.
    fn find<'a>(&self, name: &'a OsStr) -> Result<usize, (usize, Cow<'a, OsStr>)> {
        let search = |key: &OsStr| self.children.binary_search_by(|(other, _)| (**other).cmp(key));
        // Most names are their own keys.
        search(name).or_else(|place| match key(name) {
            key if std::ptr::eq(&*key, name) => Err((place, key)),
            key => search(&key).map_err(|place| (place, key)),
        })
    }
}

/// A path component as rules compare it.
fn key(name: &OsStr) -> Cow<'_, OsStr> {
    if cfg!(any(windows, target_os = "macos")) {
        return name
            .to_str()
            .map_or(name.into(), |name| OsString::from(name.to_lowercase()).into());
    }
    // Linux mounts case-blind file systems too, where `.GIT` is `.git`.
    if !name.as_encoded_bytes().iter().any(u8::is_ascii_uppercase) {
        return name.into();
    }
    folded(name).map_or(name, OsStr::new).into()
}

impl PathRules {
    /// Adds `rule`, in place of any other for the same path.
    pub fn insert(&mut self, rule: Rule) {
        let mut node = &mut self.top;
        for name in names(&rule.path) {
            node.guards_below |= rule.access != Access::Write;
            let place = node.find(name).unwrap_or_else(|(place, key)| {
                node.children.insert(place, (key.into_owned(), Arc::default()));
                place
            });
            node = Arc::make_mut(&mut node.children[place].1);
        }
        node.rule = Some(rule);
    }

    /// Every rule, each before those below it.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.below(Path::new(""))
    }

    /// The rules for paths strictly below `path`, each before those below it.
    pub fn below<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a Rule> + use<'a> {
        self.below_with_roots(path).map(|(rule, _)| rule)
    }

    /// Like [`Self::below`], each with whether it or a rule between allows writing.
    pub fn below_with_roots<'a>(
        &'a self,
        path: &Path,
    ) -> impl Iterator<Item = (&'a Rule, bool)> + use<'a> {
        let mut level =
            (self.descend(path).node.map_or(&[][..], |node| &node.children).iter(), false);
        let mut levels_above = Vec::new();
        std::iter::from_fn(move || {
            loop {
                let Some((_, node)) = level.0.next() else {
                    level = levels_above.pop()?;
                    continue;
                };
                let is_in_root =
                    level.1 || node.rule.as_ref().is_some_and(|rule| rule.access == Access::Write);
                if !node.children.is_empty() {
                    let below = (node.children.iter(), is_in_root);
                    levels_above.push(std::mem::replace(&mut level, below));
                }
                if let Some(rule) = &node.rule {
                    return Some((rule, is_in_root));
                }
            }
        })
    }

    /// The rule that decides about `path`, which must be absolute and resolved.
    pub fn closest(&self, path: &Path) -> Option<&Rule> {
        self.descend(path).closest
    }

    /// Where the absolute `path` leads. One that has a rule of its own needs no look-up.
    pub fn real_path(&self, path: PathBuf) -> PathBuf {
        let is_its_own = |rule: &Rule| rule.path == path && rule.entry != Entry::Link;
        if self.closest(&path).is_some_and(is_its_own) { path } else { crate::real_path(&path) }
    }

    /// The access to `path`.
    pub fn access(&self, path: &Path) -> Access {
        access_by(self.closest(path))
    }

    /// The access that `path` would have without a rule of its own.
    pub fn access_above(&self, path: &Path) -> Access {
        path.parent().map_or(Access::Read, |parent| self.access(parent))
    }

    /// Whether a protected or hidden path lies below `path`, so that it must not be moved.
    pub fn guards_below(&self, path: &Path) -> bool {
        self.descend(path).node.is_some_and(|node| node.guards_below)
    }

    /// Whether the policy allows this use of `path`.
    pub fn allows(&self, usage: Use, path: &Path) -> bool {
        let Descent { closest, closest_above, node } = self.descend(path);
        let access = access_by(closest);
        let changes_parent = access == Access::Write && access_by(closest_above) == Access::Write;
        match usage {
            Use::Read => access != Access::Hidden,
            Use::Modify => access == Access::Write,
            Use::MakeOrRemoveFolder => changes_parent,
            Use::Replace => changes_parent && !node.is_some_and(|node| node.guards_below),
        }
    }

    fn descend(&self, path: &Path) -> Descent<'_> {
        let (mut node, mut closest, mut closest_above) = (&self.top, None, None);
        for name in names(path) {
            closest_above = closest;
            let Ok(place) = node.find(name) else {
                return Descent { closest, closest_above, node: None };
            };
            node = &node.children[place].1;
            closest = node.rule.as_ref().or(closest);
        }
        Descent { closest, closest_above, node: Some(node) }
    }
}

/// The rules that decide about a path and about its folder, and its node if it has one.
struct Descent<'a> {
    closest: Option<&'a Rule>,
    closest_above: Option<&'a Rule>,
    node: Option<&'a Node>,
}

fn access_by(rule: Option<&Rule>) -> Access {
    rule.map_or(Access::Read, |rule| rule.access)
}

/// What stays protected in a git folder under `--git commit`.
pub(crate) const GIT_CONTROL: [&str; 6] =
    ["config", "config.worktree", "hooks", "commondir", "gitdir", "objects/info/alternates"];

impl From<Vec<Rule>> for PathRules {
    fn from(list: Vec<Rule>) -> Self {
        let mut rules = Self::default();
        list.into_iter().for_each(|rule| rules.insert(rule));
        rules
    }
}

impl Serialize for PathRules {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.iter().collect::<Vec<_>>().serialize(serializer)
    }
}
