//! From a policy's path rules to the lists that Windows takes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf, Prefix};

use hedgerow_policy::text::shown;
use hedgerow_policy::{
    Access, Entry, Error, GitAccess, Origin, PathRules, Policy, Reason, Result, Rule, real_path,
};

use super::USE_ELEVATED;
use super::specification::Paths;
use crate::file_system::folded;

/// Windows states no limit. This is far more than a policy of folders needs.
const MOST_PATHS: usize = 10_000;

/// A local drive. A grant on its root is documented to go no deeper, so each entry needs its own.
pub(super) struct Drive {
    pub(super) root: PathBuf,
    pub(super) entries: Vec<PathBuf>,
}

impl Drive {
    /// `None` if there is no medium, or `root` is another name for a folder, as after `subst`.
    pub(super) fn at(root: &Path) -> Option<Self> {
        // A grant on a link would apply to its target, and one that cannot be opened, such as the
        // page file, would fail the request.
        let is_itself =
            |path: &Path| dunce::canonicalize(path).is_ok_and(|real| folded(&real) == folded(path));
        let entries = is_itself(root).then(|| root.read_dir().ok())??.flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|it| !it.is_symlink()));
        let entries = entries.map(|entry| entry.path());
        let entries = entries.filter(|path| path.to_str().is_some() && is_itself(path)).collect();
        Some(Self { root: root.to_owned(), entries })
    }
}

#[derive(Default)]
pub(super) struct Files<'a> {
    pub(super) paths: Paths,
    /// Windows guards a path by its name, and lets the folders above it be renamed. So those are
    /// held open during the run, as are guarded links, which cannot be listed.
    pub(super) held: BTreeSet<PathBuf>,
    /// Guarded paths that are absent, where a command could create them.
    pub(super) vacancies: Vec<&'a Rule>,
}

impl<'a> Files<'a> {
    pub(super) fn of(policy: &'a Policy, drives: &[Drive]) -> Result<Self> {
        refuse_remote(&policy.workspace)?;
        let (rules, mut files) = (&policy.paths, Self::default());
        let on_drives = drives.iter().flat_map(|drive| drive.entries.iter().chain([&drive.root]));
        let mut listed: BTreeMap<PathBuf, (&Path, Access)> =
            on_drives.map(|path| (folded(path), (&**path, rules.access(path)))).collect();
        for rule in rules.iter() {
            let access = match rule.access {
                Access::Write => root(rule, rules)?,
                _ => files.guard(rule, policy)?,
            };
            listed.extend(access.map(|access| (folded(&rule.path), (&*rule.path, access))));
        }
        if listed.len() > MOST_PATHS {
            return Err(Error::refused(
                format!("the policy lists {} paths, and the limit is {MOST_PATHS}", listed.len()),
                "name a few folders in place of many files",
            ));
        }
        for (path, access) in listed.into_values() {
            let is_a_drive = drives.iter().any(|drive| drive.root == path);
            let list = match access {
                Access::Write => &mut files.paths.read_write,
                // Node's loader and `del` look at the root of the drive.
                Access::Read if is_a_drive => &mut files.paths.enumerate,
                Access::Read => &mut files.paths.read_only,
                Access::Hidden => &mut files.paths.deny,
            };
            list.push(text(path)?);
        }
        Ok(files)
    }

    /// The list that a protected, hidden or revealed path goes in, if any.
    fn guard(&mut self, rule: &'a Rule, policy: &Policy) -> Result<Option<Access>> {
        let (rules, path) = (&policy.paths, &*rule.path);
        // Nothing on a share is granted, so there is nothing to take away.
        if is_remote(path) {
            if rule.reason == Reason::Reveal {
                refuse_remote(path)?;
            }
            return Ok(None);
        }
        let is_exposed = rules.access_above(path) == Access::Write;
        if is_exposed && policy.git == GitAccess::Commit && rule.reason == Reason::GitControl {
            return Err(Error::refused(
                "the container back end cannot give --git commit: a command could rename .git, and so change its hooks",
                format!("{USE_ELEVATED}; or commit outside the sandbox"),
            ));
        }
        let entry = Entry::at(path);
        let access = match entry {
            Entry::Folder | Entry::File => refuse_redirected(path).map(|()| Some(rule.access))?,
            Entry::Link => None,
            Entry::Absent => {
                self.vacancies.extend(is_exposed.then_some(rule));
                vacancy(rule, is_exposed)?
            }
        };
        if access.is_some() || entry == Entry::Link {
            let is_movable =
                |above: &&Path| above.parent().is_some() && rules.access(above) == Access::Write;
            let above = path.ancestors().skip(1).filter(is_movable);
            let link = (entry == Entry::Link && is_exposed).then_some(path);
            self.held.extend(above.chain(link).map(Path::to_owned));
        }
        Ok(access)
    }
}

/// The list that a writable root goes in, if any.
fn root(rule: &Rule, rules: &PathRules) -> Result<Option<Access>> {
    refuse_remote(&rule.path)?;
    refuse_redirected(&rule.path)?;
    // Such a rule only lifts the protection of a name. Any other root is made before the run.
    let is_covered = rules.access_above(&rule.path) == Access::Write;
    Ok((!is_covered || Entry::at(&rule.path) != Entry::Absent).then_some(Access::Write))
}

/// Listing an absent path as read-only does not stop its creation. Denying it mostly does, but
/// turns "not found" into an error, so default rules are left to the check after the run.
fn vacancy(rule: &Rule, is_exposed: bool) -> Result<Option<Access>> {
    let must_stay_absent = rule.access == Access::Read && is_exposed;
    if rule.origin == Origin::Default || !(must_stay_absent || rule.access == Access::Hidden) {
        return Ok(None);
    }
    // A listed path with no folder fails the whole request.
    match rule.path.parent().filter(|folder| Entry::at(folder) != Entry::Folder) {
        None => Ok(Some(Access::Hidden)),
        Some(folder) if must_stay_absent => Err(Error::refused(
            format!(
                "the container back end cannot protect {}, as its folder does not exist",
                shown(&rule.path)
            ),
            format!("create {} first", shown(folder)),
        )),
        Some(_) => Ok(None),
    }
}

/// A policy may be older than the last command, and Windows applies a rule where its path leads.
fn refuse_redirected(path: &Path) -> Result<()> {
    if folded(&real_path(path)) == folded(path) {
        return Ok(());
    }
    Err(Error::refused(
        format!("a link has appeared on the way to {}", shown(path)),
        "remove the link, or name the place that it leads to",
    ))
}

/// A mapped drive's real path is of this kind too.
fn is_remote(path: &Path) -> bool {
    matches!(path.components().next(), Some(Component::Prefix(prefix))
        if matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..)))
}

fn refuse_remote(path: &Path) -> Result<()> {
    if !is_remote(path) {
        return Ok(());
    }
    Err(Error::refused(
        format!("the container back end cannot open {}, which is on a share", shown(path)),
        "use a folder on a local drive; for a project in WSL, run Hedgerow there",
    ))
}

fn text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Error::refused(
            format!("the container back end takes only Unicode paths, unlike {}", shown(path)),
            "rename it, or name a folder above it",
        )
    })
}
