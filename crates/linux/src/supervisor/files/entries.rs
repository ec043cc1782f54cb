//! Making, removing, renaming and linking a folder's entries.

use hedgerow_policy::Use;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::decide::Actor;
use crate::plan::abi;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts};
use crate::supervisor::operation::{Named, NewEntry};
use crate::supervisor::reply::Reply;

const DONE: Reply = Reply::Value(0);

impl Call<'_> {
    pub(crate) fn make(&self, at: Named, new: NewEntry) -> Result<Reply> {
        let usage = if matches!(new, NewEntry::Folder { .. }) {
            Use::MakeOrRemoveFolder
        } else {
            Use::Replace
        };
        let entry = self.free_entry(at, usage)?;
        if self.changer(&[&entry]) == Actor::Kernel {
            return Ok(Reply::Continue);
        }
        self.prepare_to_create()?;
        let (folder, name) = (&entry.folder, &entry.name[..]);
        match new {
            NewEntry::Folder { mode } => fs::mkdirat(folder, name, Mode::from(mode)),
            NewEntry::Link { text } => fs::symlinkat(self.thread.text(text)?, folder, name),
            NewEntry::Node { mode, device } => {
                let kind = if mode & libc::S_IFMT == 0 {
                    FileType::RegularFile
                } else {
                    FileType::from_raw_mode(mode)
                };
                fs::mknodat(folder, name, kind, Mode::from(mode), device.into())
            }
        }?;
        self.claim_if_shared(&entry);
        Ok(DONE)
    }

    pub(crate) fn remove(&self, at: Named, flags: i32) -> Result<Reply> {
        let usage = match flags {
            0 => Use::Replace,
            libc::AT_REMOVEDIR => Use::MakeOrRemoveFolder,
            _ => return Err(Errno::INVAL),
        };
        let entry = self.entry(&self.lookup(at, usage)?)?;
        self.permit_change(usage, &entry, || match (entry.facts()?.kind.is_dir(), usage) {
            (true, Use::Replace) => Err(Errno::ISDIR),
            (true, _) if has_entries(&entry) => Err(Errno::NOTEMPTY),
            (false, Use::MakeOrRemoveFolder) => Err(Errno::NOTDIR),
            _ => Ok(()),
        })?;
        if self.changer(&[&entry]) == Actor::Kernel {
            return Ok(Reply::Continue);
        }
        self.confirm()?;
        fs::unlinkat(&entry.folder, &entry.name[..], AtFlags::from_bits_retain(flags as u32))
            .map(|()| DONE)
    }

    pub(crate) fn rename(&self, from: Named, to: Named, flags: u32) -> Result<Reply> {
        let flags = RenameFlags::from_bits_retain(flags);
        let from = self.entry(&self.lookup(from, Use::Replace)?)?;
        let to = self.entry(&self.lookup(to, Use::Replace)?)?;
        let would_work = || match (from.facts()?, to.facts()) {
            (_, Ok(_)) if flags.contains(RenameFlags::NOREPLACE) => Err(Errno::EXIST),
            (_, Err(errno)) if flags.contains(RenameFlags::EXCHANGE) => Err(errno),
            _ => self.may_write(&from.folder).and(self.may_write(&to.folder)),
        };
        self.permit_change(Use::Replace, &from, would_work)?;
        self.permit_change(Use::Replace, &to, would_work)?;
        let is_possible = self.is_restricted || self.limits().landlock >= abi::REFER;
        if is_possible && self.changer(&[&from, &to]) == Actor::Kernel {
            return Ok(Reply::Continue);
        }
        self.confirm()?;
        fs::renameat_with(&from.folder, &from.name[..], &to.folder, &to.name[..], flags)
            .map(|()| DONE)
    }

    pub(crate) fn hard_link(&self, from: Named, to: Named, flags: i32) -> Result<Reply> {
        if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        let last = if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
        let source = self.object(from, flags | last)?;
        let entry = self.free_entry(to, Use::Replace)?;
        let would_work = || match source.facts {
            _ if entry.facts().is_ok() => Err(Errno::EXIST),
            facts if facts.identity.device != Facts::of(&entry.folder)?.identity.device => {
                Err(Errno::XDEV)
            }
            facts if facts.kind.is_dir() => Err(Errno::PERM),
            _ => self.may_write(&source.file).map_err(|_| Errno::PERM),
        };
        // The new name would make the file writable. On this error, tools copy it instead.
        let permitted = self.permit(Use::Modify, &source.location, None, would_work);
        permitted.map_err(|errno| if errno == Errno::ACCESS { Errno::XDEV } else { errno })?;
        if self.is_restricted {
            return Ok(Reply::Continue);
        }
        self.confirm()?;
        let source = DecInt::from_fd(&source.file);
        fs::linkat(
            &self.handles.own,
            source,
            &entry.folder,
            &entry.name[..],
            AtFlags::SYMLINK_FOLLOW,
        )?;
        self.claim_if_shared(&entry);
        Ok(DONE)
    }

    fn free_entry(&self, at: Named, usage: Use) -> Result<Entry> {
        let entry = self.entry(&self.lookup(at, usage)?)?;
        self.permit_making(usage, &entry).map(|()| entry)
    }

    pub(crate) fn permit_making(&self, usage: Use, entry: &Entry) -> Result<()> {
        // `mkdir -p` tries every ancestor, a hidden one too.
        let is_free = || if entry.facts().is_ok() { Err(Errno::EXIST) } else { Ok(()) };
        if self.hides(&entry.location) {
            is_free()?;
        }
        self.permit_change(usage, entry, is_free)
    }

    fn permit_change(
        &self,
        usage: Use,
        entry: &Entry,
        would_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if entry.is_dots() {
            return Ok(());
        }
        self.permit(usage, &entry.location, None, || {
            would_work().and_then(|()| self.may_write(&entry.folder))
        })
    }
}

fn has_entries(folder: &Entry) -> bool {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let listing =
        fs::openat(&folder.folder, folder.bare_name(), flags, Mode::empty()).and_then(fs::Dir::new);
    // The first two are `.` and `..`.
    listing.is_ok_and(|mut listing| listing.nth(2).is_some())
}
