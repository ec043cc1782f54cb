//! Opens for reading, which most runs with mounts do not watch at all.
//!
//! Landlock hides what lies outside the roots, so most reads can simply go on. The supervisor
//! steps in for a file that has no grant, and for every file if a root holds something hidden.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hedgerow_policy::{Access, Reason, Use};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::decide::own_terminal;
use super::lookup::Lookup;
use crate::holders::{age, change_time, is_draft_of_a_credential, may_be_since_launch};
use crate::plan::WatchedReads;
use crate::plan::reading::is_holder;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Facts, Object, open_plainly, path_of};
use crate::supervisor::reply::Reply;
use crate::supervisor::run::{SHARED_MEMORY, SupervisedRun};
use crate::tree::terminal_of;

/// A name that is gone sooner than this may be that of a credential on its way to being renamed.
const SETTLED: Duration = Duration::from_millis(100);
/// What anyone may read of any process.
const PUBLIC_PROCESS_FILES: [&str; 8] =
    ["stat", "statm", "status", "cmdline", "comm", "cgroup", "limits", "task"];

impl Call<'_> {
    /// Whether no read may go on, since the caller could swap a hidden path in.
    pub(super) fn performs_reads(&self) -> bool {
        self.limits().watched_reads == WatchedReads::Performed
    }

    /// Whether a read can be left to Landlock without even resolving its path.
    pub(super) fn is_ordinary_read(&self, lookup: &Lookup, flags: OFlags) -> bool {
        let relative = lookup.text.strip_prefix(b"./").unwrap_or(&lookup.text);
        match self.limits().watched_reads {
            WatchedReads::None => true,
            WatchedReads::Listings if flags.contains(OFlags::DIRECTORY) => false,
            WatchedReads::Plain | WatchedReads::Listings => !matches!(relative, [b'/' | b'.', ..]),
            WatchedReads::All | WatchedReads::Performed => false,
        }
    }

    pub(super) fn open_for_reading(&self, object: Object, flags: OFlags) -> Result<Reply> {
        let path = object.location.path().unwrap_or(Path::new(""));
        if let Some(copy) = self.substitute_for(path) {
            return self.hand_over_file(&copy, flags);
        }
        self.permit(Use::Read, &object.location, None, || Ok(()))?;
        let is_file = object.facts.kind.is_file();
        match self.age_of_ungranted(path).filter(|_| is_file) {
            Some(age) if age < SETTLED && !self.is_restricted => {
                let path = path.to_owned();
                return Ok(Reply::Later(Box::new(move || {
                    std::thread::sleep(SETTLED - age);
                    reopen_slowly(&open_plainly(&path, OFlags::empty())?, flags)
                })));
            }
            None if !self.performs_reads() => return Ok(Reply::Continue),
            _ => {}
        }
        if self.is_kept_from_the_command(&object, path) {
            return Err(Errno::ACCESS);
        }
        let file = match object.facts.kind {
            FileType::RegularFile | FileType::Directory => {
                return self.hand_over_file(&object.file, flags);
            }
            _ if path == Path::new("/dev/tty") => self.controlling_terminal(object.file)?,
            _ => object.file,
        };
        if self.is_restricted {
            // Its own sandbox must judge, and no signal could interrupt a wait within that.
            let opened =
                self.perform(|| self.handles.reopen(&file, again(flags) | OFlags::NONBLOCK))?;
            fs::fcntl_setfl(&opened, again(flags))?;
            return Ok(Reply::descriptor(opened, flags.contains(OFlags::CLOEXEC)));
        }
        self.confirm()?;
        Ok(Reply::Later(Box::new(move || reopen_slowly(&file, flags))))
    }

    fn hand_over_file(&self, file: &OwnedFd, flags: OFlags) -> Result<Reply> {
        let handles = self.handles;
        let opened = self.perform(|| handles.reopen(file, again(flags)))?;
        Ok(Reply::descriptor(opened, flags.contains(OFlags::CLOEXEC)))
    }

    /// A handle on the copy that the outermost run shows at `path`, if every run may read that.
    fn substitute_for(&self, path: &Path) -> Option<OwnedFd> {
        let copy = &self.limits().substitutes.iter().find(|it| it.original == path)?.copy;
        let is_hidden_inside = self.runs[1..].iter().any(|run| {
            run.limits().rules.closest(path).is_some_and(|rule| {
                rule.access == Access::Hidden && rule.reason != Reason::Credentials
            })
        });
        let file = open_plainly(copy, OFlags::empty()).ok().filter(|_| !is_hidden_inside)?;
        Facts::of(&file).ok()?.kind.is_file().then_some(file)
    }

    /// How long the file at `path` has been in place, if it may have no grant.
    fn age_of_ungranted(&self, path: &Path) -> Option<Duration> {
        let limits = self.limits();
        let is_virtual = ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top));
        if is_virtual || limits.rules.access(path) == Access::Write {
            return None;
        }
        let is_in_holder =
            |entry: &&Path| entry.parent().is_some_and(|it| is_holder(&limits.rules, it));
        let entry = path.ancestors().find(is_in_holder)?;
        let changed = change_time(&entry.symlink_metadata().ok()?);
        if entry == path {
            // However old, it could be replaced before the kernel gets to open it.
            return Some(if may_be_since_launch(limits, changed) { age(changed) } else { SETTLED });
        }
        may_be_since_launch(limits, changed).then_some(SETTLED)
    }

    /// Whether Landlock, or the kernel's guard of other processes, would have refused the command.
    fn is_kept_from_the_command(&self, Object { facts, .. }: &Object, path: &Path) -> bool {
        let is_opened = |run: &SupervisedRun| {
            let limits = run.limits();
            limits.rules.access(path) == Access::Write
                || limits.devices.iter().any(|device| path.starts_with(device))
                || run.terms.inherited.contains(&facts.identity)
                || own_terminal(run, path).is_some()
        };
        if path.starts_with("/dev") && !path.starts_with(SHARED_MEMORY) && !facts.kind.is_dir() {
            return !self.runs.iter().all(|run| is_opened(run));
        }
        if let Ok(inside) = path.strip_prefix("/proc")
            && let Some(process) = inside.iter().next().and_then(|id| id.to_str()?.parse().ok())
            && let Some(process) = Pid::from_raw(process)
        {
            let is_within_reach = match self.runs {
                [_] => self.surroundings.processes.contains(process),
                _ => self.thread.process() == Ok(process),
            };
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let is_public = PUBLIC_PROCESS_FILES.contains(&name) || name.parse::<u32>().is_ok();
            return !is_within_reach && !is_public;
        }
        let rules = &self.limits().rules;
        rules.access(path) != Access::Write && is_draft_of_a_credential(rules, path)
    }

    /// `/dev/tty` means another terminal to the caller if it has made one of its own.
    fn controlling_terminal(&self, shared: OwnedFd) -> Result<OwnedFd> {
        let device = terminal_of(self.thread.process()?).ok_or(Errno::NXIO)?;
        if terminal_of(rustix::process::getpid()) == Some(device) {
            return Ok(shared);
        }
        let path = PathBuf::from(format!("/dev/pts/{}", fs::minor(device)));
        self.runs.iter().find_map(|run| own_terminal(run, &path)).ok_or(Errno::NXIO)
    }
}

/// The caller's flags, for opening a handle again in this process.
fn again(flags: OFlags) -> OFlags {
    (flags | OFlags::CLOEXEC | OFlags::NOCTTY) - OFlags::CREATE - OFlags::NOFOLLOW
}

fn reopen_slowly(file: &OwnedFd, flags: OFlags) -> Result<Reply> {
    let opened = fs::open(path_of(file), again(flags), Mode::empty())?;
    Ok(Reply::descriptor(opened, flags.contains(OFlags::CLOEXEC)))
}
