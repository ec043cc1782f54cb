//! Opening and creating files.

use std::os::fd::OwnedFd;
use std::path::Path;

use hedgerow_policy::Use;
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::decide::{Actor, own_terminal};
use super::resolve::{Found, Lookup};
use crate::plan::{WatchedReads, abi};
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, HANDLE, Object, is_in_proc, path_of};
use crate::supervisor::operation::{Named, Span};
use crate::supervisor::reply::Reply;
use crate::supervisor::run::SHARED_MEMORY;
use crate::sys::descriptors::terminal_number;

const WRITING: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::TRUNC);
/// The files in a process's `/proc` folder that debuggers and runtimes write to.
const PROCESS_SETTINGS: [&str; 7] =
    ["mem", "comm", "oom_score_adj", "oom_adj", "coredump_filter", "clear_refs", "timerslack_ns"];

impl Call<'_> {
    pub(crate) fn open(&self, at: Named, flags: u32, mode: u32) -> Result<Reply> {
        let flags = OFlags::from_bits_retain(flags);
        if self.is_unwatched(flags) {
            return Ok(Reply::Continue);
        }
        self.open_path(&self.lookup(at, usage(flags))?, flags, Mode::from(mode))
    }

    pub(crate) fn open_as_described(&self, at: Named, how: Span) -> Result<Reply> {
        let [flags, mode, resolve] = self.thread.words(how.start)?;
        let open_flags = OFlags::from_bits_retain(flags as u32);
        let is_malformed = flags >> 32 != 0 || mode > 0o7777 || (mode != 0 && !creates(open_flags));
        // The kernel has the right error for what is malformed or newer, and stays on guard.
        if how.length != 24 || is_malformed || self.is_unwatched(open_flags) {
            return Ok(Reply::Continue);
        }
        let resolve = ResolveFlags::from_bits_retain(resolve);
        let lookup = Lookup {
            is_rooted: resolve.contains(ResolveFlags::IN_ROOT),
            ..self.lookup(at, usage(open_flags))?
        };
        if !resolve.is_empty() {
            let last = if follows(open_flags) { OFlags::empty() } else { OFlags::NOFOLLOW };
            let start = self.thread.handle_on(at.folder)?;
            match fs::openat2(start, &lookup.text[..], HANDLE | last, Mode::empty(), resolve) {
                Ok(_) | Err(Errno::NOENT | Errno::ACCESS) => {}
                Err(errno) => return Err(errno),
            }
        }
        self.open_path(&lookup, open_flags, Mode::from(mode as u32))
    }

    fn is_unwatched(&self, flags: OFlags) -> bool {
        let is_watched = match self.limits().watched_reads {
            WatchedReads::None => false,
            WatchedReads::Listings => flags.contains(OFlags::DIRECTORY),
            WatchedReads::All => true,
        };
        flags.contains(OFlags::PATH) || (usage(flags) == Use::Read && !is_watched)
    }

    fn open_path(&self, lookup: &Lookup, flags: OFlags, mode: Mode) -> Result<Reply> {
        if flags.contains(OFlags::CREATE | OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        }
        if flags.contains(OFlags::CREATE) && lookup.text.ends_with(b"/") {
            return Err(self.entry(lookup).err().unwrap_or(Errno::ISDIR));
        }
        if flags.contains(OFlags::CREATE)
            && self.is_like_the_last(lookup, flags)
            && self.may_continue(flags)?
        {
            return Ok(Reply::Continue);
        }
        for _ in 0..100 {
            match self.find(lookup, follows(flags)) {
                // Reading is Landlock's business, and it has the right error.
                Err(_) if usage(flags) == Use::Read => return Ok(Reply::Continue),
                Err(errno) => return Err(errno),
                Ok(Found::Object(object)) => return self.open_existing(object, flags, mode),
                Ok(Found::Absent(_)) if !flags.contains(OFlags::CREATE) => {
                    return Err(Errno::NOENT);
                }
                Ok(Found::Absent(entry)) => match self.create(entry, flags, mode) {
                    // Another process was quicker.
                    Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => {}
                    result => return result,
                },
            }
        }
        Err(Errno::EXIST)
    }

    /// Whether the file lies in the granted folder where the thread has just made another. That
    /// spares resolving it, and should the folder have changed since, Landlock still judges.
    fn is_like_the_last(&self, lookup: &Lookup, flags: OFlags) -> bool {
        let is_no_link = |path| !Facts::at(fs::CWD, path).is_ok_and(|it| it.kind.is_symlink());
        lookup.plain.as_deref().filter(|_| !lookup.is_rooted).is_some_and(|path| {
            self.thread.granted_folder.borrow().as_deref() == path.parent()
                && (!follows(flags) || is_no_link(path))
        })
    }

    fn create(&self, entry: Entry, flags: OFlags, mode: Mode) -> Result<Reply> {
        self.permit(Use::Replace, &entry.location, None, || self.may_write(&entry.folder))?;
        if self.changer(&[&entry]) == Actor::Kernel && self.may_continue(flags)? {
            let granted = entry.location.path().filter(|_| !self.is_restricted);
            self.thread.granted_folder.replace(granted.and_then(Path::parent).map(Path::to_owned));
            return Ok(Reply::Continue);
        }
        self.prepare_to_create()?;
        let file = fs::openat(&entry.folder, &entry.name[..], own(flags) | OFlags::EXCL, mode)?;
        self.claim_if_shared(&entry);
        let closes_on_exec = flags.contains(OFlags::CLOEXEC);
        Ok(Reply::Descriptor { file, closes_on_exec, made: Some(entry) })
    }

    fn open_existing(&self, object: Object, flags: OFlags, mode: Mode) -> Result<Reply> {
        let Object { file, facts, location } = &object;
        match facts.kind {
            _ if flags.contains(OFlags::CREATE | OFlags::EXCL) => return Err(Errno::EXIST),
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
            self.permit(Use::Read, location, None, || Ok(()))?;
            return Ok(Reply::Continue);
        }
        let path = location.path().unwrap_or(Path::new(""));
        let is_sharing = self.runs.iter().any(|run| run.limits().shares_host);
        if is_sharing
            && !self.is_restricted
            && ["/dev/ptmx", "/dev/pts/ptmx"].map(Path::new).contains(&path)
        {
            return self.new_terminal(file, flags);
        }
        let is_setting = path.starts_with("/proc") && self.is_process_setting(path);
        if !is_setting {
            self.permit(Use::Modify, location, Some(facts), || self.may_write(file))?;
        }
        if self.opener(location, facts) == Actor::Kernel && self.may_continue(flags)? {
            return Ok(Reply::Continue);
        }
        // There, what a file allows depends on who opens it.
        if !is_setting && is_in_proc(file)? {
            return Err(Errno::ACCESS);
        }
        self.confirm()?;
        let reopening = own(flags) - OFlags::CREATE - OFlags::NOFOLLOW;
        if facts.kind.is_file() {
            match self.handles.reopen(file, reopening | OFlags::NONBLOCK) {
                // The holder of a lease has to give it up first.
                Err(Errno::AGAIN) if !flags.contains(OFlags::NONBLOCK) => {}
                opened => {
                    let opened = opened?;
                    fs::fcntl_setfl(&opened, reopening)?;
                    return Ok(hand_over(opened, flags));
                }
            }
        }
        let terminal = self.runs.iter().find_map(|run| own_terminal(run, path));
        let file = terminal.unwrap_or(object.file);
        Ok(Reply::Later(Box::new(move || {
            Ok(hand_over(fs::open(path_of(&file), reopening, Mode::empty())?, flags))
        })))
    }

    fn open_unnamed(&self, folder: &Object, flags: OFlags, mode: Mode) -> Result<Reply> {
        let is_shared_memory = folder.location.path() == Some(SHARED_MEMORY.as_ref());
        if !is_shared_memory {
            self.permit(Use::Modify, &folder.location, None, || self.may_write(&folder.file))?;
        }
        if self.opener(&folder.location, &folder.facts) == Actor::Kernel
            && self.may_continue(flags)?
        {
            return Ok(Reply::Continue);
        }
        self.prepare_to_create()?;
        Ok(hand_over(fs::openat(&folder.file, ".", own(flags), mode)?, flags))
    }

    /// Whether Landlock judges all that an open with `flags` does, to whatever it may reach.
    fn may_continue(&self, flags: OFlags) -> Result<bool> {
        let access = flags & OFlags::ACCMODE;
        let only_truncates = access == OFlags::RDONLY && flags.contains(OFlags::TRUNC);
        // Both bits together open a file for neither reading nor writing.
        let is_judged = access != OFlags::ACCMODE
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
        Ok(hand_over(master, flags))
    }

    /// Whether `path` is a setting of a process that the caller may control.
    fn is_process_setting(&self, path: &Path) -> bool {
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

fn creates(flags: OFlags) -> bool {
    flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE)
}

fn usage(flags: OFlags) -> Use {
    if flags.intersects(WRITING | OFlags::CREATE) { Use::Modify } else { Use::Read }
}

fn follows(flags: OFlags) -> bool {
    !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL)
}

/// The caller's flags, for opening in this process.
fn own(flags: OFlags) -> OFlags {
    flags | OFlags::CLOEXEC | OFlags::NOCTTY
}

fn hand_over(file: OwnedFd, flags: OFlags) -> Reply {
    Reply::descriptor(file, flags.contains(OFlags::CLOEXEC))
}
