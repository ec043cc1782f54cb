//! Resolving a path one name at a time, since `/proc/self` must mean the caller.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::lookup::{Found, Lookup, as_path, components};
use crate::supervisor::call::Call;
use crate::supervisor::handles::{
    Entry, Facts, HANDLE, Identity, Location, Object, is_in_proc, open_plainly,
};

const MOST_LINKS: u32 = 40;
const SCOPED: ResolveFlags = ResolveFlags::BENEATH.union(ResolveFlags::IN_ROOT);

pub(super) struct Walk<'a> {
    call: &'a Call<'a>,
    lookup: &'a Lookup,
    here: Place,
    /// The folder that was left for `here`, with the name that was taken in it.
    came_by: Option<(Place, Vec<u8>)>,
    /// Under `RESOLVE_BENEATH` and `RESOLVE_IN_ROOT`, the folder that must not be left.
    top: Option<OwnedFd>,
    /// The folders from `top` down to above `here`.
    trail: Vec<Identity>,
    ahead: VecDeque<Vec<u8>>,
    ends_in_slash: bool,
    follows_last: bool,
    links: u32,
}

struct Place {
    file: OwnedFd,
    facts: Facts,
}

impl Place {
    fn at(file: OwnedFd) -> Result<Self> {
        Ok(Self { facts: Facts::of(&file)?, file })
    }
}

impl<'a> Walk<'a> {
    pub(super) fn new(call: &'a Call<'a>, lookup: &'a Lookup) -> Result<Self> {
        let is_absolute = *lookup.text.first().ok_or(Errno::NOENT)? == b'/';
        let start = match is_absolute && !lookup.resolve.contains(ResolveFlags::IN_ROOT) {
            true if lookup.resolve.contains(ResolveFlags::BENEATH) => return Err(Errno::XDEV),
            true => open_plainly("/", OFlags::empty())?,
            false => call.thread.handle_on(lookup.folder)?,
        };
        let here = Place::at(start)?;
        if !here.facts.kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        Ok(Self {
            call,
            lookup,
            top: lookup.resolve.intersects(SCOPED).then(|| copy_of(&here.file)).transpose()?,
            here,
            came_by: None,
            trail: Vec::new(),
            ahead: components(&lookup.text).map(<[u8]>::to_vec).collect(),
            ends_in_slash: lookup.text.ends_with(b"/"),
            follows_last: false,
            links: 0,
        })
    }

    pub(super) fn last_entry(mut self) -> Result<Entry> {
        while self.ahead.len() > 1 {
            self.step(true)?;
        }
        let name = self.ahead.pop_front().unwrap_or_else(|| b".".to_vec());
        self.entry_here(name)
    }

    pub(super) fn end(mut self, follows: bool) -> Result<Found> {
        self.follows_last = follows;
        while let Some(name) = self.ahead.front().cloned() {
            let is_last = self.ahead.len() == 1;
            if is_last && self.ends_in_slash && self.lookup.creates && name != b"." && name != b".."
            {
                return Facts::at(&self.here.file, ".").and(Err(Errno::ISDIR));
            }
            match self.step(follows || !is_last || self.ends_in_slash) {
                Err(Errno::NOENT) if is_last => return self.entry_here(name).map(Found::Absent),
                result => result?,
            }
        }
        if self.ends_in_slash && !self.here.facts.kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        // Only a folder can be placed by its handle alone, whatever the length of its path.
        let location = match self.came_by.as_ref().filter(|_| !self.here.facts.kind.is_dir()) {
            Some((folder, name)) => self.locate(folder)?.join(as_path(name)),
            None => self.locate(&self.here)?,
        };
        Ok(Found::Object(Object { file: self.here.file, facts: self.here.facts, location }))
    }

    fn locate(&self, place: &Place) -> Result<Location> {
        self.call.handles.locate(&place.file, &place.facts)
    }

    fn entry_here(self, mut name: Vec<u8>) -> Result<Entry> {
        if !self.here.facts.kind.is_dir() {
            return Err(Errno::NOTDIR);
        }
        let location = self.locate(&self.here)?.join(as_path(&name));
        name.extend(self.ends_in_slash.then_some(b'/'));
        Ok(Entry { folder: self.here.file, name, location, is_plain: false })
    }

    fn step(&mut self, follows: bool) -> Result<()> {
        let Some(name) = self.ahead.pop_front() else { return Ok(()) };
        let next = fs::openat(&self.here.file, &name[..], HANDLE | OFlags::NOFOLLOW, Mode::empty());
        let next = Place::at(next.inspect_err(|errno| self.explain(*errno, &name))?)?;
        match &name[..] {
            b"." => Ok(()),
            b".." => self.ascend(next),
            _ if follows && next.facts.kind.is_symlink() => self.follow(&next, &name),
            _ => {
                self.trail.push(self.here.facts.identity);
                self.came_by = Some((self.move_to(next)?, name));
                Ok(())
            }
        }
    }

