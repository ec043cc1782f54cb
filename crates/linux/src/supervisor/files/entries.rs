//! Making and removing a folder's entries.

use hedgerow_policy::Use;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::changes::Coming;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, is_in_proc};
use crate::supervisor::operation::{Named, NewEntry};
use crate::supervisor::reply::Reply;

impl Call<'_> {
    pub(crate) fn make(&self, at: Named, new: NewEntry) -> Result<Reply> {
        let is_folder = matches!(new, NewEntry::Folder { .. });
        let usage = if is_folder { Use::MakeOrRemoveFolder } else { Use::Replace };
        let lookup = self.lookup(at, usage)?;
        if let Some(location) = self.in_known_granted_folder(&lookup) {
            self.before_change(&location, Coming::Write);
            return Ok(Reply::Continue);
        }
        let entry = self.entry(&lookup)?;
        if is_folder && self.is_first_making_of_new_root(&entry) {
            return Ok(Reply::Value(0));
        }
        self.permit_making(usage, &entry)?;
        self.refuse_link_in_temp(&entry, || matches!(new, NewEntry::Link { .. }))?;
        self.before_change(&entry.location, Coming::Write);
        if self.leaves_entry_to_kernel(&lookup, &entry) {
            return Ok(Reply::Continue);
        }
        let (folder, name) = (&entry.folder, &entry.name[..]);
        self.claiming(&[&entry], || match new {
            NewEntry::Folder { mode } if self.put_spare_at(&entry, Mode::from(mode)).is_some() => {
                Ok(())
            }
            NewEntry::Folder { mode } => {
                self.perform_creation(|| fs::mkdirat(folder, name, Mode::from(mode)))
            }
            NewEntry::Link { text } => {
                let text = self.thread.text(text)?;
                self.perform(|| fs::symlinkat(text, folder, name))
            }
            NewEntry::Node { mode, device } => {
                let kind = match mode & libc::S_IFMT {
                    0 => FileType::RegularFile,
                    _ => FileType::from_raw_mode(mode),
                };
                let mode = Mode::from(mode);
                self.perform_creation(|| fs::mknodat(folder, name, kind, mode, device.into()))
            }
        })?;
        Ok(Reply::Value(0))
    }

    /// A root has to exist before the command starts, but the command may expect to make it.
    fn is_first_making_of_new_root(&self, entry: &Entry) -> bool {
        let run = self.innermost();
        let root =
            run.limits().new_roots.iter().position(|it| Some(&**it) == entry.location.path());
        root.is_some_and(|root| run.owned().made_roots.insert(root))
    }

    pub(crate) fn remove(&self, at: Named, flags: i32) -> Result<Reply> {
        let usage = match flags {
            0 => Use::Replace,
            libc::AT_REMOVEDIR => Use::MakeOrRemoveFolder,
            _ => return Err(Errno::INVAL),
        };
        let lookup = self.lookup(at, usage)?;
        if let Some(location) = self.in_known_granted_folder(&lookup)
            && self.counted(|| self.glance(lookup.folder, &lookup.text)).is_none()
        {
            self.before_change(&location, Coming::Removal);
            return Ok(Reply::Continue);
        }
        let entry = self.entry(&lookup)?;
        self.permit_change(usage, &entry, || match (entry.facts()?.kind.is_dir(), usage) {
            (true, Use::Replace) => Err(Errno::ISDIR),
            (true, _) if has_entries(&entry) => Err(Errno::NOTEMPTY),
            (false, Use::MakeOrRemoveFolder) => Err(Errno::NOTDIR),
            _ => Ok(()),
        })?;
        let counted = self.counted(|| entry.facts());
        self.before_change(&entry.location, Coming::Removal);
        if !self.can_act_for_caller()
            || (counted.is_none() && self.leaves_entry_to_kernel(&lookup, &entry))
        {
            self.note_lost_name(counted);
            return Ok(Reply::Continue);
        }
        // Its names are not counted while one is on its way out.
        let is_shared = flags == 0 && entry.occupant()?.is_some_and(|it| self.keep_in_mind(&it));
        let _steady = is_shared.then(|| self.links.steady_tree());
        let flags = AtFlags::from_bits_retain(flags as u32);

        self.perform(|| fs::unlinkat(&entry.folder, &entry.name[..], flags))?;
        self.note_lost_name(counted);
        self.release(&entry);
        Ok(Reply::Value(0))
    }

    /// For `bind`, which makes a file without going through [`Self::make`].
    pub(crate) fn permit_socket_file(&self, entry: &Entry) -> Result<()> {
        self.permit_making(Use::Replace, entry)?;
        self.before_change(&entry.location, Coming::Write);
        Ok(())
    }

    pub(super) fn permit_making(&self, usage: Use, entry: &Entry) -> Result<()> {
        if self.allows(usage, &entry.location) {
            return Ok(());
        }
        // `mkdir -p` tries every ancestor, a hidden one too.
        if self.hides(&entry.location) && entry.facts().is_ok() {
            return Err(Errno::EXIST);
        }
        self.permit_change(usage, entry, || entry.require_free())
    }

    pub(super) fn permit_change(
        &self,
        usage: Use,
        entry: &Entry,
        would_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if entry.is_dots() {
            return Ok(());
        }
        self.permit(usage, &entry.location, None, || {
            would_work()?;
            if is_in_proc(&entry.folder)? {
                Err(Errno::PERM)
            } else {
                self.may_write(&entry.folder)
            }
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
