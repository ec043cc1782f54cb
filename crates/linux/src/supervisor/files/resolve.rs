//! Resolving a caller's path to a handle, as the kernel would for that caller.
//!
//! Every step starts from a handle, and a place is learnt from the handle that was reached. So
//! what is decided about a handle holds for what is then done through it, however the caller
//! rewrites its memory and whoever renames folders meanwhile.

use hedgerow_policy::Use;
use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::lookup::{Found, Lookup, as_path, components};
use super::walk::Walk;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, HANDLE, Location, Object, open_plainly};
use crate::supervisor::operation::Named;

impl Call<'_> {
    pub(crate) fn lookup(&self, named: Named, usage: Use) -> Result<Lookup> {
        Ok(self.lookup_of(named.folder, self.thread.text(named.text)?, usage))
    }

    pub(crate) fn lookup_of(&self, folder: i32, text: Vec<u8>, usage: Use) -> Lookup {
        Lookup { folder, text, resolve: ResolveFlags::empty(), creates: false, usage }
    }

    /// The entry that a path names, without following a last link.
    pub(crate) fn entry(&self, lookup: &Lookup) -> Result<Entry> {
        self.plain_entry(lookup).map_or_else(|| Walk::new(self, lookup)?.last_entry(), Ok)
    }

    pub(crate) fn find(&self, lookup: &Lookup, follows: bool) -> Result<Found> {
        // One call finds a file by a resolved path. The file that is opened for writing is often new.
        if !lookup.creates
            && lookup.resolve.is_empty()
            && is_resolved(&lookup.text)
            && let Ok(file) = open_plainly(&lookup.text[..], OFlags::empty())
        {
            let location = Location::Inside(as_path(&lookup.text).into());
            return Ok(Found::Object(Object { facts: Facts::of(&file)?, file, location }));
        }
        match self.plain_entry(lookup).map(look_at) {
            Some(Ok(Found::Object(object))) if object.facts.kind.is_symlink() && follows => {}
            Some(Ok(found)) => return Ok(found),
            _ => {}
        }
        Walk::new(self, lookup)?.end(follows)
    }

    /// Like [`Self::find`], under `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub(super) fn object(&self, named: Named, flags: i32) -> Result<Object> {
        let lookup = self.lookup(named, Use::Modify)?;
        if lookup.text.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.handles.identify(self.thread.handle_on(named.folder)?);
        }
        self.find(&lookup, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?.object()
    }

    /// Most paths have no link, and the kernel can follow those for this process as for the caller.
    fn plain_entry(&self, lookup: &Lookup) -> Option<Entry> {
        let (way, name) = lookup.split()?;
        let is_absolute = way.starts_with(b"/");
        let is_plain = components(way).all(|name| name != b"..");
        let is_scoped = lookup.resolve.intersects(ResolveFlags::BENEATH | ResolveFlags::IN_ROOT);
        if lookup.resolve.contains(ResolveFlags::NO_XDEV)
            || (is_scoped && (is_absolute || !is_plain))
        {
            return None;
        }
        let folder = match way {
            [] => self.thread.start_of_path(lookup.folder),
            _ if is_absolute => open_plainly(way, OFlags::DIRECTORY),
            _ => {
                let start = self.thread.start_of_path(lookup.folder).ok()?;
                fs::openat2(start, way, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)
            }
        };
        let folder = folder.ok()?;
        let location = if is_resolved(&lookup.text) {
            Location::Inside(as_path(&lookup.text).into())
        } else {
            let facts = Facts::of(&folder).ok().filter(|facts| facts.kind.is_dir())?;
            self.handles.locate(&folder, &facts).ok()?.join(as_path(name))
        };
        let slash: &[u8] = if lookup.text.ends_with(b"/") { b"/" } else { b"" };
        Some(Entry { folder, name: [name, slash].concat(), location, is_plain })
    }
}

/// Whether `text` is absolute and has only proper names, so that it is its own place unless it
/// passes a link.
fn is_resolved(text: &[u8]) -> bool {
    let mut names = text.split(|byte| *byte == b'/');
    names.next() == Some(b"")
        && !text.is_empty()
        && names.all(|it| !matches!(it, b"" | b"." | b".."))
}

/// What is at `entry`, a link being itself.
fn look_at(entry: Entry) -> Result<Found> {
    let (file, facts) = match entry.handle() {
        Err(Errno::NOENT) => return Ok(Found::Absent(entry)),
        opened => opened?,
    };
    if entry.name.ends_with(b"/") && !facts.kind.is_dir() {
        return Err(Errno::NOTDIR);
    }
    Ok(Found::Object(Object { file, facts, location: entry.location }))
}
