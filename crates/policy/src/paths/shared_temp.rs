//! The host's `/tmp` and `/var/tmp`, where a command on Linux may add entries of its own.
//!
//! Without mounts, such an entry is at its path only while a run of its workspace lasts. Between
//! runs it lies in that workspace's *store*, a private folder beside it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::{digest, os_list};
use crate::{Entry, PathRules, Policy, marks_checkout};

/// The temp folders that programs name by a fixed path.
pub const FIXED_TEMP_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];

const STORE_PREFIX: &str = ".hedgerow-v1-";
/// Programs outside the sandbox look for names that start so, and trust what they find.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    ".hedgerow-", "node_modules", "node-compile-cache", "v8-compile-cache", ".cargo", "tmux-", "ssh-",
    "krb5cc", "hsperfdata_", ".java_pid", ".X1", ".X0", ".ICE-", ".s.PGSQL", "mysql.sock", "vscode-",
    "claude",
];

/// One workspace's store in one of the host's temp folders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TempStore {
    /// The temp folder.
    pub folder: PathBuf,
    /// The store itself.
    pub path: PathBuf,
    #[serde(with = "os_list")]
    protected: Vec<PathBuf>,
}

impl Policy {
    /// The fixed temp folders about which no rule decides.
    pub fn open_temp_folders(&self) -> impl Iterator<Item = &'static Path> {
        let [tmp, var_tmp] = FIXED_TEMP_FOLDERS.map(Path::new);
        // With the home folder in it, it is no temp folder to its user.
        let var_tmp = (!self.folders.home.starts_with(var_tmp)).then_some(var_tmp);
        // Some systems make one a link to the other.
        let is_open = |folder: &&Path| {
            self.paths.closest(folder).is_none() && Entry::at(folder) == Entry::Folder
        };
        [tmp].into_iter().chain(var_tmp).filter(is_open)
    }

    /// The workspace's store in each of those folders. It need not exist.
    pub fn temp_stores(&self) -> Vec<TempStore> {
        let scratch = self.temp.parent().unwrap_or(&self.temp);
        let store = |folder| TempStore {
            protected: self.protected_in_tmp.clone(),
            ..TempStore::of(scratch, folder)
        };
        self.open_temp_folders().map(store).collect()
    }
}

impl TempStore {
    fn of(scratch: &Path, folder: &Path) -> Self {
        let key = digest(scratch.as_os_str().as_encoded_bytes());
        let path = folder.join(format!("{STORE_PREFIX}{}", &key[..16]));
        Self { folder: folder.to_owned(), path, protected: Vec::new() }
    }

    /// The stores that exist for the workspace whose own folders lie in the real path `scratch`.
    pub fn left_by(scratch: &Path) -> impl Iterator<Item = Self> {
        let stores = FIXED_TEMP_FOLDERS.into_iter().map(|it| Self::of(scratch, it.as_ref()));
        stores.filter(|store| Entry::at(&store.path) == Entry::Folder && store.is_usable())
    }

    /// Holds the entries between runs.
    pub fn entries(&self) -> PathBuf {
        self.path.join("entries")
    }

    /// Holds a *mark* for each entry that is at its path: a link of the same name, whose text
    /// tells that entry from any other that has the name later.
    pub fn marks(&self) -> PathBuf {
        self.path.join("marks")
    }

    /// Whether what the temp folder holds under `name` is the workspace's.
    pub fn is_marked(&self, name: &OsStr) -> bool {
        let mark = self.marks().join(name).read_link();
        mark.is_ok_and(|mark| mark_for(&self.folder.join(name)) == Some(mark))
    }

    /// The name of the temp folder's entry that `path` is or lies below, unless commands must
    /// leave `path` alone whoever made that entry.
    pub fn open_name<'a>(&self, path: &'a Path, rules: &PathRules) -> Option<&'a OsStr> {
        let name = path.strip_prefix(&self.folder).ok()?.iter().next()?;
        let is_near = |kept: &PathBuf| path.starts_with(kept) || kept.starts_with(path);
        let is_ruled = rules.closest(path).is_some() || rules.guards_below(path);
        (!is_ruled && !is_reserved(name) && !self.protected.iter().any(is_near)).then_some(name)
    }

    /// False if another user has taken the store's name.
    pub fn is_usable(&self) -> bool {
        let owner = |path: &Path| Some(owner_and_inode(&path.symlink_metadata().ok()?).0);
        owner(&self.path).is_none_or(|found| Some(found) == owner("/proc/self/".as_ref()))
    }
}

/// The text of the mark for what is at `path` now.
pub fn mark_for(path: &Path) -> Option<PathBuf> {
    let found = path.symlink_metadata().ok()?;
    let born =
        found.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    // The time comes first and has a fixed width, so that marks sort by age.
    Some(
        format!("{:020}-{}", born.unwrap_or_default().as_nanos(), owner_and_inode(&found).1).into(),
    )
}

#[cfg(unix)]
fn owner_and_inode(found: &std::fs::Metadata) -> (u32, u64) {
    use std::os::unix::fs::MetadataExt;
    (found.uid(), found.ino())
}

#[cfg(not(unix))]
fn owner_and_inode(_: &std::fs::Metadata) -> (u32, u64) {
    (0, 0)
}

fn is_reserved(name: &OsStr) -> bool {
    let bytes = name.as_encoded_bytes();
    RESERVED.iter().any(|start| bytes.starts_with(start.as_bytes()))
        // Git and agents look for these in every folder above the one that they work in.
        || name == "HEAD"
        || (bytes.starts_with(b".") && marks_checkout(name))
}

/// The one of those folders that the real `path` lies in, and the name of the entry there that it is
/// or lies below. Every start asks this about many paths, so it compares bytes.
fn top_entry(path: &Path) -> Option<(&'static str, &[u8])> {
    FIXED_TEMP_FOLDERS.into_iter().find_map(|folder| {
        let below = path.as_os_str().as_encoded_bytes().strip_prefix(folder.as_bytes())?;
        let mut names = below.split(|byte| *byte == b'/');
        names.next()?.is_empty().then(|| (folder, names.next().unwrap_or_default()))
    })
}

/// Whether a command could make the real `path` there. It did not make the entry that holds `kept`.
pub(crate) fn may_be_a_commands(path: &Path, kept: &[&Path]) -> bool {
    let holds_kept = |top| kept.iter().any(|kept| top_entry(kept) == Some(top));
    cfg!(target_os = "linux") && top_entry(path).is_some_and(|top| !holds_kept(top))
}

/// Whether the real `path` lies in an entry that a command of any workspace has made there.
pub(crate) fn is_a_commands(path: &Path) -> bool {
    let Some(folder) = top_entry(path).map(|(folder, _)| Path::new(folder)) else { return false };
    let Some(name) = path.iter().nth(folder.iter().count()) else { return false };
    let neighbours = folder.read_dir().into_iter().flatten().flatten();
    neighbours
        .filter(|it| it.file_name().as_encoded_bytes().starts_with(STORE_PREFIX.as_bytes()))
        .map(|it| TempStore { folder: folder.to_owned(), path: it.path(), protected: Vec::new() })
        .any(|store| store.is_marked(name))
}
