//! Giving a shared file its own copy, so that a change to it stays inside the roots.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use hedgerow_policy::Use;
use rustix::fs::{self, AtFlags, Dir, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::lookup::as_path;
use super::shared::entry_at;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, Location, Object, path_of};

/// The most that a file's attribute, or the list of their names, can take.
const LARGEST_ATTRIBUTE: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Kept,
    /// The file is about to be emptied, so it need not be readable.
    Doomed,
}

impl Call<'_> {
    /// `object`, or if that is shared, the copy that has taken its names in the roots.
    pub(super) fn unshared(&self, object: Object, content: Content) -> Result<Object> {
        let Some(path) = object.location.path().filter(|_| self.may_be_shared(&object.facts))
        else {
            return Ok(object);
        };
        // A file that is a root of its own is what the user asked to have written.
        if !self.allows(Use::Replace, &object.location) {
            return Ok(object);
        }
        let key = object.facts.key();
        let _turn = self.links.copying.wait_for(key);
        // Another thread was quicker, or the caller still has the shared file open.
        if let Some(Ok((file, facts))) = entry_at(path).map(|entry| entry.handle())
            && self.links.copies().get(&key).is_some_and(|copies| copies.contains(&facts.key()))
        {
            return Ok(Object { file, facts, location: object.location });
        }
        let likely = self.likely_names(&object.facts, Some(path));
        let tree = self.links.hold_tree();
        let facts = Facts::of(&object.file)?;
        let names = self.names_among(&likely, &facts);
        if names.len() >= facts.links as usize {
            self.innermost().owned().unshared.insert(key, facts.links);
            return Ok(object);
        }
        drop(tree);
        // With no name left in the roots, the file is like any other outside.
        let Some(first) = names.first() else {
            return self.look_again_for(&facts).and(Err(Errno::ACCESS));
        };
        self.confirm()?;
        let _loans: Vec<_> =
            names.iter().filter_map(|it| Loan::of(Mode::WUSR, &it.folder)).collect();
        let copy = Draft::new(&first.folder)?;
        self.fill(&copy.file, &object.file, content)?;
        let _tree = self.links.hold_tree();
        self.links.suspects().insert(key);
        self.put_in_place(&copy.file, first, &facts)?;
        for name in &names[1..] {
            // One on another mount stays shared, and gets a copy of its own in turn.
            let _ = self.put_in_place(&copy.file, name, &facts);
        }
        let location = first.location.clone();
        drop(copy);
        let (file, facts) = first.handle()?;
        self.innermost().owned().unshared.insert(facts.key(), facts.links);
        self.links.copies().entry(key).or_default().push(facts.key());
        Ok(Object { file, facts, location })
    }

    fn fill(&self, copy: &File, original: &OwnedFd, content: Content) -> Result<()> {
        let stat = fs::fstat(original)?;
        match self.handles.reopen(original, OFlags::RDONLY | OFlags::CLOEXEC) {
            // Where the file system can, this shares the blocks.
            Ok(source) => std::io::copy(&mut File::from(source), &mut &*copy)
                .map(drop)
                .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?,
            Err(Errno::ACCESS) if content == Content::Doomed => {}
            Err(errno) => return Err(errno),
        }
        // Only root can keep another's ownership, or every kind of attribute.
        let _ =
            fs::fchown(copy, Some(Uid::from_raw(stat.st_uid)), Some(Gid::from_raw(stat.st_gid)));
        let (mut names, mut value) = (vec![0; LARGEST_ATTRIBUTE], vec![0; LARGEST_ATTRIBUTE]);
        let length = fs::listxattr(path_of(original), &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
            if let Ok(length) = fs::getxattr(path_of(original), name, &mut value[..]) {
                let _ = fs::fsetxattr(copy, name, &value[..length], XattrFlags::empty());
            }
        }
        fs::fchmod(copy, Mode::from_raw_mode(stat.st_mode))?;
        let time = |tv_sec, nanoseconds| Timespec { tv_sec, tv_nsec: nanoseconds as _ };
        let last_access = time(stat.st_atime, stat.st_atime_nsec);
        let last_modification = time(stat.st_mtime, stat.st_mtime_nsec);
        fs::futimens(copy, &Timestamps { last_access, last_modification })
    }

    /// Makes `entry` name `copy` instead of `original`, with no moment between.
    fn put_in_place(&self, copy: &File, entry: &Entry, original: &Facts) -> Result<()> {
        if entry.facts()?.identity != original.identity {
            return Err(Errno::STALE);
        }
        let (folder, passing) = (&entry.folder, passing_name());
        let copy = DecInt::from_fd(copy);
        fs::linkat(&self.handles.own, copy, folder, &passing, AtFlags::SYMLINK_FOLLOW)?;
        fs::renameat(folder, &passing, folder, entry.bare_name()).inspect_err(|_| {
            // The caller is told of the first failure.
            let _ = fs::unlinkat(folder, &passing, AtFlags::empty());
        })
    }

    /// Gives every shared file at or below `top` its own copy.
    pub(super) fn unshare_tree(&self, top: &Entry) -> Result<()> {
        self.for_each_shared(top, |object| self.unshared(object, Content::Kept).map(drop))
    }

    pub(super) fn require_unshared_tree(&self, top: &Entry) -> Result<()> {
        self.for_each_shared(top, |_| Err(Errno::XDEV))
    }

    /// Fails with `EXDEV` unless it has got through them all. On that error, `mv` copies instead.
    fn for_each_shared(&self, top: &Entry, treat: impl Fn(Object) -> Result<()>) -> Result<()> {
        let visit = |folder: &OwnedFd, name: &[u8], location: Location| {
            let facts = match Facts::at(folder, name) {
                Err(Errno::NOENT | Errno::NAMETOOLONG) => return Ok(None),
                facts => facts?,
            };
            let open = |flags| {
                fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
            };
            if facts.kind.is_dir() {
                let below = open(OFlags::PATH | OFlags::DIRECTORY)?;
                let loan = Loan::of(Mode::RUSR | Mode::XUSR, &below);
                let listing = self.handles.reopen(&below, OFlags::DIRECTORY | OFlags::CLOEXEC)?;
                return Ok(Some((Dir::new(listing)?, below, location, loan)));
            }
            if self.may_be_shared(&facts) {
                let file = open(OFlags::PATH)?;
                treat(Object { facts: Facts::of(&file)?, file, location })?;
            }
            Ok(None)
        };
        let all = || {
            let mut open =
                Vec::from_iter(visit(&top.folder, top.bare_name(), top.location.clone())?);
            while let Some((listing, folder, location, _)) = open.last_mut() {
                let Some(entry) = listing.next().transpose()? else {
                    open.pop();
                    continue;
                };
                let name = entry.file_name().to_bytes();
                if name != b"." && name != b".." {
                    let below = visit(folder, name, location.join(as_path(name)))?;
                    open.extend(below);
                }
            }
            Ok(())
        };
        all().map_err(|_: Errno| Errno::XDEV)
    }
}

