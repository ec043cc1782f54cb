//! Renaming and linking.
//!
//! In a granted folder the kernel opens files for writing unchecked. So no file that is shared with
//! the outside may get there: it is given its own copy first. Landlock refuses the command such a
//! move, as the file would gain rights, so each comes through here.

use std::sync::atomic::Ordering;

use hedgerow_policy::Use;
use rustix::fs::{self, AtFlags, RenameFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::changes::{Coming, until_settled};
use super::own_copy::Content;
use crate::plan::abi;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, Object};
use crate::supervisor::operation::Named;
use crate::supervisor::reply::Reply;

impl Call<'_> {
    pub(crate) fn rename(&self, from: Named, to: Named, flags: u32) -> Result<Reply> {
        let flags = RenameFlags::from_bits_retain(flags);
        // The kernel checks the flags before it looks for either path.
        if !flags.is_empty()
            && fs::renameat_with(fs::CWD, "", fs::CWD, "", flags) == Err(Errno::INVAL)
        {
            return Err(Errno::INVAL);
        }
        let from = self.entry(&self.lookup(from, Use::Replace)?)?;
        let to = self.lookup(to, Use::Replace).and_then(|to| self.entry(&to));
        // The kernel has searched the first folder by then.
        let to = to.map_err(|errno| Facts::at(&from.folder, ".").err().unwrap_or(errno))?;
        let device = |entry: &Entry| Facts::at(&entry.folder, ".").map(|it| it.identity.device);
        let on_one_device =
            || if device(&from)? == device(&to)? { Ok(()) } else { Err(Errno::XDEV) };
        let would_work = || match (on_one_device().and_then(|()| from.facts())?, to.facts()) {
            (_, Ok(_)) if flags.contains(RenameFlags::NOREPLACE) => Err(Errno::EXIST),
            (_, Err(errno)) if flags.contains(RenameFlags::EXCHANGE) => Err(errno),
            _ => self.may_write(&from.folder).and(self.may_write(&to.folder)),
        };
        // Renaming a file to itself does nothing, and so succeeds even there.
        if flags.is_empty()
            && from
                .location
                .path()
                .is_some_and(|it| it.starts_with("/proc") && Some(it) == to.location.path())
        {
            return from.facts().map(|_| Reply::Value(0));
        }
        self.permit_change(Use::Replace, &from, would_work)?;
        if flags.is_empty() && self.is_vetted(&to.location) && from.facts()?.kind.is_file() {
            return self.install_config(&from, &to);
        }
        self.permit_change(Use::Replace, &to, would_work)?;
        let both_ways = [(&from, &to), (&to, &from)];
        let moves = &both_ways[..if flags.contains(RenameFlags::EXCHANGE) { 2 } else { 1 }];
        for (from, to) in moves {
            self.refuse_link_in_temp(to, || from.facts().is_ok_and(|it| it.kind.is_symlink()))?;
            self.before_change(&from.location, Coming::MoveTo(&to.location));
        }
        // Between two names of one file, a rename does nothing.
        let is_other = |old: &Facts| from.facts().is_ok_and(|new| new.identity != old.identity);
        let replaced =
            flags.is_empty().then(|| self.counted(|| to.facts())).flatten().filter(is_other);
        self.links.new_names.fetch_add(1, Ordering::Relaxed);
        if !self.can_act_for_caller()
            || (self.limits().landlock >= abi::REFER
                && replaced.is_none()
                && self.is_granted(&[&from.location, &to.location]))
        {
            self.note_lost_name(replaced);
            return Ok(Reply::Continue);
        }
        let rename = || {
            let (old, new) = (&from.name[..], &to.name[..]);
            self.claiming(&[&to, &from][..moves.len()], || {
                // The host could take the name at any moment.
                let is_new = flags.is_empty() && self.is_free_in_temp(&to);
                let flags = if is_new { RenameFlags::NOREPLACE } else { flags };
                self.perform(|| fs::renameat_with(&from.folder, old, &to.folder, new, flags))
            })
            .inspect(|()| self.release(&from))
            .inspect(|()| self.note_lost_name(replaced))
        };
        let steady = self.links.steady_tree();
        if !(self.may_hold_shared(&from)? | self.may_hold_shared(&to)?) {
            return rename().map(|()| Reply::Value(0));
        }
        drop(steady);
        let mut tree = self.links.hold_tree();
        let exposed = self.exposed_by(moves)?;
        if !exposed.is_empty() {
            // Copying takes time, in which others may move more.
            let moves_before = *tree;
            drop(tree);
            exposed.iter().try_for_each(|entry| self.unshare_tree(entry))?;
            tree = self.links.hold_tree();
            if *tree != moves_before {
                self.exposed_by(moves)?.iter().try_for_each(|it| self.require_unshared_tree(it))?;
            }
        }
        self.may_hold_shared(&from).and(self.may_hold_shared(&to))?;
        *tree += 1;
        rename()?;
        let paths =
            moves.iter().filter_map(|(from, to)| from.location.path().zip(to.location.path()));
        let paths: Vec<_> = paths.collect();
        self.runs.iter().for_each(|run| run.follow_grants(&paths));
        Ok(Reply::Value(0))
    }

    /// Whether `entry` is a folder or a shared file. The latter is kept in mind.
    fn may_hold_shared(&self, entry: &Entry) -> Result<bool> {
        Ok(entry.occupant()?.is_some_and(|facts| facts.kind.is_dir() || self.keep_in_mind(&facts)))
    }

    /// The entries that `moves` would bring under a grant.
    fn exposed_by<'a>(&self, moves: &[(&'a Entry, &Entry)]) -> Result<Vec<&'a Entry>> {
        let mut exposed = Vec::new();
        for (from, to) in moves.iter().filter(|(from, to)| !from.is_dots() && !to.is_dots()) {
            // Across mounts the rename fails, and there is nothing to prepare.
            if Facts::of(&from.folder)?.mount == Facts::of(&to.folder)?.mount
                && self.lies_under_grant(&to.folder) != Ok(false)
                && self.lies_under_grant(&from.folder) != Ok(true)
            {
                exposed.push(*from);
            }
        }
        Ok(exposed)
    }

    pub(crate) fn hard_link(&self, from: Named, to: Named, flags: i32) -> Result<Reply> {
        if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        let last = if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
        until_settled(|| {
            let (source, to) = (self.object(from, flags | last)?, self.lookup(to, Use::Replace)?);
            // With a flag, the source can be a descriptor whose file has left its path.
            let place = (flags == 0).then(|| self.granted_place_for_link(&source, &to));
            let Some(place) = place.flatten() else { return self.link(source, self.entry(&to)?) };
            self.before_change(&source.location, Coming::Metadata);
            self.before_change(&place, Coming::Write);
            self.links.new_names.fetch_add(1, Ordering::Relaxed);
            self.note_unshared(source.facts.key(), source.facts.links.saturating_add(1));
            Ok(Reply::Continue)
        })
    }

    fn link(&self, mut source: Object, entry: Entry) -> Result<Reply> {
        self.permit_making(Use::Replace, &entry)?;
        self.refuse_link_in_temp(&entry, || source.facts.kind.is_symlink())?;
        let would_work = || match entry.require_free().map(|()| source.facts)? {
            _ if entry.name.ends_with(b"/") || Facts::of(&entry.folder)?.links == 0 => {
                Err(Errno::NOENT)
            }
            facts if facts.identity.device != Facts::of(&entry.folder)?.identity.device => {
                Err(Errno::XDEV)
            }
            facts if facts.kind.is_dir() => self.may_write(&entry.folder).and(Err(Errno::PERM)),
            _ => self.may_write(&source.file).map_err(|_| Errno::PERM),
        };
        // The new name would make the file writable. On this error, tools copy it instead.
        let permitted = self.permit(Use::Modify, &source.location, None, would_work);
        let is_refusal = |errno| errno == Errno::ACCESS && would_work() != Err(errno);
        permitted.map_err(|errno| if is_refusal(errno) { Errno::XDEV } else { errno })?;
        let folder_error = source.facts.kind.is_dir().then(would_work).and_then(Result::err);
        self.before_changing(&source, Coming::Metadata)?;
        self.before_change(&entry.location, Coming::Write);
        self.links.new_names.fetch_add(1, Ordering::Relaxed);
        if !self.can_act_for_caller() {
            return Ok(Reply::Continue);
        }
        let is_exposed = |source: &Facts| {
            self.may_be_shared(source)
                && entry.facts().is_err()
                && Facts::of(&entry.folder).is_ok_and(|folder| folder.mount == source.mount)
                && self.lies_under_grant(&entry.folder) != Ok(false)
        };
        if is_exposed(&source.facts) {
            source = self.unshared(source, Content::Kept)?;
        }
        let mut tree = self.keep_in_mind(&source.facts).then(|| self.links.hold_tree());
        if let Some(tree) = &mut tree {
            if self.lies_under_grant(&entry.folder) != Ok(false) {
                return Err(if entry.facts().is_ok() { Errno::EXIST } else { Errno::XDEV });
            }
            **tree += 1;
        }
        let (own, file) = (&self.handles.own, DecInt::from_fd(&source.file));
        let name = &entry.name[..];
        let link = || fs::linkat(own, file, &entry.folder, name, AtFlags::SYMLINK_FOLLOW);
        match self.claiming(&[&entry], || self.perform(link)) {
            // Landlock objects to a root before the kernel notices that it is a folder.
            Err(Errno::XDEV) => return Err(folder_error.unwrap_or(Errno::XDEV)),
            linked => linked?,
        }
        if tree.is_none() {
            let _ = Facts::of(&source.file).map(|it| self.note_unshared(it.key(), it.links));
        }
        Ok(Reply::Value(0))
    }
}
