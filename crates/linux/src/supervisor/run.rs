//! One run's terms, and what it has come to own. Where runs are nested, a call needs the
//! consent of each.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hedgerow_policy::Denial;
use rustix::fs::CWD;
use rustix::net::SendFlags;
use serde::{Deserialize, Serialize};

use super::handles::{Facts, Identity};
use super::ledger::Ledger;
use crate::plan::Limits;
use crate::protocol::{Caller, Event};
use crate::sys::ipc::IpcKind;

pub(super) const SHARED_MEMORY: &str = "/dev/shm";

/// The paths under which Landlock lets the command write, and what was there when it was told.
pub(crate) type Granted = HashMap<OsString, Identity>;

/// What a supervisor must know of a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) limits: Limits,
    pub(crate) granted: Granted,
    /// The files that the command inherits open for writing, and so may open again.
    pub(crate) inherited: Vec<Identity>,
    pub(crate) proxy: Option<u16>,
}

/// Who hears of a run's denials.
pub(crate) enum Audience {
    Caller(Caller),
    /// The nested run's init, over a socket that closes when it ends.
    Nested(OwnedFd),
}

pub(crate) struct SupervisedRun {
    pub(super) terms: Terms,
    pub(super) audience: Audience,
    owned: Mutex<Owned>,
}

/// What the run made, in places that it shares with others.
#[derive(Default)]
pub(super) struct Owned {
    sockets: HashSet<Token>,
    /// The sockets of overlapping runs, which tell each other through the ledger.
    overlapping_sockets: HashSet<Token>,
    ledger: Option<Ledger>,
    /// The inodes of sockets on their way to the proxy.
    pub(super) proxy_clients: HashSet<u64>,
    pub(super) shared_memory: HashSet<Identity>,
    /// A handle on each terminal, since its number passes to another once it closes.
    pub(super) terminals: Vec<OwnedFd>,
    pub(super) ipc: HashSet<(IpcKind, i32)>,
}

/// Stands for a socket, or for the file that one is bound to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Token(u64);

impl Token {
    pub(super) fn of_socket(inode: u64) -> Self {
        Self(inode)
    }

    /// The time of birth tells the file from a later one that has its inode.
    pub(super) fn of_file(facts: &Facts) -> Self {
        let mut hasher = DefaultHasher::new();
        (facts.identity, facts.born).hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Stranger,
    /// An overlapping run, or whoever holds a socket that the policy allows.
    Permitted,
    Run,
}

impl SupervisedRun {
    pub(crate) fn new(terms: Terms, audience: Audience, ledger: Option<Ledger>) -> Self {
        Self { terms, audience, owned: Mutex::new(Owned { ledger, ..Owned::default() }) }
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.terms.limits
    }

    pub(super) fn owned(&self) -> MutexGuard<'_, Owned> {
        self.owned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn report(&self, denial: &Denial) {
        match &self.audience {
            Audience::Caller(caller) => caller.tell(&Event::Denied(denial.clone()), &[]),
            Audience::Nested(socket) => {
                // A nested run that does not listen must not hold up the others.
                let message = postcard::to_stdvec(denial).unwrap_or_default();
                let _ =
                    rustix::net::send(socket, &message, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            }
        }
    }

    /// The granted path that `path` is or lies below, if the granted folder is still there.
    pub(super) fn grant_over<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_granted = |above: &&Path| {
            let granted = self.terms.granted.get(above.as_os_str());
            granted.is_some_and(|granted| {
                Facts::at(CWD, *above).is_ok_and(|now| now.identity == *granted)
            })
        };
        path.ancestors().find(is_granted)
    }

    pub(super) fn claim(&self, token: Token) {
        let owned = &mut *self.owned();
        if owned.sockets.insert(token) {
            owned.ledger.iter_mut().for_each(|ledger| ledger.add(token.0));
        }
    }

    pub(super) fn owner(&self, token: Token) -> Owner {
        let owned = &mut *self.owned();
        if owned.sockets.contains(&token) {
            return Owner::Run;
        }
        owned.overlapping_sockets.extend(owned.ledger.iter_mut().flat_map(Ledger::news).map(Token));
        if owned.overlapping_sockets.contains(&token) { Owner::Permitted } else { Owner::Stranger }
    }

    /// Removes what would have gone with the run's namespaces, had it had any.
    pub(crate) fn remove_leftovers(&self) {
        let owned = self.owned();
        owned.ipc.iter().for_each(|(kind, id)| kind.remove(*id));
        if owned.shared_memory.is_empty() {
            return;
        }
        for path in Path::new(SHARED_MEMORY)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            if Facts::at(CWD, &path)
                .is_ok_and(|facts| owned.shared_memory.contains(&facts.identity))
            {
                // What cannot be removed is no worse than what the command would leave unconfined.
                let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
    }
}
