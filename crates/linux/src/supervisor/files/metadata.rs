//! Changing modes, owners, times, attributes and lengths.
//!
//! Landlock covers none of these but the last, so they are never left to the kernel.

use std::os::fd::OwnedFd;

use hedgerow_policy::Use;
use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use crate::plan::abi;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Facts, Object, path_of};
use crate::supervisor::operation::{Change, Precision, Span, Subject};
use crate::supervisor::reply::Reply;

const LARGEST_ATTRIBUTE: u64 = 1 << 16;
const NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };

impl Call<'_> {
    pub(crate) fn change(&self, subject: Subject, change: Change) -> Result<Reply> {
        if let (Subject::Descriptor(number @ 0..), Change::Times(..)) = (subject, change)
            && let Some(file) = self.opened_for_writing(number)
        {
            self.confirm()?;
            return self.apply(change, &file, FileType::RegularFile).map(|()| Reply::Value(0));
        }
        let object = self.subject(subject)?;
        let Object { file, facts, location } = &object;
        let user = rustix::process::geteuid();
        let is_owner = || {
            if user.is_root() || user.as_raw() == facts.owner { Ok(()) } else { Err(Errno::PERM) }
        };
        let would_work = || match change {
            Change::Times(0, _) => is_owner().or_else(|_| self.may_write(file)),
            Change::Owner(owner, _)
                if !user.is_root() && ![u32::MAX, facts.owner].contains(&owner) =>
            {
                Err(Errno::PERM)
            }
            Change::Mode(_) | Change::Owner(..) | Change::Times(..) => is_owner(),
            Change::Length(_) if facts.kind.is_dir() => Err(Errno::ISDIR),
            _ => self.may_write(file),
        };
        match change {
            // `touch /dev/null` is common, and changes nothing that matters.
            Change::Times(0, _) if facts.kind.is_char_device() => {
                return self
                    .permit(Use::Modify, location, Some(facts), would_work)
                    .map(|()| Reply::Value(0));
            }
            Change::Length(_) => self.permit(Use::Modify, location, Some(facts), would_work)?,
            _ => self.permit(Use::Modify, location, None, would_work)?,
        }
        if matches!(change, Change::Length(_))
            && self.is_restricted
            && self.limits().landlock >= abi::TRUNCATE
        {
            return Ok(Reply::Continue);
        }
        self.confirm()?;
        if let (Change::Length(length @ 0..), FileType::RegularFile) = (change, facts.kind) {
            // Opening waits for the holder of a lease.
            return Ok(Reply::Later(Box::new(move || {
                let flags = OFlags::WRONLY | OFlags::CLOEXEC;
                let opened = fs::open(path_of(&object.file), flags, Mode::empty())?;
                fs::ftruncate(opened, length as u64).map(|()| Reply::Value(0))
            })));
        }
        self.apply(change, file, facts.kind).map(|()| Reply::Value(0))
    }

    /// The file `number`, if the command opened it for writing. That was permitted, so it need
    /// not be located again: unpacking an archive sets the times of every file.
    fn opened_for_writing(&self, number: i32) -> Option<OwnedFd> {
        let file = self.thread.take(number).ok()?;
        let (access, facts) =
            (fs::fcntl_getfl(&file).ok()? & OFlags::ACCMODE, Facts::of(&file).ok()?);
        let is_inherited =
            self.runs.iter().any(|run| run.terms.inherited.contains(&facts.identity));
        let is_writable = [OFlags::WRONLY, OFlags::RDWR].contains(&access);
        (is_writable && facts.kind.is_file() && !is_inherited).then_some(file)
    }

    fn subject(&self, subject: Subject) -> Result<Object> {
        match subject {
            Subject::Path(_, flags)
                if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 =>
            {
                Err(Errno::INVAL)
            }
            Subject::Path(named, flags) => self.object(named, flags),
            Subject::Descriptor(..0) => Err(Errno::BADF),
            Subject::Descriptor(number) if !self.limits().takes_descriptors => {
                self.identify(self.thread.handle_on(number)?)
            }
            Subject::Descriptor(number) => {
                let file = self.thread.take(number)?;
                if fs::fcntl_getfl(&file)?.contains(OFlags::PATH) {
                    Err(Errno::BADF)
                } else {
                    self.identify(file)
                }
            }
        }
    }

    fn apply(&self, change: Change, file: &OwnedFd, kind: FileType) -> Result<()> {
        match change {
            Change::Mode(_) if kind.is_symlink() => Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => fs::chmodat(
                &self.handles.own,
                DecInt::from_fd(file),
                Mode::from(mode),
                AtFlags::empty(),
            ),
            Change::Owner(owner, group) => {
                let wanted = |id| (id != u32::MAX).then_some(id);
                fs::chownat(
                    file,
                    "",
                    wanted(owner).map(Uid::from_raw),
                    wanted(group).map(Gid::from_raw),
                    AtFlags::EMPTY_PATH,
                )
                // A user namespace knows no other ids. Outside, they are known but not permitted.
                .map_err(|errno| if errno == Errno::INVAL { Errno::PERM } else { errno })
            }
            Change::Times(start, precision) => {
                let [last_access, last_modification] = self.times(start, precision)?;
                fs::utimensat(
                    file,
                    "",
                    &Timestamps { last_access, last_modification },
                    AtFlags::EMPTY_PATH,
                )
            }
            Change::Length(_) if kind.is_dir() => Err(Errno::ISDIR),
            Change::Length(_) => Err(Errno::INVAL),
            Change::SetAttribute { size, .. } if size > LARGEST_ATTRIBUTE => Err(Errno::TOOBIG),
            Change::SetAttribute { name, value, size, flags } => {
                let value = self.thread.bytes(Span { start: value, length: size })?;
                fs::setxattr(
                    path_of(file),
                    self.thread.text(name)?,
                    &value,
                    XattrFlags::from_bits_retain(flags),
                )
            }
            Change::RemoveAttribute { name } => {
                fs::removexattr(path_of(file), self.thread.text(name)?)
            }
        }
    }

    fn times(&self, start: u64, precision: Precision) -> Result<[Timespec; 2]> {
        let time = |seconds: u64, nanoseconds: u64| Timespec {
            tv_sec: seconds as i64,
            tv_nsec: nanoseconds as i64,
        };
        match precision {
            _ if start == 0 => Ok([NOW; 2]),
            Precision::Seconds => Ok(self.thread.words(start)?.map(|seconds| time(seconds, 0))),
            Precision::Microseconds => match self.thread.words(start)? {
                [accessed, a @ ..1_000_000, modified, m @ ..1_000_000] => {
                    Ok([time(accessed, a * 1000), time(modified, m * 1000)])
                }
                _ => Err(Errno::INVAL),
            },
            Precision::Nanoseconds => {
                let [accessed, a, modified, m] = self.thread.words(start)?;
                Ok([time(accessed, a), time(modified, m)])
            }
        }
    }
}