    /// Returns the place that was left.
    fn move_to(&mut self, next: Place) -> Result<Place> {
        if self.forbids(ResolveFlags::NO_XDEV) && next.facts.mount != self.here.facts.mount {
            return Err(Errno::XDEV);
        }
        self.came_by = None;
        Ok(std::mem::replace(&mut self.here, next))
    }

    fn forbids(&self, any: ResolveFlags) -> bool {
        self.lookup.resolve.intersects(any)
    }

    fn ascend(&mut self, parent: Place) -> Result<()> {
        match self.trail.pop() {
            None if self.forbids(ResolveFlags::BENEATH) => Err(Errno::XDEV),
            None if self.forbids(ResolveFlags::IN_ROOT) => Ok(()),
            // The folder was moved meanwhile, perhaps out of the scope.
            Some(above) if self.forbids(SCOPED) && above != parent.facts.identity => {
                Err(Errno::AGAIN)
            }
            _ => self.move_to(parent).map(drop),
        }
    }

    fn follow(&mut self, link: &Place, name: &[u8]) -> Result<()> {
        self.links += 1;
        if self.links > MOST_LINKS || self.forbids(ResolveFlags::NO_SYMLINKS) {
            return Err(Errno::LOOP);
        }
        if is_in_proc(&self.here.file)? {
            if matches!(name, b"self" | b"thread-self") {
                return self.follow_to_caller(name);
            }
            if let Some(process) = self.process_here()? {
                return self.follow_in_process(process, name);
            }
        }
        // As `fs.protected_symlinks` has it, for a link at the end of a path.
        let folder = self.here.facts;
        let trusted = [folder.owner, rustix::process::geteuid().as_raw()];
        if self.ahead.is_empty()
            && folder.mode.contains(Mode::SVTX | Mode::WOTH)
            && !trusted.contains(&link.facts.owner)
        {
            return Err(Errno::ACCESS);
        }
        self.prepend(fs::readlinkat(&link.file, "", Vec::new())?.as_bytes())
    }

    fn follow_to_caller(&mut self, name: &[u8]) -> Result<()> {
        let thread = self.call.thread;
        // Its `fd` folder may be closed to other processes.
        let number =
            self.ahead.get(1).and_then(|number| str::from_utf8(number).ok()?.parse::<u16>().ok());
        let is_followed = self.ahead.len() > 2 || self.follows_last;
        if let Some(number) = number.filter(|_| self.ahead[0] == b"fd" && is_followed)
            && let Ok(file) = thread.handle_on(number.into())
        {
            self.ahead.drain(..2);
            return self.jump(file);
        }
        let task = if name == b"self" { String::new() } else { format!("/task/{}", thread.id) };
        self.prepend(format!("{}{task}", thread.process()?).as_bytes())
    }

    /// The process whose folder in `/proc` the walk is in.
    fn process_here(&self) -> Result<Option<Pid>> {
        let here = self.locate(&self.here)?;
        let inside = here.path().and_then(|path| path.strip_prefix("/proc").ok());
        let first = inside.ok_or(Errno::ACCESS)?.iter().next();
        Ok(first.and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?)))
    }

    /// This process may follow the links of others that the caller may not: its own, and under
    /// Landlock ABI 1 the host's.
    fn follow_in_process(&mut self, process: Pid, name: &[u8]) -> Result<()> {
        if !self.call.surroundings.processes.contains(process) {
            return Err(Errno::ACCESS);
        }
        self.jump(fs::openat(&self.here.file, name, HANDLE, Mode::empty())?)
    }

    /// Takes one of the links in `/proc` that lead to an open file rather than to a path.
    fn jump(&mut self, file: OwnedFd) -> Result<()> {
        if self.forbids(ResolveFlags::NO_MAGICLINKS) {
            return Err(Errno::LOOP);
        }
        if self.forbids(SCOPED) {
            return Err(Errno::XDEV);
        }
        self.move_to(Place::at(file)?).map(drop)
    }

    fn prepend(&mut self, text: &[u8]) -> Result<()> {
        if text.starts_with(b"/") {
            let root = match &self.top {
                _ if self.forbids(ResolveFlags::BENEATH) => return Err(Errno::XDEV),
                Some(top) => copy_of(top)?,
                None => open_plainly("/", OFlags::empty())?,
            };
            self.trail.clear();
            self.move_to(Place::at(root)?)?;
        }
        self.ends_in_slash |= self.ahead.is_empty() && text.ends_with(b"/");
        components(text).rev().for_each(|name| self.ahead.push_front(name.to_vec()));
        Ok(())
    }

    /// A mask stops the walk before any rule is consulted, so the report is made here.
    fn explain(&self, errno: Errno, name: &[u8]) {
        if errno == Errno::ACCESS
            && let Ok(here) = self.locate(&self.here)
            && self.call.hides(&here)
        {
            let rest = self.ahead.iter().map(|name| as_path(name));
            let whole = rest.fold(here.join(as_path(name)), |path, name| path.join(name));
            let _ = self.call.permit(self.lookup.usage, &whole, None, || Ok(()));
        }
    }
}

fn copy_of(file: &OwnedFd) -> Result<OwnedFd> {
    rustix::io::fcntl_dupfd_cloexec(file, 0)
}
