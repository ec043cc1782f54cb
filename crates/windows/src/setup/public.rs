//! Keeping commands from deleting files in the Public profile.
//!
//! As Windows ships it, everyone who is logged on may delete the children of its folders. A
//! restricting SID has no say in that right, so the accounts' group has to be denied it.

use std::io;
use std::path::PathBuf;

use super::machine::Machine;
use super::provisioner::Provisioner;
use crate::file_system::{Intent, Shape};
use crate::security::{Ace, Descriptor, Effect, Sid, inherit, rights};

impl<M: Machine> Provisioner<'_, M> {
    pub(super) fn guard_public(&self, group: &Sid) {
        let denial = [Ace::deny(group, rights::DELETE_CHILD, inherit::FOLDERS)];
        let lets_all_delete = |entry: &Ace| {
            entry.effect == Effect::Allow
                && Sid::OF_EVERY_LOGON.contains(&entry.sid)
                && rights::specific(entry.mask) & rights::DELETE_CHILD != 0
        };
        self.edit_public("keep the accounts from deleting files in the Public folders", |list| {
            if list.entries().iter().any(lets_all_delete) {
                list.add(&denial);
            }
        });
    }

    pub(super) fn unguard_public(&self, group: &Sid) {
        let denial = Ace::deny(group, rights::DELETE_CHILD, inherit::FOLDERS);
        self.edit_public("drop the group's entries from the Public folders", |list| {
            list.remove(|entry| entry.is_like(&denial));
        });
    }

    /// A failure is only noted, since neither runs nor the rest of a removal depend on this.
    fn edit_public(&self, what: &str, change: impl Fn(&mut Descriptor)) {
        let machine = self.machine;
        let edit = |folder: &PathBuf| {
            let object = machine.open(folder, Intent::Edit)?;
            let mut list = machine.descriptor(&object)?;
            change(&mut list);
            // It may have become a hard link to some other file since it was looked at.
            let is_folder = machine.facts(&object)?.is_folder();
            if is_folder { machine.set_dacl(&object, &list) } else { Ok(()) }
        };
        let (is_done, folders) = match self.public_folders_to(&change) {
            Ok(folders) => (Ok(folders.is_empty()), folders),
            Err(error) => (Err(error), Vec::new()),
        };
        let edit_all = || folders.iter().map(edit).collect::<Vec<_>>().into_iter().collect();
        if let Err(error) = self.step(what, is_done, edit_all) {
            self.note(error.reason());
        }
    }

    /// Those that `change` makes a difference to. No link is followed.
    fn public_folders_to(&self, change: impl Fn(&mut Descriptor)) -> io::Result<Vec<PathBuf>> {
        let (mut pending, mut found) = (vec![self.machine.public_folder()?], Vec::new());
        while let Some(path) = pending.pop() {
            let looked = self.machine.inspect(&path).and_then(|(facts, before)| {
                let mut after = before.clone();
                change(&mut after);
                found.extend((facts.is_folder() && after != before).then(|| path.clone()));
                if facts.shape == Shape::Folder {
                    pending.extend(self.machine.list(&path)?.iter().map(|name| path.join(name)));
                }
                Ok(())
            });
            looked.or_else(|error| match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Ok(()),
                _ => Err(error),
            })?;
        }
        Ok(found)
    }
}
