//! Opening and creating files.

use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::Use;
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::changes::{Coming, until_settled};
use super::decide::own_terminal;
use super::lookup::{Found, Lookup};
use super::own_copy::Content;
use crate::plan::{WatchedReads, abi};
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, HANDLE, Object, is_in_proc, path_of};
use crate::supervisor::operation::{Named, Span};
use crate::supervisor::reply::{Effect, Reply};
use crate::sys::descriptors::terminal_number;

const WRITING: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::TRUNC);
const ONLY_NEW: OFlags = OFlags::CREATE.union(OFlags::EXCL);
/// The size of `struct open_how`, and the most that the kernel reads of a newer one.
const OPEN_HOW: u64 = 24;
const LARGEST_OPEN_HOW: u64 = 4096;
/// The files in a process's `/proc` folder that debuggers and runtimes write to.
const PROCESS_SETTINGS: [&str; 7] =
    ["mem", "comm", "oom_score_adj", "oom_adj", "coredump_filter", "clear_refs", "timerslack_ns"];

impl Call<'_> {
    pub(crate) fn open(&self, at: Named, flags: u32, mode: u32) -> Result<Reply> {
        self.open_named(
            at,
            OFlags::from_bits_retain(flags),
            Mode::from(mode),
            ResolveFlags::empty(),
        )
    }

    pub(crate) fn open_as_described(&self, at: Named, how: Span) -> Result<Reply> {
        // The kernel has the right error for what is malformed or newer, and stays on guard.
        if !(OPEN_HOW..=LARGEST_OPEN_HOW).contains(&how.length) {
            return Ok(Reply::Continue);
        }
        let bytes = self.thread.bytes(how)?;
        let (known, newer) = bytes.split_at(OPEN_HOW as usize);
        let [flags, mode, resolve] =
            std::array::from_fn(|index| u64::from_ne_bytes(known.as_chunks().0[index]));
        let is_foreign = newer.iter().any(|byte| *byte != 0) || (flags | mode) >> 32 != 0;
        let (flags, mode) = (OFlags::from_bits_retain(flags as u32), mode as u32);
        let (mode, resolve) =
            (Mode::from_bits_retain(mode), ResolveFlags::from_bits_retain(resolve));
        let is_unwatched = self.limits().watched_reads == WatchedReads::None;
        if is_foreign || (is_unwatched && usage(flags) == Use::Read) {
            return Ok(Reply::Continue);
        }
        // It checks the description before it finds that there is no path.
        if let Err(errno @ (Errno::INVAL | Errno::AGAIN)) =
            fs::openat2(fs::CWD, "", flags, mode, resolve)
        {
            return Err(errno);
        }
        self.open_named(at, flags, mode, resolve)
    }

    fn open_named(
        &self,
        at: Named,
        flags: OFlags,
        mode: Mode,
        resolve: ResolveFlags,
    ) -> Result<Reply> {
        if flags.contains(OFlags::PATH) {
            return Ok(Reply::Continue);
        }
        let creates = flags.contains(OFlags::CREATE);
        let lookup = self.lookup(at, usage(flags)).map(|it| Lookup { resolve, creates, ..it });
        let is_ordinary = |lookup: &Lookup| self.is_ordinary_read(lookup, flags);
        if usage(flags) == Use::Read && lookup.as_ref().map_or(!self.performs_reads(), is_ordinary)
        {
            return Ok(Reply::Continue);
        }
        // The kernel checks the flags, and finds a number for the file, before it follows the path.
        lookup.and_then(|lookup| self.open_path(&lookup, flags, mode)).map_err(|errno| match () {
            () if fs::open("", flags, mode).is_err_and(|it| it == Errno::INVAL) => Errno::INVAL,
            () if !self.thread.has_room_for_file() => Errno::MFILE,
            () => errno,
        })
    }

    fn open_path(&self, lookup: &Lookup, flags: OFlags, mode: Mode) -> Result<Reply> {
        if flags.contains(OFlags::CREATE | OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        }
        if lookup.creates && lookup.text.ends_with(b"/") && lookup.split().is_some() {
            return Facts::at(self.entry(lookup)?.folder, ".").and(Err(Errno::ISDIR));
        }
        if flags.intersects(WRITING)
            && let Some(location) = self.in_known_granted_folder(lookup)
            && (flags.contains(ONLY_NEW) || self.is_absent_or_ordinary(lookup))
            && self.may_continue(flags)?
        {
            self.before_change(&location, Coming::Write);
            return Ok(Reply::Continue);
        }
        if flags.contains(ONLY_NEW) {
            return self.create(lookup, self.entry(lookup)?, flags, mode);
        }
        until_settled(|| {
            let result = match self.find(lookup, !flags.contains(OFlags::NOFOLLOW)) {
                // Reading is Landlock's business, and it has the right error.
                Err(_) if usage(flags) == Use::Read && !self.performs_reads() => {
                    Ok(Reply::Continue)
                }
                Err(errno) => Err(errno),
                Ok(Found::Object(object)) => self.open_existing(lookup, object, flags, mode),
                Ok(Found::Absent(_)) if !flags.contains(OFlags::CREATE) => Err(Errno::NOENT),
                Ok(Found::Absent(entry)) => self.create(lookup, entry, flags, mode),
            };
            result.map_err(|errno| if errno == Errno::EXIST { Errno::STALE } else { errno })
        })
    }

    /// Whether opening it can neither lead elsewhere nor change a shared file.
    fn is_absent_or_ordinary(&self, lookup: &Lookup) -> bool {
        match self.glance(lookup.folder, &lookup.text) {
            Ok(facts) => facts.kind.is_file() && !self.may_be_shared(&facts),
            Err(errno) => errno == Errno::NOENT,
        }
    }

    fn create(&self, lookup: &Lookup, entry: Entry, flags: OFlags, mode: Mode) -> Result<Reply> {
        self.permit_making(Use::Replace, &entry)?;
        self.before_change(&entry.location, Coming::Write);
        if self.leaves_entry_to_kernel(lookup, &entry) && self.may_continue(flags)? {
            return Ok(Reply::Continue);
        }
        let (folder, name) = (&entry.folder, &entry.name[..]);
        let only_new = own(flags) | OFlags::EXCL;
        let create = || self.perform_creation(|| fs::openat(folder, name, only_new, mode));
        let file = self.claiming(&[&entry], create)?;
        Ok(hand_over(file, flags, Effect::Created(entry)))
    }

    fn open_existing(
        &self,
        lookup: &Lookup,
        object: Object,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Reply> {
        let Object { file, facts, location } = &object;
        let identity = facts.identity;
        match facts.kind {
            FileType::Directory if flags.contains(OFlags::TMPFILE) => {
                return self.open_unnamed(&object, flags, mode);
            }
            FileType::Directory if usage(flags) != Use::Read => return Err(Errno::ISDIR),
            FileType::Directory => {}
            _ if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            FileType::Symlink => return Err(Errno::LOOP),
            FileType::Socket => return Err(Errno::NXIO),
            _ => {}
        }
        if !flags.intersects(WRITING) {
            return self.open_for_reading(object, flags);
        }
        let path = location.path().unwrap_or(Path::new(""));
        let is_sharing = self.runs.iter().any(|run| run.limits().shares_host);
        if is_sharing && !self.is_restricted && is_multiplexer(path) {
            return self.new_terminal(file, flags);
        }
        let is_setting = path.starts_with("/proc") && self.is_process_setting(path);
        if !is_setting {
            self.permit(Use::Modify, location, Some(facts), || self.may_write(file))?;
            self.before_changing(&object, Coming::Write)?;
        }
        let is_inherited =
            self.runs.iter().any(|run| run.terms.inherited.contains(&facts.identity));
        let object = if self.may_be_shared(facts) && !is_inherited {
            self.may_write(file)?;
            let is_emptied = flags.contains(OFlags::TRUNC);
            self.unshared(object, if is_emptied { Content::Doomed } else { Content::Kept })?
        } else {
            object
        };
        // Through a descriptor's link in `/proc`, the kernel would still reach the shared file.
        let is_copy = object.facts.identity != identity;
        if !is_copy
            && self.leaves_opening_to_kernel(&object.location, &object.facts)
            && self.may_continue(flags)?
        {
            return Ok(Reply::Continue);
        }
        // There, what a file allows depends on who opens it.
        let is_in_proc = is_in_proc(&object.file)?;
        if is_in_proc && self.is_restricted {
            return self.may_continue(flags).map(|_| Reply::Continue);
        }
        if is_in_proc && !is_setting {
            return Err(Errno::ACCESS);
        }
        let named = (flags.contains(OFlags::NOFOLLOW) && !self.is_restricted)
            .then(|| self.entry(lookup).ok());
        self.reopen_for_writing(object, named.flatten(), flags, is_in_proc)
    }

    fn reopen_for_writing(
        &self,
        object: Object,
        named: Option<Entry>,
        flags: OFlags,
        is_in_proc: bool,
    ) -> Result<Reply> {
        let Object { file, facts, location } = object;
        let reopening = own(flags) - OFlags::CREATE - OFlags::NOFOLLOW;
        if facts.kind.is_file() {
            // Landlock judges the emptying for a sandbox of the caller's, and must do so first.
            let empties_later = flags.contains(OFlags::TRUNC) && !self.is_restricted && !is_in_proc;
            let first = if empties_later { reopening - OFlags::TRUNC } else { reopening };
            let handles = self.handles;
            let reopen = |flags: OFlags| {
                let flags = flags | OFlags::NONBLOCK;
                let by_handle = || handles.reopen(&file, flags);
                self.perform(|| {
                    open_by_name(named.as_ref(), &facts, flags).unwrap_or_else(by_handle)
                })
            };
            let can_write = [OFlags::WRONLY, OFlags::RDWR].contains(&(flags & OFlags::ACCMODE));
            let writer = (empties_later && !can_write).then(|| reopen(own(OFlags::WRONLY)));
            match writer.transpose().and_then(|writer| Ok((writer, reopen(first)?))) {
                // The holder of a lease has to give it up first.
                Err(Errno::AGAIN) if !flags.contains(OFlags::NONBLOCK) => {}
                opened => {
                    let (writer, opened) = opened?;
                    fs::fcntl_setfl(&opened, reopening)?;
                    let effect = if empties_later { Effect::Empties(writer) } else { Effect::None };
                    return Ok(hand_over(opened, flags, effect));
                }
            }
        }
        if self.is_restricted {
            // No signal could interrupt the thread that waits within the caller's sandbox.
            return self.may_continue(flags).map(|_| Reply::Continue);
        }
        // The other end of a pipe would notice that it was opened.
        if !self.thread.has_room_for_file() {
            return Err(Errno::MFILE);
        }
        self.confirm()?;
        let path = location.path().unwrap_or(Path::new(""));
        let file = self.runs.iter().find_map(|run| own_terminal(run, path)).unwrap_or(file);
        Ok(Reply::Later(Box::new(move || {
            let by_handle = || fs::open(path_of(&file), reopening, Mode::empty());
            let opened =
                open_by_name(named.as_ref(), &facts, reopening).unwrap_or_else(by_handle)?;
            Ok(hand_over(opened, flags, Effect::None))
        })))
    }

    fn open_unnamed(&self, folder: &Object, flags: OFlags, mode: Mode) -> Result<Reply> {
        if !self.lets_write(&folder.location, &folder.facts) {
            self.permit(Use::Modify, &folder.location, None, || self.may_write(&folder.file))?;
        }
        if self.leaves_opening_to_kernel(&folder.location, &folder.facts)
            && self.may_continue(flags)?
        {
            return Ok(Reply::Continue);
        }
        let file = self.perform_creation(|| fs::openat(&folder.file, ".", own(flags), mode))?;
        Ok(hand_over(file, flags, Effect::None))
    }

    /// Whether Landlock judges all that an open with `flags` does, to whatever it may reach.
    fn may_continue(&self, flags: OFlags) -> Result<bool> {
        let access = flags & OFlags::ACCMODE;
        let only_truncates = access == OFlags::RDONLY && flags.contains(OFlags::TRUNC);
        // Both bits together open a file for neither reading nor writing.
        let is_judged = access != OFlags::ACCMODE
            && !(access == OFlags::RDONLY && self.performs_reads())
            && !(only_truncates && self.limits().landlock < abi::TRUNCATE);
        if self.is_restricted && !is_judged { Err(Errno::ACCESS) } else { Ok(is_judged) }
    }

    fn new_terminal(&self, multiplexer: &OwnedFd, flags: OFlags) -> Result<Reply> {
        let master =
            self.handles.reopen(multiplexer, own(flags) - OFlags::CREATE - OFlags::NOFOLLOW)?;
        let path = format!("/dev/pts/{}", terminal_number(&master)?);
        for run in self.runs {
            let terminals = &mut run.owned().terminals;
            terminals.retain(|handle| Facts::of(handle).is_ok_and(|facts| facts.links > 0));
            terminals.push(fs::open(&path, HANDLE, Mode::empty())?);
        }
        Ok(hand_over(master, flags, Effect::None))
    }

    /// Whether `path` is a setting of a process that the caller may control.
    pub(super) fn is_process_setting(&self, path: &Path) -> bool {
        let names: Vec<_> =
            path.iter().skip(2).map(|name| name.to_str().unwrap_or_default()).collect();
        let ([process, setting] | [process, "task", _, setting]) = names[..] else { return false };
        let Some(process) = process.parse().ok().and_then(rustix::process::Pid::from_raw) else {
            return false;
        };
        // Which of a nested run's neighbours it may debug, only the kernel knows.
        let is_within_reach = || match self.runs {
            [_] => self.surroundings.processes.contains(process),
            _ => self.thread.process() == Ok(process),
        };
        PROCESS_SETTINGS.contains(&setting) && is_within_reach()
    }
}

