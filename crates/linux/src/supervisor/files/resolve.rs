//! Resolving a caller's path to a handle, as the kernel would for that caller.
//!
//! What is decided about a handle holds for what is then done through it, however the caller
//! rewrites its memory or swaps links meanwhile.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hedgerow_policy::Use;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use crate::supervisor::call::Call;
use crate::supervisor::handles::{
    DELETED, Entry, Facts, HANDLE, Location, Object, is_in_proc, open_plainly,
};
use crate::supervisor::operation::Named;

const MOST_LINKS: u32 = 40;

/// A path that has been copied from the caller.
pub(crate) struct Lookup {
    pub(super) folder: i32,
    pub(super) text: Vec<u8>,
    /// Whether `folder` is also the root, as under `RESOLVE_IN_ROOT`.
    pub(super) is_rooted: bool,
    /// Its absolute form, if it has no `..`. Unless there is a link in it, that is its real path.
    pub(super) plain: Option<PathBuf>,
    /// How to report it, should it lead into a hidden folder.
    pub(super) usage: Use,
}

pub(crate) enum Found {
    Object(Object),
    Absent(Entry),
}

impl Found {
    pub(crate) fn object(self) -> Result<Object> {
        match self {
            Self::Object(object) => Ok(object),
            Self::Absent(_) => Err(Errno::NOENT),
        }
    }
}

fn components(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| *byte == b'/').filter(|name| !name.is_empty())
}

fn as_path(text: &[u8]) -> &Path {
    OsStr::from_bytes(text).as_ref()
}

impl Call<'_> {
    pub(super) fn lookup(&self, named: Named, usage: Use) -> Result<Lookup> {
        Ok(self.lookup_of(named.folder, self.thread.text(named.text)?, usage))
    }

    pub(crate) fn lookup_of(&self, folder: i32, text: Vec<u8>, usage: Use) -> Lookup {
        Lookup { plain: self.plain_path(folder, &text), folder, text, is_rooted: false, usage }
    }

    /// The entry that a path names, without following a last link.
    pub(crate) fn entry(&self, lookup: &Lookup) -> Result<Entry> {
        self.plain_entry(lookup).map_or_else(|| Walk::new(self, lookup)?.last_entry(), Ok)
    }

    pub(crate) fn find(&self, lookup: &Lookup, follows: bool) -> Result<Found> {
        if let Some(entry) = self.plain_entry(lookup) {
            match look_at(entry) {
                Ok(Found::Object(object)) if object.facts.kind.is_symlink() && follows => {}
                Ok(found) => return Ok(found),
                Err(_) => {}
            }
        }
        Walk::new(self, lookup)?.end(follows)
    }

    /// Like [`Self::find`], under `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub(crate) fn object(&self, named: Named, flags: i32) -> Result<Object> {
        let lookup = self.lookup(named, Use::Modify)?;
        if lookup.text.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.identify(self.thread.handle_on(named.folder)?);
        }
        self.find(&lookup, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?.object()
    }

    pub(super) fn identify(&self, file: OwnedFd) -> Result<Object> {
        let facts = Facts::of(&file)?;
        Ok(Object { location: self.handles.locate(&file, &facts)?, file, facts })
    }

    fn plain_path(&self, folder: i32, text: &[u8]) -> Option<PathBuf> {
        components(text).next_back().filter(|name| *name != b".")?;
        if components(text).any(|name| name == b"..") {
            return None;
        }
        let mut path = if text.starts_with(b"/") {
            PathBuf::from("/")
        } else {
            let start = self.handles.read_link(&self.thread.link(folder)).ok()?;
            (start.starts_with(b"/") && !start.ends_with(DELETED))
                .then(|| as_path(&start).to_owned())?
        };
        path.extend(components(text).filter(|name| *name != b".").map(as_path));
        Some(path)
    }

    /// Most paths have neither a link nor `..`, and so need no walk.
    fn plain_entry(&self, lookup: &Lookup) -> Option<Entry> {
        let path = lookup.plain.as_ref().filter(|_| !lookup.is_rooted)?;
        let folder = open_plainly(path.parent()?, OFlags::DIRECTORY).ok()?;
        let slash: &[u8] = if lookup.text.ends_with(b"/") { b"/" } else { b"" };
        let name = [path.file_name()?.as_bytes(), slash].concat();
        Some(Entry { folder, name, location: Location::Inside(path.clone()), is_plain: true })
    }
}

/// What is at `entry`, a link being itself.
fn look_at(entry: Entry) -> Result<Found> {
    let file = match fs::openat(
        &entry.folder,
        entry.bare_name(),
        HANDLE | OFlags::NOFOLLOW,
        Mode::empty(),
    ) {
        Err(Errno::NOENT) => return Ok(Found::Absent(entry)),
        file => file?,
    };
    let facts = Facts::of(&file)?;
    if entry.name.ends_with(b"/") && !facts.kind.is_dir() {
        return Err(Errno::NOTDIR);
    }
    Ok(Found::Object(Object { file, facts, location: entry.location }))
}

/// Resolves one component at a time, since `/proc/self` must mean the caller.
struct Walk<'a> {
    call: &'a Call<'a>,
    lookup: &'a Lookup,
    here: OwnedFd,
    ahead: VecDeque<Vec<u8>>,
    ends_in_slash: bool,
    follows_last: bool,
    links: u32,
}

