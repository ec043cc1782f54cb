//! The model's answers to [`FileSystem`]'s calls. Each is counted, may fail, and checks the token.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::disk::Node;
use super::{View, denied_unless};
use crate::file_system::{Facts, FileSystem, Identity, Intent, Locking, Shape, Volume};
use crate::security::{Descriptor, Sid, rights};

const READ_ATTRIBUTES: u32 = 0x80;
/// A file with this content cannot be read.
pub(super) const BAD_SECTOR: &[u8] = b"bad sector";

/// Counts sharers, or is negative while someone has it whole.
pub(super) struct Lock(Rc<Cell<isize>>);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.update(|holders| (holders - 1).max(0));
    }
}

impl View<'_> {
    /// With its `own` list, or else an inherited one.
    pub(super) fn create(
        &self,
        path: &Path,
        shape: Shape,
        own: Option<Descriptor>,
    ) -> io::Result<()> {
        let mut disk = self.world.disk.borrow_mut();
        disk.may_add(&self.token, path, shape)?;
        if disk.node(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let is_administrator = self.token.sids.contains(&Sid::ADMINISTRATORS);
        let owner = if is_administrator { Sid::ADMINISTRATORS } else { self.token.user().clone() };
        disk.put(path, shape, &owner, own);
        self.world.note(path);
        Ok(())
    }

    fn create_folders(&self, path: &Path) -> io::Result<()> {
        if self.world.disk.borrow().node(path).is_ok() {
            return Ok(());
        }
        self.create_folders(path.parent().unwrap())?;
        self.create(path, Shape::Folder, None)
    }

    fn readable(&self, path: &Path) -> io::Result<Rc<Node>> {
        self.world.call()?;
        let disk = self.world.disk.borrow();
        let node = &disk.nodes[disk.number(path)?];
        denied_unless(self.token.may(rights::READ_DATA, &node.descriptor))?;
        Ok(Rc::clone(node))
    }

    fn opened(&self, number: usize) -> io::Result<Rc<Node>> {
        self.world.call().map(|()| Rc::clone(&self.world.disk.borrow().nodes[number]))
    }

    fn edit(
        &self,
        number: usize,
        is_allowed: bool,
        change: impl FnOnce(&mut Descriptor),
    ) -> io::Result<()> {
        self.world.change(number)?;
        denied_unless(is_allowed)?;
        self.world.acl_writes.update(|count| count + 1);
        change(&mut Rc::make_mut(&mut self.world.disk.borrow_mut().nodes[number]).descriptor);
        Ok(())
    }
}

