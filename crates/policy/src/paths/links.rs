//! Following links one at a time, so that each link on the way is known.

use std::path::{Component, Path, PathBuf};

use crate::Entry;

/// As many as Linux follows before it calls a path a loop.
const MOST_LINKS: usize = 40;

/// Where a path leads.
#[derive(Clone, Debug)]
pub(crate) struct Followed {
    /// The path without links. What does not exist is kept as written.
    pub(crate) real: PathBuf,
    pub(crate) entry: Entry,
    /// The place of each link that was followed.
    pub(crate) links: Vec<PathBuf>,
    /// Whether a folder on the way refused to be searched, so that `entry` is a guess.
    pub(crate) is_unsearchable: bool,
}

/// The absolute `path` with its links resolved, whether or not it exists.
pub fn real_path(path: &Path) -> PathBuf {
    follow_from(Path::new(""), path).real
}

/// Follows `path` from `folder`, which is already real and so costs no look-ups.
pub(crate) fn follow_from(folder: &Path, path: &Path) -> Followed {
    let path = path.strip_prefix(folder).unwrap_or(path);
    let mut followed = Followed {
        real: folder.to_owned(),
        entry: Entry::Folder,
        links: Vec::new(),
        is_unsearchable: false,
    };
    followed.walk(path);
    followed.real = true_spelling(followed.real, folder);
    followed
}

impl Followed {
    fn walk(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.real.pop();
                    self.entry = Entry::at(&self.real);
                }
                Component::Prefix(_) | Component::RootDir => {
                    self.real.push(component);
                    self.entry = Entry::Folder;
                }
                Component::Normal(name) => {
                    self.real.push(name);
                    self.step();
                }
            }
        }
    }

    fn step(&mut self) {
        if self.entry != Entry::Folder {
            self.entry = Entry::Absent;
            return;
        }
        let found = self.real.symlink_metadata();
        self.is_unsearchable |=
            found.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
        self.entry = found.map_or(Entry::Absent, |metadata| Entry::of(metadata.file_type()));
        if self.entry == Entry::Link
            && self.links.len() < MOST_LINKS
            && let Ok(target) = self.real.read_link()
        {
            let name = self.real.file_name().unwrap_or_default().to_owned();
            self.real.pop();
            self.links.push(true_spelling(self.real.clone(), Path::new("")).join(name));
            self.entry = Entry::Folder;
            self.walk(dunce::simplified(&target));
        }
    }
}

/// `path` as the system spells it: Windows and macOS accept other cases and short names.
/// The folder `known` is spelt so already.
fn true_spelling(path: PathBuf, known: &Path) -> PathBuf {
    if cfg!(target_os = "linux") {
        return path;
    }
    let respelt = path.ancestors().take_while(|above| *above != known).find_map(|existing| {
        let mut spelt = dunce::canonicalize(existing).ok()?;
        spelt.extend(path.strip_prefix(existing).ok()?);
        Some(spelt)
    });
    respelt.unwrap_or(path)
}
