//! Listing a tree.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use cap_std::fs::Metadata;
use hedgerow_policy::history::{folders_above, is_rebuilt};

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
    is_writable: HashMap<OsString, bool>,
    /// The folders that lead to something writable.
    passages: HashSet<OsString>,
}

impl Scope {
    /// From keys, each with whether it is writable. The closest one decides, and the
    /// empty path is the workspace.
    pub fn new(rules: impl IntoIterator<Item = (PathBuf, bool)>) -> Self {
        let is_writable: HashMap<OsString, bool> =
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
        let mut level =
            vec![Pending { path: top.into(), metadata, is_covered: self.scope.covers(top) }];
        let mut listing = Listing::new();
        while !level.is_empty() {
            for mut found in self.read_all(&std::mem::take(&mut level)) {
                listing.append(&mut found.listing);
                level.append(&mut found.folders);
            }
        }
        if matches!(listing.first(), Some((path, State::Sealed { .. })) if path.is_empty()) {
            return Err(io::Error::other("the workspace cannot be listed"));
        }
        listing.retain(|(path, _)| !path.is_empty());
        listing.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(listing)
    }

    fn read_all(&self, folders: &[Pending]) -> Vec<Found> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut found = Found::default();
            while let Some(folder) = folders.get(next.fetch_add(1, Ordering::Relaxed)) {
                let state = match self.read(folder, &mut found) {
                    Ok(true) => ordinary_folder(&folder.path, &folder.metadata),
                    _ => sealed(&folder.path, &folder.metadata),
                };
                found
                    .listing
                    .extend(folder.is_covered.then(|| (folder.path.clone().into(), state)));
            }
            found
        };
        let wanted = (folders.len() / FOLDERS_PER_THREAD).min(MOST_THREADS);
        if wanted < 2 {
            return vec![work()];
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(wanted);
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(spawn).collect();
            let own = work();
            let joined = others.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            joined.chain([own]).collect()
        })
    }

    /// Adds the folder's entries to `found`, or returns false if it stays sealed.
    fn read(&self, pending: &Pending, found: &mut Found) -> io::Result<bool> {
        let may_seal = || !(self.was_listed)(pending.path.as_os_str());
        if is_rebuilt(&pending.path, |_| false) && may_seal() {
            return Ok(false);
        }
        let folder = self.workspace.folder(&pending.path)?;
        let entries = folder.entries()?.map(|entry| entry.map(|entry| (entry.file_name(), entry)));
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        let holds = |mark: &str| entries.iter().any(|(name, _)| name == mark);
        if is_rebuilt(&pending.path, holds) && may_seal() {
            return Ok(false);
        }
        // Sorted stretches make the last sort quick.
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut own = Found::default();
        for (name, entry) in entries {
            let path = pending.path.join(name);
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
                own.folders.push(Pending { path, metadata, is_covered });
            } else if is_covered && let Ok(state) = state_of(&folder, &path, &metadata) {
                own.listing.push((path.into(), state));
            }
        }
        found.listing.append(&mut own.listing);
        found.folders.append(&mut own.folders);
        Ok(true)
    }
}
