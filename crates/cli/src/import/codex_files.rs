//! Codex's `[permissions.NAME.filesystem]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hedgerow::{Error, Result};
use serde::Deserialize;

use super::patterns::PathOrPattern;
use super::{Import, is_within};

const ROOT: &str = ":root";
const MINIMAL: &str = ":minimal";
const WORKSPACE_ROOTS: &str = ":workspace_roots";
/// The subpath that stands for the whole.
const WHOLE: &str = ".";

/// What `:minimal` leaves readable at the top of a Linux or macOS file system.
const SYSTEM_FOLDERS: &[&str] = &[
    "bin", "dev", "etc", "lib", "lib32", "lib64", "libx32", "nix", "proc", "sbin", "sys", "usr",
    "Library", "System", "private",
];

#[derive(Default, Deserialize)]
pub(super) struct Filesystem {
    /// A limit on Codex's own search. Hedgerow's is bounded otherwise, and finds no less.
    #[serde(rename = "glob_scan_max_depth")]
    _depth: Option<usize>,
    #[serde(flatten)]
    entries: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a path's value must be read, write, deny or a table of those")]
enum Entry {
    Whole(Access),
    Subpaths(BTreeMap<String, Access>),
}

/// In the order that settles a tie.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum Access {
    Read,
    Write,
    #[serde(alias = "none")]
    Deny,
}

/// The entries of a table and all its parents.
#[derive(Default)]
pub(super) struct FileRules {
    /// By path and subpath.
    entries: BTreeMap<(String, String), Access>,
}

impl FileRules {
    pub(super) fn read_only() -> Self {
        Self::default().with(ROOT, Access::Read)
    }

    pub(super) fn workspace() -> Self {
        Self::read_only().with(WORKSPACE_ROOTS, Access::Write)
    }

    fn with(mut self, path: &str, access: Access) -> Self {
        self.entries.insert((path.to_owned(), WHOLE.to_owned()), access);
        self
    }

    pub(super) fn overlay(&mut self, child: Filesystem) {
        for (path, entry) in child.entries {
            let path = if path == ":project_roots" { WORKSPACE_ROOTS.to_owned() } else { path };
            let subpaths = match entry {
                Entry::Whole(access) => BTreeMap::from([(WHOLE.to_owned(), access)]),
                Entry::Subpaths(subpaths) => subpaths,
            };
            for (subpath, access) in subpaths {
                self.entries.insert((path.clone(), subpath), access);
            }
        }
    }

    pub(super) fn apply(&self, workspace_roots: &[PathBuf], import: &mut Import) -> Result<()> {
        let rules = self.by_path(workspace_roots, import)?;
        let with = |wanted| rules.iter().filter(move |(_, access)| **access == wanted);
        let roots: Vec<PathBuf> = with(Access::Write).map(|(path, _)| path.clone()).collect();
        for (path, _) in with(Access::Read) {
            import.settings.read.push(path.clone());
            if roots.iter().any(|root| is_within(path, root)) {
                import.settings.protect.push(path.clone());
            }
        }
        import.settings.hide.extend(with(Access::Deny).map(|(path, _)| path.clone()));

        let above = import.workspace.ancestors().find_map(|folder| rules.get(folder));
        let is_workspace_withheld = above.is_some_and(|access| *access != Access::Write);
        import.write_only(roots);
        if is_workspace_withheld {
            import.settings.mode = Some(hedgerow::Mode::ReadOnly);
        }
        Ok(())
    }

