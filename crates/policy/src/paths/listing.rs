//! Following many paths from one folder, most of them absent, with one look at the folder.

use std::ffi::OsString;
use std::path::{Component, Path};

use crate::Entry;
use crate::paths::links::{Followed, follow_from};

/// From this many look-ups on, listing a folder takes fewer system calls.
const WORTH_LISTING: usize = 7;
/// Past this many entries, it takes longer than the look-ups would.
const MOST_LISTED: usize = 512;

pub(crate) struct Listing {
    folder: Followed,
    /// All that the folder holds, if that is known.
    names: Option<Vec<OsString>>,
}

impl Listing {
    /// Lists `folder`, which is a real path.
    pub(crate) fn of(folder: &Path) -> Self {
        Self::new(follow_from(folder, Path::new("")), WORTH_LISTING)
    }

    fn new(folder: Followed, look_ups: usize) -> Self {
        let list = || {
            let entries = folder.real.read_dir().ok()?.take(MOST_LISTED);
            let names = entries.map(|entry| Some(entry.ok()?.file_name()));
            names.collect::<Option<Vec<_>>>().filter(|names| names.len() < MOST_LISTED)
        };
        let names = match folder.entry {
            Entry::Folder => (look_ups >= WORTH_LISTING).then(list).flatten(),
            _ => Some(Vec::new()),
        };
        Self { folder, names }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder.real
    }

    /// The folder at `path`, from which about `look_ups` paths are to be followed.
    pub(crate) fn enter(&self, path: &Path, look_ups: usize) -> Self {
        Self::new(self.follow(path), look_ups)
    }

    /// Where `path` leads from this folder.
    pub(crate) fn follow(&self, path: &Path) -> Followed {
        let folder = &self.folder;
        match (path.components().next(), &self.names) {
            (None, _) => folder.clone(),
            // The file system may ignore case.
            (Some(Component::Normal(first)), Some(names))
                if !names.iter().any(|name| name.eq_ignore_ascii_case(first)) =>
            {
                let mut absent = Followed { entry: Entry::Absent, ..folder.clone() };
                absent.real.extend(path);
                absent
            }
            _ => {
                let mut followed = follow_from(&folder.real, path);
                followed.links.splice(..0, folder.links.iter().cloned());
                followed
            }
        }
    }
}
