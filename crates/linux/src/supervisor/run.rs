//! One run's terms, and what it has come to own. Where runs are nested, a call needs the
//! consent of each.

use std::collections::HashSet;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use hedgerow_policy::resolved::folders_above;
use hedgerow_policy::{Change, Denial, Reason, Watcher};
use rustc_hash::FxHashMap;
use rustix::fs::CWD;
use rustix::net::SendFlags;
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::handles::{Facts, FileKey, Identity};
use super::journal::Journal;
use super::ledger::{Ledger, Token};
use super::spares::Spares;
use super::temp_entries::TempEntries;
use crate::plan::Limits;
use crate::protocol::{Caller, Event};
use crate::sys::ipc::IpcKind;

pub(super) const SHARED_MEMORY: &str = "/dev/shm";

/// The paths under which Landlock lets the command write, and what was there when it was told.
pub(crate) type Granted = FxHashMap<OsString, Identity>;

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
    pub(super) spares: Option<Spares>,
    pub(super) temp_entries: Vec<TempEntries>,
    pub(super) watcher: Watcher,
    pub(crate) journal: Option<Journal>,
    grants: RwLock<Grants>,
    census: Mutex<Census>,
}

/// [`Terms::granted`], kept up to date as folders are made and moved.
struct Grants {
    by_path: Granted,
    all: HashSet<Identity>,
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
    /// The addresses of sockets on their way to a port of the host's.
    pub(super) host_port_clients: HashSet<SocketAddr>,
    /// Its entries in `/dev/shm`, and a nested run's in the temp folders that it shares.
    pub(super) in_shared_folders: HashSet<FileKey>,
    /// A handle on each terminal, since its number passes to another once it closes.
    pub(super) terminals: Vec<OwnedFd>,
    /// Files whose names all lie in the roots, as long as they have no more than so many.
    pub(super) unshared: FxHashMap<FileKey, u32>,
    /// The indices of those of [`Limits::new_roots`] that the command has asked to make.
    pub(super) made_roots: HashSet<usize>,
    pub(super) ipc: HashSet<(IpcKind, i32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Stranger,
    /// An overlapping run, or whoever holds a socket that the policy allows.
    Permitted,
    Run,
}

impl SupervisedRun {
    pub(crate) fn new(mut terms: Terms, audience: Audience, ledger: Option<Ledger>) -> Self {
        let by_path = std::mem::take(&mut terms.granted);
        Self {
            grants: RwLock::new(Grants { all: by_path.values().copied().collect(), by_path }),
            terms,
            audience,
            owned: Mutex::new(Owned { ledger, ..Owned::default() }),
            census: Mutex::default(),
            spares: None,
            temp_entries: Vec::new(),
            watcher: Watcher::default(),
            journal: None,
        }
    }

    pub(crate) fn with_spares(mut self, spares: Option<Spares>) -> Self {
        let grants = self.grants.get_mut().unwrap_or_else(PoisonError::into_inner);
        grants.all.extend(spares.iter().flat_map(Spares::identities));
        Self { spares, ..self }
    }

    pub(crate) fn with_temp_entries(self, temp_entries: Vec<TempEntries>) -> Self {
        Self { temp_entries, ..self }
    }

    pub(super) fn temp_entries_in(&self, folder: &Path) -> Option<&TempEntries> {
        self.temp_entries.iter().find(|entries| entries.store.folder == folder)
    }

    pub(crate) fn with_journal(self, journal: Option<Journal>) -> Self {
        Self { journal, ..self }
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.terms.limits
    }

    pub(super) fn owned(&self) -> MutexGuard<'_, Owned> {
        self.owned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn census(&self) -> MutexGuard<'_, Census> {
        self.census.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Tells the check that follows the run. A nested run searches its roots instead.
    pub(super) fn announce(&self, change: Change) {
        if let Audience::Caller(caller) = &self.audience {
            caller.tell(&Event::Changed(change), &[]);
        }
    }

    /// Announces the granted folders, in which a command that races can make changes unseen.
    pub(super) fn announce_grants(&self) {
        let paths: Vec<OsString> = self.grants().by_path.keys().cloned().collect();
        paths.iter().for_each(|path| self.announce_grant(path.as_ref()));
    }

    fn announce_grant(&self, path: &Path) {
        let rule = self.limits().rules.closest(path);
        if rule.is_some_and(|rule| rule.reason == Reason::Workspace && rule.path != path) {
            self.announce(Change::Granted(path.into()));
        }
    }

    /// The granted path that `path` is or lies below, if the granted folder is still there.
    pub(super) fn grant_over<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_granted = |above: &&Path| {
            let granted = self.grants().by_path.get(above.as_os_str()).copied();
            granted.is_some_and(|granted| {
                Facts::at(CWD, *above).is_ok_and(|now| now.identity == granted)
            })
        };
        let above = folders_above(path.as_os_str()).map(Path::new);
        [path].into_iter().chain(above).chain([Path::new("/")]).find(is_granted)
    }

    pub(super) fn grants_folder(&self, folder: Identity) -> bool {
        self.grants().all.contains(&folder)
    }

    /// Learns where a granted folder has been put.
    pub(super) fn place_grant(&self, path: &Path, folder: Identity) {
        let mut grants = self.grants.write().unwrap_or_else(PoisonError::into_inner);
        grants.by_path.insert(path.into(), folder);
        drop(grants);
        self.announce_grant(path);
    }

    /// Learns the new paths of the granted folders that `moves` have carried along.
    pub(super) fn follow_grants(&self, moves: &[(&Path, &Path)]) {
        let moved = |path: &OsString| {
            moves.iter().find_map(|(from, to)| {
                Some(to.iter().chain(Path::new(path).strip_prefix(from).ok()?).collect::<PathBuf>())
            })
        };
        let mut grants = self.grants.write().unwrap_or_else(PoisonError::into_inner);
        let carried = grants.by_path.extract_if(|path, _| moved(path).is_some());
        let carried: Vec<_> = carried.filter_map(|(path, it)| Some((moved(&path)?, it))).collect();
        drop(grants);
        carried.iter().for_each(|(path, folder)| self.place_grant(path, *folder));
    }

    fn grants(&self) -> RwLockReadGuard<'_, Grants> {
        self.grants.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn claim(&self, token: Token) {
        let owned = &mut *self.owned();
        if owned.sockets.insert(token) {
            owned.ledger.iter_mut().for_each(|ledger| ledger.add(token));
        }
    }

    pub(super) fn owner(&self, token: Token) -> Owner {
        let owned = &mut *self.owned();
        if owned.sockets.contains(&token) {
            return Owner::Run;
        }
        owned.overlapping_sockets.extend(owned.ledger.iter_mut().flat_map(Ledger::news));
        if owned.overlapping_sockets.contains(&token) { Owner::Permitted } else { Owner::Stranger }
    }

    /// Removes what would have gone with the run's namespaces, had it had any.
    pub(crate) fn remove_leftovers(&self) {
        let owned = self.owned();
        owned.ipc.iter().for_each(|(kind, id)| kind.remove(*id));
        self.temp_entries.iter().for_each(TempEntries::put_away);
        if owned.in_shared_folders.is_empty() {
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
                .is_ok_and(|facts| owned.in_shared_folders.contains(&facts.key()))
            {
                // What cannot be removed is no worse than what the command would leave unconfined.
                let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
    }
}
