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
use rustix::process::Resource;

use super::changes::{Coming, until_settled};
use super::own_copy::Content;
use crate::plan::abi;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Facts, Object, PRESENT, is_in_proc, path_of};
use crate::supervisor::operation::{Change, Precision, Span, Subject};
use crate::supervisor::reply::Reply;
use crate::sys::threads::soft_limit;
use crate::sys::{kernel, signals};

const LARGEST_ATTRIBUTE: u64 = 1 << 16;
const LONGEST_ATTRIBUTE_NAME: usize = 255;

/// A [`Change`] whose arguments have been copied from the caller.
enum Setting {
    Mode(Mode),
    Owner(Option<Uid>, Option<Gid>),
    /// `None` for the present.
    Times(Option<Timestamps>),
    Length(u64),
    Attribute {
        name: Vec<u8>,
        value: Vec<u8>,
        flags: XattrFlags,
    },
    NoAttribute {
        name: Vec<u8>,
    },
}

impl Call<'_> {
    pub(crate) fn change(&self, subject: Subject, change: Change) -> Result<Reply> {
        let setting = self.setting(change);
        if setting.is_err() && self.finds_subject_first(subject, change) {
            self.subject(subject)?;
        }
        let Some(setting) = setting? else { return Ok(Reply::Value(0)) };
        if let (Subject::Descriptor(number @ 0..), Setting::Times(_)) = (subject, &setting)
            && let Some(file) = self.opened_for_writing(number)
        {
            return self.apply(&setting, &file, FileType::RegularFile).map(|()| Reply::Value(0));
        }
        until_settled(|| self.change_object(self.subject(subject)?, &setting))
    }

    fn change_object(&self, object: Object, setting: &Setting) -> Result<Reply> {
        let Object { facts, location, .. } = &object;
        let would_work = || self.would_apply(setting, &object);
        let coming = match setting {
            // `touch /dev/null` is common, and changes nothing that matters.
            Setting::Times(None) if facts.kind.is_char_device() => {
                self.permit(Use::Modify, location, Some(facts), would_work)?;
                return Ok(Reply::Value(0));
            }
            // Nor does anything keep the times of the links in `/proc`.
            Setting::Times(_) if facts.kind.is_symlink() && is_in_proc(&object.file)? => {
                return would_work().map(|()| Reply::Value(0));
            }
            // No attribute can be set on them, and the kernel has the right error.
            Setting::Attribute { .. } | Setting::NoAttribute { .. }
                if facts.kind.is_symlink() && is_in_proc(&object.file)? =>
            {
                return self.apply(setting, &object.file, facts.kind).map(|()| Reply::Value(0));
            }
            Setting::Length(_) => Coming::Write,
            _ => Coming::Metadata,
        };
        let opened = matches!(coming, Coming::Write).then_some(facts);
        if !matches!(setting, Setting::Mode(mode) if self.is_gits_mode_probe(location, facts, *mode))
        {
            self.permit(Use::Modify, location, opened, would_work)?;
        }
        self.before_changing(&object, coming)?;
        if self.may_be_shared(facts) {
            // The copy will be the user's own, whoever owns the file.
            would_work()?;
        }
        let Object { file, facts, .. } = self.unshared(object, Content::Kept)?;
        if let (Setting::Length(length), FileType::RegularFile) = (setting, facts.kind) {
            return self.truncate(file, *length);
        }
        self.confirm()?;
        self.apply(setting, &file, facts.kind).map(|()| Reply::Value(0))
    }

    /// Whether the kernel tells what is wrong with the subject before what is with the arguments.
    fn finds_subject_first(&self, subject: Subject, change: Change) -> bool {
        matches!(change, Change::SetAttribute { .. } | Change::RemoveAttribute { .. })
            && match subject {
                Subject::Path(..) => kernel::finds_path_before_attribute(),
                Subject::Descriptor(_) => {
                    kernel::finds_descriptor_before_attribute(&self.handles.proc)
                }
            }
    }

    /// `None` if the call asks for nothing, which succeeds wherever it is aimed.
    fn setting(&self, change: Change) -> Result<Option<Setting>> {
        let wanted = |id| (id != u32::MAX).then_some(id);
        Ok(Some(match change {
            Change::Mode(mode) => Setting::Mode(Mode::from(mode)),
            Change::Owner(owner, group) => {
                Setting::Owner(wanted(owner).map(Uid::from_raw), wanted(group).map(Gid::from_raw))
            }
            Change::Times(0, _) => Setting::Times(None),
            Change::Times(start, precision) => {
                let times = self.times(start, precision)?;
                let [last_access, last_modification] = times;
                match times.map(|time| time.tv_nsec) {
                    [fs::UTIME_OMIT, fs::UTIME_OMIT] => return Ok(None),
                    [fs::UTIME_NOW, fs::UTIME_NOW] => Setting::Times(None),
                    _ => Setting::Times(Some(Timestamps { last_access, last_modification })),
                }
            }
            Change::Length(length) => Setting::Length(length.try_into().map_err(|_| Errno::INVAL)?),
            Change::SetAttribute { name, value, size, flags } => {
                let known = (XattrFlags::CREATE | XattrFlags::REPLACE).bits();
                if flags & !known != 0 {
                    return Err(Errno::INVAL);
                }
                let name = self.attribute_name(name)?;
                if size > LARGEST_ATTRIBUTE {
                    return Err(Errno::TOOBIG);
                }
                let value = self.thread.bytes(Span { start: value, length: size })?;
                Setting::Attribute { name, value, flags: XattrFlags::from_bits_retain(flags) }
            }
            Change::RemoveAttribute { name } => {
                Setting::NoAttribute { name: self.attribute_name(name)? }
            }
        }))
    }

    fn attribute_name(&self, start: u64) -> Result<Vec<u8>> {
        match self.thread.text(start) {
            Ok(name) if (1..=LONGEST_ATTRIBUTE_NAME).contains(&name.len()) => Ok(name),
            Ok(_) | Err(Errno::NAMETOOLONG) => Err(Errno::RANGE),
            Err(errno) => Err(errno),
        }
    }

    /// Whether the file's own permissions allow `setting`.
    fn would_apply(&self, setting: &Setting, Object { file, facts, .. }: &Object) -> Result<()> {
        let user = rustix::process::geteuid();
        let is_owner = user.is_root() || user.as_raw() == facts.owner;
        match setting {
            Setting::Owner(Some(owner), _) if !user.is_root() && owner.as_raw() != facts.owner => {
                Err(Errno::PERM)
            }
            Setting::Mode(_) | Setting::Owner(..) | Setting::Times(_) if is_owner => Ok(()),
            Setting::Mode(_) | Setting::Owner(..) | Setting::Times(Some(_)) => Err(Errno::PERM),
            Setting::Length(_) if facts.kind.is_dir() => Err(Errno::ISDIR),
            _ => self.may_write(file),
        }
    }

    fn truncate(&self, file: OwnedFd, length: u64) -> Result<Reply> {
        if !self.can_act_for_caller() && self.limits().landlock >= abi::TRUNCATE {
            return Ok(Reply::Continue);
        }
        let (caller, limit) = (self.thread.id, soft_limit(self.thread.id, Resource::Fsize)?);
        let truncate = move || {
            // Opening waits for the holder of a lease.
            let opened = fs::open(path_of(&file), OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            if length > limit && length > fs::fstat(&opened)?.st_size as u64 {
                signals::kill_thread(caller, libc::SIGXFSZ);
                return Err(Errno::FBIG);
            }
            fs::ftruncate(opened, length).map(|()| Reply::Value(0))
        };
        if self.is_restricted && self.can_act_for_caller() {
            return self.perform(truncate);
        }
        self.confirm().map(|()| Reply::Later(Box::new(truncate)))
    }

    /// The file `number`, if the command opened it for writing. That was permitted, so it need
    /// not be located again: unpacking an archive sets the times of every file. Nor need the
    /// caller be confirmed, as only the run's own processes give up their files.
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
                // The link of a mere handle has no permissions.
                let link = fs::lstat(format!("/proc/{}", self.thread.link(number)));
                if link.is_ok_and(|link| link.st_mode & 0o700 == 0) {
                    return Err(Errno::BADF);
                }
                self.handles.identify(self.thread.handle_on(number)?)
            }
            Subject::Descriptor(number) => {
                let file = self.thread.take(number)?;
                if fs::fcntl_getfl(&file)?.contains(OFlags::PATH) {
                    Err(Errno::BADF)
                } else {
                    self.handles.identify(file)
                }
            }
        }
    }

    fn apply(&self, setting: &Setting, file: &OwnedFd, kind: FileType) -> Result<()> {
        match setting {
            Setting::Mode(_) if kind.is_symlink() => Err(Errno::OPNOTSUPP),
            Setting::Mode(mode) => {
                fs::chmodat(&self.handles.own, DecInt::from_fd(file), *mode, AtFlags::empty())
            }
            Setting::Owner(owner, group) => {
                fs::chownat(file, "", *owner, *group, AtFlags::EMPTY_PATH)
                    // A user namespace knows no other ids. Outside, they are known but not permitted.
                    .map_err(|errno| if errno == Errno::INVAL { Errno::PERM } else { errno })
            }
            Setting::Times(times) => {
                fs::utimensat(file, "", times.as_ref().unwrap_or(&PRESENT), AtFlags::EMPTY_PATH)
            }
            Setting::Length(_) if kind.is_dir() => Err(Errno::ISDIR),
            Setting::Length(_) => Err(Errno::INVAL),
            Setting::Attribute { name, value, flags } => {
                fs::setxattr(path_of(file), &name[..], value, *flags)
            }
            Setting::NoAttribute { name } => fs::removexattr(path_of(file), &name[..]),
        }
    }

    fn times(&self, start: u64, precision: Precision) -> Result<[Timespec; 2]> {
        let time = |seconds: u64, nanoseconds: u64| Timespec {
            tv_sec: seconds as i64,
            tv_nsec: nanoseconds as i64,
        };
        match precision {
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