impl<'a> Walk<'a> {
    fn new(call: &'a Call<'a>, lookup: &'a Lookup) -> Result<Self> {
        let here = match lookup.text.first() {
            None => return Err(Errno::NOENT),
            Some(b'/') => Self::root(call, lookup)?,
            Some(_) => call.thread.handle_on(lookup.folder)?,
        };
        let ahead = components(&lookup.text).map(<[u8]>::to_vec).collect();
        Ok(Self {
            call,
            lookup,
            here,
            ahead,
            ends_in_slash: lookup.text.ends_with(b"/"),
            follows_last: false,
            links: 0,
        })
    }

    fn root(call: &Call, lookup: &Lookup) -> Result<OwnedFd> {
        if lookup.is_rooted {
            call.thread.handle_on(lookup.folder)
        } else {
            open_plainly("/", OFlags::empty())
        }
    }

    fn last_entry(mut self) -> Result<Entry> {
        while self.ahead.len() > 1 {
            self.step(true)?;
        }
        let name = self.ahead.pop_front().unwrap_or_else(|| b".".to_vec());
        self.entry_here(name)
    }

    fn end(mut self, follows: bool) -> Result<Found> {
        self.follows_last = follows;
        while let Some(name) = self.ahead.front().cloned() {
            let is_last = self.ahead.len() == 1;
            match self.step(follows || !is_last || self.ends_in_slash) {
                Err(Errno::NOENT) if is_last => return self.entry_here(name).map(Found::Absent),
                result => result?,
            }
        }
        let object = self.call.identify(self.here)?;
        if self.ends_in_slash && !object.facts.kind.is_dir() {
            Err(Errno::NOTDIR)
        } else {
            Ok(Found::Object(object))
        }
    }

    fn entry_here(self, mut name: Vec<u8>) -> Result<Entry> {
        let folder = self.call.identify(self.here)?;
        if !folder.facts.kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        let location = folder.location.join(as_path(&name));
        name.extend(self.ends_in_slash.then_some(b'/'));
        Ok(Entry { folder: folder.file, name, location, is_plain: false })
    }

    fn step(&mut self, follows: bool) -> Result<()> {
        let Some(name) = self.ahead.pop_front() else { return Ok(()) };
        if name == b".." && self.lookup.is_rooted {
            let root = Self::root(self.call, self.lookup)?;
            if Facts::of(root)?.identity == Facts::of(&self.here)?.identity {
                return Ok(());
            }
        }
        let next = fs::openat(&self.here, &name[..], HANDLE | OFlags::NOFOLLOW, Mode::empty());
        let next = next.inspect_err(|errno| self.explain(*errno, &name))?;
        let facts = Facts::of(&next)?;
        if !follows || !facts.kind.is_symlink() {
            self.here = next;
            return Ok(());
        }
        self.links += 1;
        if self.links > MOST_LINKS {
            return Err(Errno::LOOP);
        }
        if is_in_proc(&self.here)? {
            return self.follow_in_proc(&name);
        }
        // As `fs.protected_symlinks` has it.
        let folder = Facts::of(&self.here)?;
        let is_trusted = [folder.owner, rustix::process::geteuid().as_raw()].contains(&facts.owner);
        if folder.mode.contains(Mode::SVTX | Mode::WOTH) && !is_trusted {
            return Err(Errno::ACCESS);
        }
        self.prepend(fs::readlinkat(&next, "", Vec::new())?.as_bytes())
    }

    fn follow_in_proc(&mut self, name: &[u8]) -> Result<()> {
        let thread = self.call.thread;
        if !matches!(name, b"self" | b"thread-self") {
            self.require_own_process()?;
            self.here = fs::openat(&self.here, name, HANDLE, Mode::empty())?;
            return Ok(());
        }
        // Its `fd` folder may be closed to other processes.
        let number =
            self.ahead.get(1).and_then(|number| str::from_utf8(number).ok()?.parse::<u16>().ok());
        if let Some(number) =
            number.filter(|_| self.ahead[0] == b"fd" && (self.ahead.len() > 2 || self.follows_last))
            && let Ok(file) = thread.handle_on(number.into())
        {
            self.ahead.drain(..2);
            self.here = file;
            return Ok(());
        }
        let task = if name == b"self" { String::new() } else { format!("/task/{}", thread.id) };
        self.prepend(format!("{}{task}", thread.process()?).as_bytes())
    }

    /// This process may follow the links of others that the caller may not: its own, and under
    /// Landlock ABI 1 the host's.
    fn require_own_process(&self) -> Result<()> {
        let here = self.call.handles.locate(&self.here, &Facts::of(&self.here)?)?;
        let inside = here.path().and_then(|path| path.strip_prefix("/proc").ok());
        let first = inside.ok_or(Errno::ACCESS)?.iter().next();
        match first.and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?)) {
            Some(process) if !self.call.surroundings.processes.contains(process) => {
                Err(Errno::ACCESS)
            }
            _ => Ok(()),
        }
    }

    fn prepend(&mut self, text: &[u8]) -> Result<()> {
        if text.starts_with(b"/") {
            self.here = Self::root(self.call, self.lookup)?;
        }
        self.ends_in_slash |= self.ahead.is_empty() && text.ends_with(b"/");
        components(text).rev().for_each(|name| self.ahead.push_front(name.to_vec()));
        Ok(())
    }

    /// A mask stops the walk before any rule is consulted, so the report is made here.
    fn explain(&self, errno: Errno, name: &[u8]) {
        let locate = || self.call.handles.locate(&self.here, &Facts::of(&self.here)?);
        if errno == Errno::ACCESS
            && let Ok(here) = locate()
            && self.call.hides(&here)
        {
            let whole = self
                .ahead
                .iter()
                .fold(here.join(as_path(name)), |path, name| path.join(as_path(name)));
            let _ = self.call.permit(self.lookup.usage, &whole, None, || Ok(()));
        }
    }
}
