//! Seeded sequences of file calls, and all that an undo must give back of a tree.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Few names, so that calls meet: a file takes a folder's place, a link is renamed over, and so on.
const NAMES: [&str; 4] = ["a", "b", ".env", "with space"];
/// None shuts the owner out, who has to list the tree.
const MODES: [u32; 4] = [0o755, 0o700, 0o555, 0o750];
/// The first six build a tree.
const VERBS: [&str; 16] = [
    "mkdir",
    "mkdir",
    "write",
    "write",
    "symlink",
    "link",
    "append",
    "overwrite",
    "truncate",
    "unlink",
    "unlink",
    "rmdir",
    "rmtree",
    "rename",
    "rename",
    "chmod",
];

/// One call. Many fail, as real ones do.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) verb: &'static str,
    pub(crate) path: String,
    pub(crate) other: String,
    pub(crate) mode: u32,
    /// Always of one length, so that a size tells nothing.
    pub(crate) text: String,
}

pub(crate) fn calls(random: &mut fastrand::Rng, count: usize, only_builds: bool) -> Vec<Call> {
    let path = |random: &mut fastrand::Rng| {
        let depth = [1, 1, 2, 2, 3][random.usize(..5)];
        Vec::from_iter((0..depth).map(|_| NAMES[random.usize(..NAMES.len())])).join("/")
    };
    let call = |_| Call {
        verb: VERBS[random.usize(..if only_builds { 6 } else { VERBS.len() })],
        path: path(random),
        other: path(random),
        mode: MODES[random.usize(..MODES.len())],
        text: format!("{:08x}", random.u32(..)),
    };
    (0..count).map(call).collect()
}

/// Each path with its kind, permissions and content.
pub(crate) fn tree(top: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            #[cfg(unix)]
            let mode = std::os::unix::fs::MetadataExt::mode(&metadata);
            #[cfg(windows)]
            let mode = u32::from(metadata.is_file() && metadata.permissions().readonly());
            let content = match () {
                () if metadata.is_symlink() => format!("link to {:?}", path.read_link().unwrap()),
                () if metadata.is_dir() => "folder".to_owned(),
                () => fs::read(&path).unwrap().escape_ascii().to_string(),
            };
            found.insert(path.strip_prefix(top).unwrap().to_owned(), format!("{mode:o} {content}"));
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}