impl FileSystem for View<'_> {
    type Object = (usize, Intent);
    type Lock = Lock;

    fn open(&self, path: &Path, intent: Intent) -> io::Result<Self::Object> {
        self.world.call()?;
        let more = match intent {
            Intent::Inspect => 0,
            Intent::Edit => rights::WRITE_DAC,
            Intent::Own => rights::WRITE_DAC | rights::WRITE_OWNER,
        };
        let disk = self.world.disk.borrow();
        let in_vain = |_: &_| self.world.in_vain.borrow_mut().push(self.world.calls.get() - 1);
        let number = disk.number(path).inspect_err(in_vain)?;
        let mut held = self.token.rights(&disk.nodes[number].descriptor);
        let is_listed = |parent| disk.may(&self.token, rights::READ_DATA, parent);
        if held & READ_ATTRIBUTES == 0 && path.parent().is_some_and(is_listed) {
            held |= READ_ATTRIBUTES;
        }
        denied_unless((rights::READ_CONTROL | READ_ATTRIBUTES | more) & !held == 0)?;
        Ok((number, intent))
    }

    fn facts(&self, &(number, _): &Self::Object) -> io::Result<Facts> {
        let (node, identity) =
            (self.opened(number)?, Identity { volume: 1, file: [number as u64, 0] });
        Ok(Facts { identity, shape: node.shape, names: node.links as u32 })
    }

    fn descriptor(&self, &(number, _): &Self::Object) -> io::Result<Descriptor> {
        Ok(self.opened(number)?.descriptor.clone())
    }

    fn set_dacl(&self, &(number, intent): &Self::Object, new: &Descriptor) -> io::Result<()> {
        // Only a long list can be too long, and encoding them all would slow the tests.
        if new.entries().len() > 100 {
            new.acl_bytes()?;
        }
        self.edit(number, intent != Intent::Inspect, |old| {
            *old = Descriptor { owner: old.owner.take(), ..new.clone() };
        })
    }

    fn set_owner(&self, &(number, intent): &Self::Object, owner: &Sid) -> io::Result<()> {
        let is_allowed = intent == Intent::Own && owner == self.token.user();
        self.edit(number, is_allowed, |descriptor| descriptor.owner = Some(owner.clone()))
    }

    fn locate(&self, _former: &Path, identity: Identity) -> io::Result<PathBuf> {
        self.world.call()?;
        self.world
            .disk
            .borrow()
            .path_of(identity.file[0] as usize)
            .ok_or(ErrorKind::NotFound.into())
    }

    fn volume(&self, path: &Path) -> io::Result<Volume> {
        self.world.call()?;
        let disk = self.world.disk.borrow();
        let mount = disk.volumes.iter().find(|(top, _)| path.starts_with(top));
        Ok(mount.map_or(Volume::Suitable, |(_, volume)| *volume))
    }

    fn own_folder(&self) -> io::Result<PathBuf> {
        self.world.call().map(|()| self.world.disk.borrow().programs.clone())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let node = self.readable(folder)?;
        assert_ne!(node.shape, Shape::Link, "listing {folder:?} would go through a link");
        assert_ne!(node.shape, Shape::Placeholder, "listing {folder:?} would download it");
        Ok(node.children.iter().cloned().collect())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let content = self.readable(path)?.content.clone();
        if content == BAD_SECTOR { Err(io::Error::other("data error")) } else { Ok(content) }
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.world.change(path)?;
        self.create_folders(path.parent().unwrap())?;
        {
            let mut disk = self.world.disk.borrow_mut();
            disk.may_add(&self.token, path, Shape::File)?;
            if disk.node(path).is_ok() {
                denied_unless(disk.may_delete(&self.token, path))?;
                disk.detach(path);
            }
        }
        self.create(path, Shape::File, None)?;
        self.world.disk.borrow_mut().node_mut(path).map(|node| node.content = content.to_vec())
    }

    fn replace_with_copy(&self, path: &Path) -> io::Result<()> {
        self.write(path, &self.read(path)?)
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.world.change(path)?;
        self.create_folders(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.world.change((from, to))?;
        let mut disk = self.world.disk.borrow_mut();
        disk.may_add(&self.token, to, disk.node(from)?.shape)?;
        denied_unless(disk.may_delete(&self.token, from) && disk.node(to).is_err())?;
        disk.shift(from, to);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.world.change(path)?;
        let mut disk = self.world.disk.borrow_mut();
        if !disk.node(path)?.children.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        denied_unless(disk.may_delete(&self.token, path))?;
        disk.detach(path);
        Ok(())
    }

    fn lock(&self, path: &Path, locking: Locking) -> io::Result<Lock> {
        if path.ends_with("edit") {
            self.world.before_a_turn_at_editing();
        }
        self.world.call()?;
        let holders =
            Rc::clone(self.world.disk.borrow_mut().locks.0.entry(path.to_owned()).or_default());
        match (locking, holders.get()) {
            (Locking::Shared, sharers @ 0..) => holders.set(sharers + 1),
            (_, 0) => holders.set(-1),
            (Locking::IfFree, _) => return Err(ErrorKind::WouldBlock.into()),
            _ => panic!("{path:?} would be waited for, for ever"),
        }
        Ok(Lock(holders))
    }
}