/// A file shows `O_NOFOLLOW` among its flags only if it was opened by a name. `None` if that name
/// does not lead to the `checked` file, in which case nothing has been changed.
fn open_by_name(named: Option<&Entry>, checked: &Facts, flags: OFlags) -> Option<Result<OwnedFd>> {
    let is_checked = |facts: Result<Facts>| facts.is_ok_and(|it| it.identity == checked.identity);
    let entry = named.filter(|entry| is_checked(entry.facts()))?;
    let flags = (flags - OFlags::TRUNC) | OFlags::NOFOLLOW;
    match fs::openat(&entry.folder, entry.bare_name(), flags, Mode::empty()) {
        Ok(file) => is_checked(Facts::of(&file)).then_some(Ok(file)),
        Err(Errno::INTR) => Some(Err(Errno::INTR)),
        Err(_) => None,
    }
}

/// Whether opening `path` makes a new terminal.
pub(super) fn is_multiplexer(path: &Path) -> bool {
    ["/dev/ptmx", "/dev/pts/ptmx"].map(Path::new).contains(&path)
}

fn usage(flags: OFlags) -> Use {
    if flags.intersects(WRITING | OFlags::CREATE) { Use::Modify } else { Use::Read }
}

/// The caller's flags, for opening in this process.
fn own(flags: OFlags) -> OFlags {
    flags | OFlags::CLOEXEC | OFlags::NOCTTY
}

fn hand_over(file: OwnedFd, flags: OFlags, effect: Effect) -> Reply {
    Reply::Descriptor { file, closes_on_exec: flags.contains(OFlags::CLOEXEC), effect }
}