    fn by_path(
        &self,
        workspace_roots: &[PathBuf],
        import: &mut Import,
    ) -> Result<BTreeMap<PathBuf, Access>> {
        let mut rules = BTreeMap::new();
        for ((path, subpath), &access) in &self.entries {
            for as_written in places(path, subpath, access, workspace_roots, import)? {
                let paths = match (&as_written, access) {
                    (PathOrPattern::Pattern { rest, .. }, Access::Write) => {
                        import.cannot_give(format_args!("writes to {rest:?}"), "list each path");
                        continue;
                    }
                    (_, Access::Read) => {
                        // What cannot be searched is read-only, but is not thereby revealed.
                        let permitted = import.permitted(&as_written)?;
                        let mut unsearched = import.restricted(&as_written)?;
                        unsearched.retain(|path| permitted.binary_search(path).is_err());
                        import.settings.protect.append(&mut unsearched);
                        permitted
                    }
                    _ => import.restricted(&as_written)?,
                };
                for path in paths {
                    let known = rules.entry(path).or_insert(access);
                    *known = access.max(*known);
                }
            }
        }
        // What no entry covers is unreadable.
        let top = top(import);
        match rules.remove(&top) {
            Some(Access::Read) => {}
            Some(Access::Write) => drop(rules.insert(top, Access::Write)),
            Some(Access::Deny) | None => {
                for path in self.beyond_the_system(import)? {
                    rules.entry(path).or_insert(Access::Deny);
                }
            }
        }
        Ok(rules)
    }

    fn beyond_the_system(&self, import: &Import) -> Result<Vec<PathBuf>> {
        let minimal = self.entries.get(&(MINIMAL.to_owned(), WHOLE.to_owned()));
        if cfg!(windows) || minimal.is_none_or(|access| *access == Access::Deny) {
            return Err(import.cannot_honour(
                "permissions under which only the listed paths can be read",
                "add `\":root\" = \"read\"` and deny what is secret; on Linux and macOS, \
                 `\":minimal\" = \"read\"` will do",
            ));
        }
        let failed = |error| Error::system("list /", error);
        let mut paths = Vec::new();
        for entry in Path::new("/").read_dir().map_err(failed)? {
            let entry = entry.map_err(failed)?;
            // A link shows only what its target's rule does.
            let is_link = entry.file_type().map_err(failed)?.is_symlink();
            if !is_link && !SYSTEM_FOLDERS.iter().any(|name| entry.file_name() == *name) {
                paths.push(entry.path());
            }
        }
        Ok(paths)
    }
}

/// The paths or patterns that one entry is about.
fn places(
    path: &str,
    subpath: &str,
    access: Access,
    workspace_roots: &[PathBuf],
    import: &mut Import,
) -> Result<Vec<PathOrPattern>> {
    let folders = match path {
        ROOT => vec![top(import)],
        WORKSPACE_ROOTS => workspace_roots.to_vec(),
        MINIMAL if access == Access::Write => {
            import.cannot_give("writes to :minimal", "list each path");
            Vec::new()
        }
        MINIMAL => Vec::new(),
        // The workspace's own temp folder stands in for these.
        ":tmpdir" | ":slash_tmp" if access != Access::Deny => Vec::new(),
        ":tmpdir" => vec![std::env::temp_dir()],
        ":slash_tmp" => Vec::from_iter(cfg!(unix).then(|| "/tmp".into())),
        _ if path.starts_with(':') && access == Access::Write => {
            import.cannot_give(format_args!("writes to {path}"), "name the path");
            Vec::new()
        }
        _ if path.starts_with(':') => {
            let remedy = "use :root, :minimal, :workspace_roots, :tmpdir, :slash_tmp or a path";
            return Err(import.invalid(format_args!("unknown special path {path:?}"), remedy));
        }
        _ if subpath == WHOLE => {
            let workspace = import.workspace.clone();
            return Ok(Vec::from_iter(match access {
                Access::Deny => import.restricted_place(&workspace, path)?,
                Access::Read | Access::Write => import.granted_place(&workspace, path),
            }));
        }
        _ => vec![import.path(path)?],
    };
    folders.iter().map(|folder| import.path_or_pattern(folder, subpath)).collect()
}

fn top(import: &Import) -> PathBuf {
    import.workspace.ancestors().last().unwrap_or(&import.workspace).to_owned()
}
