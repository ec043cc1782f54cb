//! What a tree holds, in a form that can be compared.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) type Snapshot = BTreeMap<PathBuf, String>;

/// Names, kinds, permissions and content: alike for trees that were made alike.
pub(crate) fn shape(top: &Path) -> Snapshot {
    describe(top, |_| String::new())
}

/// That and the times: alike only if nothing at all has touched the tree.
pub(crate) fn state(top: &Path) -> Snapshot {
    #[cfg(unix)]
    let times = |found: &Metadata| format!("{}.{}", found.ctime(), found.ctime_nsec());
    #[cfg(windows)]
    let times = |found: &Metadata| format!("{:?}", found.modified());
    describe(top, times)
}

fn describe(top: &Path, more: fn(&Metadata) -> String) -> Snapshot {
    let mut snapshot = Snapshot::new();
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        let content = if found.is_file() {
            fs::read(&path).ok().map(|bytes| bytes.escape_ascii().to_string())
        } else {
            fs::read_link(&path).ok().map(|target| target.display().to_string())
        };
        if found.is_dir() {
            let entries = fs::read_dir(&path).into_iter().flatten();
            pending.extend(entries.map(|entry| entry.unwrap().path()));
        }
        #[cfg(unix)]
        let kind = format!("{:o} {}:{}", found.mode(), found.uid(), found.gid());
        #[cfg(windows)]
        let kind = format!("{} {}", found.is_dir(), found.permissions().readonly());
        let name = path.strip_prefix(top).unwrap().to_owned();
        snapshot.insert(name, format!("{kind} {content:?} {}", more(&found)));
    }
    snapshot
}
