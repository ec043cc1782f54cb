//! The model's files, and who may do what to them.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Token, denied_unless};
use crate::file_system::{Shape, Volume};
use crate::security::{Descriptor, Sid, inherit, rights};

const ADD_FOLDER: u32 = 0x4;

#[derive(Clone)]
pub(super) struct Node {
    pub(super) shape: Shape,
    pub(super) descriptor: Descriptor,
    pub(super) content: Vec<u8>,
    pub(super) children: BTreeSet<OsString>,
    /// How many names it has.
    pub(super) links: usize,
}

#[derive(Default)]
pub(super) struct Locks(pub(super) HashMap<PathBuf, Rc<Cell<isize>>>);

/// A copy of the world has no processes, and so no locks.
impl Clone for Locks {
    fn clone(&self) -> Self {
        Self::default()
    }
}

#[derive(Clone, Default)]
pub(super) struct Disk {
    /// Each path's place in `nodes`, which is also its identity.
    numbers: HashMap<Rc<std::ffi::OsStr>, usize>,
    pub(super) nodes: Vec<Rc<Node>>,
    pub(super) locks: Locks,
    /// Where the program that is running lies.
    pub(super) programs: PathBuf,
    pub(super) public: PathBuf,
    pub(super) volumes: Vec<(PathBuf, Volume)>,
}

impl Disk {
    pub(super) fn number(&self, path: &Path) -> io::Result<usize> {
        self.numbers.get(path.as_os_str()).copied().ok_or(ErrorKind::NotFound.into())
    }

    pub(super) fn path_of(&self, number: usize) -> Option<PathBuf> {
        let names = self.numbers.iter().filter(|(_, other)| **other == number);
        names.map(|(path, _)| PathBuf::from(&**path)).min()
    }

    pub(super) fn node(&self, path: &Path) -> io::Result<&Node> {
        Ok(&self.nodes[self.number(path)?])
    }

    pub(super) fn node_mut(&mut self, path: &Path) -> io::Result<&mut Node> {
        let number = self.number(path)?;
        Ok(Rc::make_mut(&mut self.nodes[number]))
    }

    fn parent(&self, path: &Path) -> io::Result<&Node> {
        let parent = self.node(path.parent().ok_or(ErrorKind::NotFound)?)?;
        if parent.shape == Shape::Folder { Ok(parent) } else { Err(ErrorKind::NotFound.into()) }
    }

    /// Makes `path` with no check. It inherits its list, unless it is given one.
    pub(super) fn put(&mut self, path: &Path, shape: Shape, owner: &Sid, own: Option<Descriptor>) {
        let inherited = || {
            let parent = &self.parent(path).unwrap().descriptor;
            let mut child = parent.for_child(shape == Shape::Folder, owner);
            for entry in child.dacl.iter_mut().flatten().filter(|_| !parent.auto_inherited) {
                entry.flags &= !inherit::INHERITED;
            }
            child
        };
        let descriptor = Descriptor { owner: Some(owner.clone()), ..own.unwrap_or_else(inherited) };
        let (content, children) = Default::default();
        self.nodes.push(Rc::new(Node { shape, descriptor, content, children, links: 0 }));
        self.attach(path, self.nodes.len() - 1);
    }

    pub(super) fn hard_link(&mut self, existing: &Path, new: &Path) {
        self.attach(new, self.number(existing).unwrap());
    }

    /// What Windows does when some other program saves the list of `top`.
    pub(super) fn propagate(&mut self, top: &Path) {
        for path in &self.tree(top)[1..] {
            let is_folder = self.node(path).unwrap().shape == Shape::Folder;
            let passed = self.parent(path).unwrap().descriptor.for_child(is_folder, &Sid::NOBODY);
            let own = &mut self.node_mut(path).unwrap().descriptor;
            if let (Some(dacl), false) = (&mut own.dacl, own.protected) {
                dacl.retain(|entry| !entry.is_inherited());
                dacl.extend(passed.entries().iter().cloned());
            }
        }
    }

    /// Descriptors move unchanged.
    pub(super) fn shift(&mut self, from: &Path, to: &Path) {
        for path in self.tree(from) {
            let number = self.detach(&path);
            let moved: PathBuf = to.iter().chain(path.strip_prefix(from).unwrap()).collect();
            self.attach(&moved, number);
        }
    }

    fn attach(&mut self, path: &Path, number: usize) {
        self.numbers.insert(path.as_os_str().into(), number);
        self.node_mut(path).unwrap().links += 1;
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
            self.node_mut(parent).unwrap().children.insert(name.to_owned());
        }
    }

    pub(super) fn detach(&mut self, path: &Path) -> usize {
        if let Ok(parent) = self.node_mut(path.parent().unwrap()) {
            parent.children.remove(path.file_name().unwrap());
        }
        self.node_mut(path).unwrap().links -= 1;
        self.numbers.remove(path.as_os_str()).unwrap()
    }

    /// `top` and all below it, parents first.
    pub(super) fn tree(&self, top: &Path) -> Vec<PathBuf> {
        let children = self.node(top).into_iter().flat_map(|node| &node.children);
        let below = children.flat_map(|name| self.tree(&top.join(name)));
        [top.to_owned()].into_iter().chain(below).collect()
    }

    /// Every descriptor, but for those in and below `except`.
    pub(super) fn descriptors(&self, except: &Path) -> BTreeMap<PathBuf, Descriptor> {
        let all = self.numbers.iter().map(|(path, &number)| (Path::new(path), &self.nodes[number]));
        let wanted = all.filter(|(path, _)| !path.starts_with(except));
        wanted.map(|(path, node)| (path.to_owned(), node.descriptor.clone())).collect()
    }

    pub(super) fn may(&self, token: &Token, wanted: u32, path: &Path) -> bool {
        self.node(path).is_ok_and(|node| token.may(wanted, &node.descriptor))
    }

    /// Which is also what moving it away takes.
    pub(super) fn may_delete(&self, token: &Token, path: &Path) -> bool {
        self.may(token, rights::DELETE, path)
            || path.parent().is_some_and(|parent| self.may(token, rights::DELETE_CHILD, parent))
    }

    pub(super) fn may_add(&self, token: &Token, path: &Path, shape: Shape) -> io::Result<()> {
        let wanted = if shape == Shape::Folder { ADD_FOLDER } else { rights::WRITE_DATA };
        denied_unless(token.may(wanted, &self.parent(path)?.descriptor))
    }
}