/// Rights that the owner of a folder had denied itself, and has until this is dropped.
struct Loan {
    folder: OwnedFd,
    mode: Mode,
}

impl Loan {
    /// `None` if they are not needed, or cannot be had.
    fn of(rights: Mode, folder: &OwnedFd) -> Option<Self> {
        let mode = Facts::of(folder).ok()?.mode;
        if mode.contains(rights) || rustix::process::geteuid().is_root() {
            return None;
        }
        let folder = folder.try_clone().ok()?;
        fs::chmod(path_of(&folder), mode | rights).ok().map(|()| Self { folder, mode })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // What worked a moment ago fails only if the file system does.
        let _ = fs::chmod(path_of(&self.folder), self.mode);
    }
}

/// A new file that is gone when this is dropped, unless it has been given a name.
struct Draft<'a> {
    file: File,
    /// Its name, on a file system that has no unnamed files.
    passing: Option<(&'a OwnedFd, String)>,
}

impl<'a> Draft<'a> {
    fn new(folder: &'a OwnedFd) -> Result<Self> {
        let (flags, mode) = (OFlags::WRONLY | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR);
        match fs::openat(folder, ".", flags | OFlags::TMPFILE, mode) {
            Err(Errno::OPNOTSUPP) => {
                let name = passing_name();
                let file = fs::openat(folder, &name, flags | OFlags::CREATE | OFlags::EXCL, mode)?;
                Ok(Self { file: file.into(), passing: Some((folder, name)) })
            }
            file => Ok(Self { file: file?.into(), passing: None }),
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some((folder, name)) = &self.passing {
            // The command may have removed it already.
            let _ = fs::unlinkat(folder, name, AtFlags::empty());
        }
    }
}

pub(super) fn passing_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!(".hedgerow-{now:x}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}
