//! Which versions of files git has. Git itself is not asked, as a workspace can make it run programs.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use hedgerow_policy::history::key;
use hedgerow_policy::real_path;

use crate::contents::Contents;
use crate::state::{Change, Stamp};
use crate::workspace::Workspace;

const LARGEST_INDEX: u64 = 256 << 20;
/// An entry's times, ids, size, SHA-1 and flags, which come before its path.
const FIXED_PART: usize = 62;
const HAS_MORE_FLAGS: u8 = 0x40;

/// The size and time of each staged file. It is empty for a format other than git's usual one,
/// so that git is never trusted with a file wrongly.
#[derive(Default)]
pub(crate) struct GitIndex {
    /// The workspace's path in the repository.
    prefix: PathBuf,
    staged: HashMap<PathBuf, [u32; 3]>,
}

impl GitIndex {
    /// What is staged now, and what was before these `changes`, since `git rm` drops its entry.
    pub(crate) fn of(contents: &Contents, changes: &[Change]) -> Self {
        let workspace = &contents.workspace.path;
        let find = || {
            let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
            let pointer = read(top, ".git").and_then(|bytes| String::from_utf8(bytes).ok());
            let named = pointer.as_deref().and_then(|text| text.strip_prefix("gitdir:"));
            let folder = real_path(&top.join(named.map_or(".git", str::trim)));
            let mut staged = parse(&read(&folder, "index")?)?;
            let index = folder.join("index");
            let change = changes.iter().find(|it| it.path == key(workspace, &index));
            let earlier = change.and_then(|it| contents.read(&it.path, it.before.stamp()?));
            staged.extend(earlier.and_then(|file| parse(&read_all(file)?)).unwrap_or_default());
            Some(Self { prefix: workspace.strip_prefix(top).ok()?.into(), staged })
        };
        find().unwrap_or_default()
    }

    pub(crate) fn holds(&self, path: &Path, stamp: &Stamp) -> bool {
        let (seconds, rest) = (stamp.modified / 1_000_000_000, stamp.modified % 1_000_000_000);
        // Some builds of git note whole seconds.
        let facts = [rest, 0].map(|rest| [stamp.size as u32, seconds as u32, rest as u32]);
        self.staged.get(&self.prefix.join(path)).is_some_and(|staged| facts.contains(staged))
    }
}

fn read(folder: &Path, name: &str) -> Option<Vec<u8>> {
    read_all(Workspace::open(folder).ok()?.open_file(name.as_ref()).ok()?.0)
}

fn read_all(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST_INDEX).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn parse(index: &[u8]) -> Option<HashMap<PathBuf, [u32; 3]>> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    if !index.starts_with(b"DIRC") || !matches!(number(4)?, 2 | 3) {
        return None;
    }
    let (mut staged, mut start) = (HashMap::new(), 12);
    for _ in 0..number(8)? {
        let has_more_flags = index.get(start + FIXED_PART - 2)? & HAS_MORE_FLAGS != 0;
        let fixed = FIXED_PART + 2 * usize::from(has_more_flags);
        let path = index.get(start + fixed..)?.split(|byte| *byte == 0).next()?;
        let facts = [number(start + 36)?, number(start + 8)?, number(start + 12)?];
        staged.insert(String::from_utf8_lossy(path).into_owned().into(), facts);
        start += (fixed + path.len() + 1).next_multiple_of(8);
    }
    Some(staged)
}
