//! Listing a tree.

use std::cell::LazyCell;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, PoisonError};

use cap_std::fs::Metadata;
use hedgerow_policy::history::is_rebuilt;
use hedgerow_policy::resolved::{folders_above, joined};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::state::State;
use crate::workspace::{Workspace, ordinary_folder, sealed, state_of};

/// Fewer folders than this are not worth a thread.
const FOLDERS_PER_THREAD: usize = 16;
const MOST_THREADS: usize = 8;

/// Sorted by path, so each folder comes before what it holds.
pub(crate) type Listing = Vec<(OsString, State)>;

/// The part of a workspace that a run may change. Nothing else is read or kept.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Scope {
    is_writable: FxHashMap<OsString, bool>,
    /// The folders that lead to something writable.
    passages: FxHashSet<OsString>,
}

impl Scope {
    /// From keys, each with whether it is writable. The closest one decides, and the
    /// empty path is the workspace.
    pub fn new(rules: impl IntoIterator<Item = (PathBuf, bool)>) -> Self {
        let is_writable: FxHashMap<OsString, bool> =
            rules.into_iter().map(|(path, is_writable)| (path.into(), is_writable)).collect();
        let writable = is_writable.iter().filter(|(_, is_writable)| **is_writable);
        let passages = writable.flat_map(|(path, _)| folders_above(path)).map(Into::into).collect();
        Self { is_writable, passages }
    }

    /// Whether it leaves out the whole workspace.
    pub(crate) fn is_empty(&self) -> bool {
        !self
            .is_writable
            .iter()
            .any(|(path, is_writable)| *is_writable && Path::new(path).is_relative())
    }

    pub(crate) fn covers(&self, path: &OsStr) -> bool {
        let mut ways = Path::new(path).ancestors();
        ways.find_map(|path| self.is_writable.get(path.as_os_str())) == Some(&true)
    }
}

pub(crate) struct Walk<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) scope: &'a Scope,
    /// Whether to enter a folder even if it now looks as if a tool rebuilds it.
    pub(crate) was_listed: &'a (dyn Fn(&OsStr) -> bool + Sync),
}

struct Pending {
    path: PathBuf,
    metadata: Metadata,
    is_covered: bool,
    /// Takes the folders that it holds. So the queue closes when the last one has been read.
    queue: Sender<Pending>,
}

#[derive(Default)]
struct Found {
    listing: Listing,
    folders: Vec<Pending>,
}

impl Walk<'_> {
    /// The folder `top` and all below it. The empty path is the workspace, which is not listed.
    pub(crate) fn list(&self, top: &OsStr) -> io::Result<Listing> {
        let metadata = self.workspace.folder(top.as_ref())?.dir_metadata()?;
        let (queue, waiting) = mpsc::channel();
        let first =
            Pending { path: top.into(), metadata, is_covered: self.scope.covers(top), queue };
        let waiting = Mutex::new(waiting);
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        let help = || {
            let mut listing = Listing::new();
            std::iter::from_fn(next).for_each(|folder| _ = self.visit(folder, &mut listing));
            sorted(listing)
        };
        let mut listing = std::thread::scope(|scope| {
            let (mut listing, mut helpers, mut folders) = (Listing::new(), Vec::new(), 0);
            let most_helpers = LazyCell::new(|| {
                std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS) - 1
            });
            for folder in [first].into_iter().chain(std::iter::from_fn(next)) {
                folders += self.visit(folder, &mut listing);
                if folders / FOLDERS_PER_THREAD > helpers.len() + 1 && helpers.len() < *most_helpers
                {
                    helpers.push(std::thread::Builder::new().spawn_scoped(scope, help).ok());
                }
            }
            let mut listing = sorted(listing);
            for helper in helpers.into_iter().flatten() {
                listing.extend(helper.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
            }
            listing
        });
        // This sort merges the threads' parts.
        listing.sort_by(|(a, _), (b, _)| a.cmp(b));
        if matches!(listing.first(), Some((path, State::Sealed { .. })) if path.is_empty()) {
            return Err(io::Error::other("the workspace cannot be listed"));
        }
        listing.retain(|(path, _)| !path.is_empty());
        Ok(listing)
    }

    /// Lists `folder` and its files, queues the folders in it, and says how many those are.
    fn visit(&self, folder: Pending, listing: &mut Listing) -> usize {
        let (state, found) = match self.read(&folder) {
            Ok(Some(found)) => (ordinary_folder(&folder.path, &folder.metadata), found),
            _ => (sealed(&folder.path, &folder.metadata), Found::default()),
        };
        listing.extend(folder.is_covered.then(|| (folder.path.into(), state)));
        listing.extend(found.listing);
        found.folders.into_iter().flat_map(|below| folder.queue.send(below).ok()).count()
    }

    /// The folder's entries, unless it stays sealed.
    fn read(&self, pending: &Pending) -> io::Result<Option<Found>> {
        let may_seal = || !(self.was_listed)(pending.path.as_os_str());
        if is_rebuilt(&pending.path, |_| false) && may_seal() {
            return Ok(None);
        }
        let folder = self.workspace.folder(&pending.path)?;
        let entries = folder.entries()?.map(|entry| entry.map(|entry| (entry.file_name(), entry)));
        let entries = entries.collect::<io::Result<Vec<_>>>()?;
        let holds = |mark: &str| entries.iter().any(|(name, _)| name == mark);
        if is_rebuilt(&pending.path, holds) && may_seal() {
            return Ok(None);
        }
        let mut found = Found::default();
        for (name, entry) in entries {
            let path = joined(&pending.path, name.as_ref());
            let ruled = self.scope.is_writable.get(path.as_os_str());
            let is_covered = ruled.copied().unwrap_or(pending.is_covered);
            if !is_covered && !self.scope.passages.contains(path.as_os_str()) {
                continue;
            }
            let metadata = match entry.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                other => other?,
            };
            if metadata.is_dir() {
                let queue = pending.queue.clone();
                found.folders.push(Pending { path, metadata, is_covered, queue });
            } else if is_covered && let Ok(state) = state_of(&folder, &path, &metadata) {
                found.listing.push((path.into(), state));
            }
        }
        Ok(Some(found))
    }
}

fn sorted(mut listing: Listing) -> Listing {
    listing.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    listing
}
