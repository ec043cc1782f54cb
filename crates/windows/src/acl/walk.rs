//! Visiting a tree one handle at a time.
//!
//! Windows can propagate entries by itself, but then there is no progress to show, no way to
//! spare a subtree, and it rewrites entries that are not ours.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hedgerow_policy::text::shown;

use super::journal::Journal;
use super::lookalikes::Met;
use crate::file_system::{Facts, FileSystem, Intent, Shape};
use crate::security::{Ace, Descriptor};

/// Objects edited under one hold of the lock, so that no walk keeps another waiting long.
const BATCH: usize = 256;
const BATCHES_PER_MESSAGE: usize = 20;

pub(crate) struct Visit<'a> {
    pub(crate) path: &'a Path,
    pub(crate) facts: Facts,
    /// As the visitor left it. The top has none.
    pub(crate) parent: Option<&'a Descriptor>,
    /// What the visitor makes of this is written back.
    pub(crate) descriptor: &'a mut Descriptor,
}

impl Visit<'_> {
    /// The `suspect` entries, but for those that only look like ours.
    pub(super) fn own_entries<F: FileSystem>(
        &self,
        journal: &Journal<F>,
        suspect: impl Fn(&Ace) -> bool,
    ) -> io::Result<Vec<Ace>> {
        let met = Met { facts: self.facts, descriptor: self.descriptor, parent: self.parent };
        let mut own = Vec::new();
        for entry in self.descriptor.entries().iter().filter(|entry| suspect(entry)) {
            if !met.is_foreign(journal, entry)? {
                own.push(entry.clone());
            }
        }
        Ok(own)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Children {
    Visit,
    Skip,
}

pub(crate) struct Walk<'a, F> {
    pub(crate) journal: &'a Journal<'a, F>,
    /// With [`Intent::Inspect`] nothing is written.
    pub(crate) intent: Intent,
    pub(crate) progress: &'a dyn Fn(&str),
}

/// A folder whose children are still to be visited.
struct Parent {
    descriptor: Descriptor,
    /// The batch in which that was read.
    batch: usize,
}

type Pending = (PathBuf, Option<Rc<RefCell<Parent>>>);

impl<F: FileSystem> Walk<'_, F> {
    /// Visits parents before children, and never goes through a link. Returns what the user
    /// has no right to list or to edit.
    pub(crate) fn run(
        &self,
        top: &Path,
        mut visitor: impl FnMut(Visit) -> io::Result<Children>,
    ) -> io::Result<Vec<PathBuf>> {
        let mut pending: Vec<Pending> = vec![(top.to_owned(), None)];
        let mut refused = Vec::new();
        for batch in 1.. {
            self.journal.heed_stop()?;
            let _turn = self.is_editing().then(|| self.journal.lock_for_editing()).transpose()?;
            for _ in 0..BATCH {
                let Some(next) = pending.pop() else { return Ok(refused) };
                match self.visit(&next, batch, &mut visitor) {
                    Ok(children) => pending.extend(children),
                    Err(error) => match error.kind() {
                        io::ErrorKind::NotFound => {}
                        io::ErrorKind::PermissionDenied => refused.push(next.0),
                        kind => {
                            return Err(io::Error::new(
                                kind,
                                format!("{}: {error}", shown(&next.0)),
                            ));
                        }
                    },
                }
            }
            if batch % BATCHES_PER_MESSAGE == 0 {
                let visited = batch * BATCH;
                (self.progress)(&format!("permissions in {}: {visited} files so far", shown(top)));
            }
        }
        Ok(refused)
    }

    fn is_editing(&self) -> bool {
        self.intent != Intent::Inspect
    }

    fn visit(
        &self,
        (path, parent): &Pending,
        batch: usize,
        visitor: &mut impl FnMut(Visit) -> io::Result<Children>,
    ) -> io::Result<Vec<Pending>> {
        let fs = self.journal.fs;
        let mut parent = parent.as_deref().map(RefCell::borrow_mut);
        // Between batches another walk may have protected the folder. Going by its old list
        // would put this walk's rights before that walk's denials.
        if let Some(stale) = parent.as_mut().filter(|kept| self.is_editing() && kept.batch != batch)
        {
            let (_, descriptor) = fs.inspect(path.parent().unwrap_or(path))?;
            **stale = Parent { descriptor, batch };
        }
        let parent = parent.as_ref().map(|parent| &parent.descriptor);
        // What cannot be edited may need no edit, and may hold things that can.
        let object = fs.open(path, self.intent).or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => fs.open(path, Intent::Inspect),
            _ => Err(error),
        })?;
        let (facts, before) = (fs.facts(&object)?, fs.descriptor(&object)?);
        let mut descriptor = before.clone();
        let children = visitor(Visit { path, facts, parent, descriptor: &mut descriptor })?;
        if descriptor != before && self.is_editing() {
            Met { facts, descriptor: &before, parent }.note(self.journal, &descriptor)?;
            fs.set_dacl(&object, &descriptor)?;
        }
        if children == Children::Skip || facts.shape != Shape::Folder {
            return Ok(Vec::new());
        }
        let folder = Some(Rc::new(RefCell::new(Parent { descriptor, batch })));
        Ok(fs.list(path)?.iter().map(|name| (path.join(name), folder.clone())).collect())
    }
}

/// Lets one object of a walk inherit `entries`, or lose them, as its parent dictates.
pub(super) fn hand_down(visit: &mut Visit, entries: &[Ace]) -> Children {
    match visit.parent {
        Some(parent) if visit.descriptor.is_barrier(parent) => return Children::Skip,
        Some(parent) => visit.descriptor.follow(parent, visit.facts.is_folder(), entries),
        None if !entries.iter().any(Ace::is_inheritable) => return Children::Skip,
        None => {}
    }
    Children::Visit
}
