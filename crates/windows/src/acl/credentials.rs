//! Keeping rights away from credentials, by whatever name a walk meets them.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};

use crate::file_system::{Facts, FileSystem, Identity, PathList, Shape, is_within};

/// What a walk must leave alone.
pub(super) struct Credentials<'a, F> {
    fs: &'a F,
    top: &'a Path,
    all: &'a PathList,
    /// Worked out on first use, which a warm run never comes to.
    hard_linked: OnceCell<Vec<Identity>>,
}

impl<'a, F: FileSystem> Credentials<'a, F> {
    /// `all` but those that `top` is in, which the user has opened on purpose.
    pub(super) fn below(fs: &'a F, top: &'a Path, all: &'a PathList) -> Self {
        Self { fs, top, all, hard_linked: OnceCell::new() }
    }

    pub(super) fn holds(&self, path: &Path, facts: Facts) -> io::Result<bool> {
        if self.all.places.has(path) && !is_within(self.top, path) {
            return Ok(true);
        }
        if facts.has_other_names() && self.hard_linked.get().is_none() {
            let _ = self.hard_linked.set(self.find_hard_linked()?);
        }
        Ok(self.hard_linked.get().is_some_and(|files| files.contains(&facts.identity)))
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.all.paths.iter().filter(|path| !is_within(self.top, path))
    }

    /// Looks one level deep, which is where keys are.
    fn find_hard_linked(&self) -> io::Result<Vec<Identity>> {
        let mut pending: Vec<(PathBuf, bool)> =
            self.paths().map(|path| (path.clone(), true)).collect();
        let mut found = Vec::new();
        while let Some((path, is_top)) = pending.pop() {
            let looked = self.fs.inspect(&path).and_then(|(facts, _)| {
                found.extend(facts.has_other_names().then_some(facts.identity));
                if is_top && facts.shape == Shape::Folder {
                    let names = self.fs.list(&path)?;
                    pending.extend(names.iter().map(|name| (path.join(name), false)));
                }
                Ok(())
            });
            looked.or_else(|error| match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Ok(()),
                _ => Err(error),
            })?;
        }
        Ok(found)
    }
}
