//! A Windows for tests to question: files, inheritance, the two-pass access check, accounts and
//! filters. It shows what follows from Microsoft's rules as we read them, not what Windows does.

mod access;
mod disk;
mod files;
mod filters;
mod generated;
mod machine;
mod scene;
mod session;
mod tests;

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::rc::Rc;

use access::Token;
use disk::Disk;
use machine::Directory;

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The call with this number fails.
    Failure(usize),
    /// From that call on nothing has any effect, as when the process has died.
    Crash(usize),
}

#[derive(Clone, Default)]
struct World {
    disk: RefCell<Disk>,
    directory: RefCell<Directory>,
    calls: Cell<usize>,
    /// Calls that changed a descriptor.
    acl_writes: Cell<usize>,
    /// The numbers of the calls that went on to change something.
    changing: RefCell<Vec<usize>>,
    /// The numbers of the calls that looked for a name which is not there.
    in_vain: RefCell<Vec<usize>>,
    /// A digest of each change, by which two histories are known to be the same.
    done: RefCell<Vec<u64>>,
    fault: Cell<Option<Fault>>,
    interlude: RefCell<Option<Interlude>>,
}

/// What another process does, once this many more turns at editing have been taken.
type Interlude = (usize, Rc<dyn Fn()>);

/// The world as a process with some token meets it.
struct View<'a> {
    world: &'a World,
    token: Token,
}

impl World {
    fn seen_by(&self, token: Token) -> View<'_> {
        View { world: self, token }
    }

    /// Counts from zero again, with `fault` to come.
    fn expect(&self, fault: Option<Fault>) {
        self.fault.set(fault);
        self.calls.take();
        self.acl_writes.take();
        self.changing.take();
        self.in_vain.take();
        self.done.take();
    }

    fn changes(&self) -> usize {
        self.changing.borrow().len()
    }

    fn has_met_its_fault(&self) -> bool {
        matches!(self.fault.get(), Some(Fault::Failure(at) | Fault::Crash(at)) if at < self.calls.get())
    }

    fn call(&self) -> io::Result<()> {
        let number = self.calls.replace(self.calls.get() + 1);
        match self.fault.get() {
            Some(Fault::Failure(at)) if number == at => Err(io::Error::other("injected failure")),
            Some(Fault::Crash(at)) if number >= at => Err(io::Error::other("injected crash")),
            _ => Ok(()),
        }
    }

    fn before_a_turn_at_editing(&self) {
        match self.interlude.take() {
            Some((0, other_process)) => other_process(),
            later => drop(self.interlude.replace(later.map(|(turns, other)| (turns - 1, other)))),
        }
    }

    /// A call that changes what `subject` stands for.
    fn change(&self, subject: impl Hash) -> io::Result<()> {
        self.call()?;
        self.changing.borrow_mut().push(self.calls.get() - 1);
        self.note(subject);
        Ok(())
    }

    fn note(&self, subject: impl Hash) {
        self.done.borrow_mut().push(BuildHasherDefault::<DefaultHasher>::new().hash_one(subject));
    }
}

fn denied_unless(is_allowed: bool) -> io::Result<()> {
    if is_allowed { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}
