//! Keeping a whole workspace, at the cost of what has changed since the last time.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::contents::{Contents, LARGEST_FILE, footprint};
use crate::journal::snapshot_name;
use crate::state::{Stamp, State};
use crate::store::Store;
use crate::walk::{Listing, Scope, Walk};

pub(crate) const BASELINE: &str = "baseline";
/// After this long, the user is told what the wait is for.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn too_much() -> io::Error {
    let why = "the files take more room than history.max_size allows";
    io::Error::new(io::ErrorKind::FileTooLarge, why)
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// The files that are small enough, and yet not in the store.
    missed: Vec<Stamp>,
    pub(crate) listing: Listing,
    /// False in a file that a power cut has zeroed, which would say that the workspace was empty.
    is_intact: bool,
}

impl Snapshot {
    /// Takes one for the run `id`, and says why if some files are not kept. The store must be held.
    pub(crate) fn take(
        contents: &mut Contents,
        scope: &Scope,
        id: &str,
        max_size: u64,
        progress: &dyn Fn(&str),
    ) -> io::Result<(Self, Option<io::Error>)> {
        let walk = Walk { workspace: &contents.workspace, scope, was_listed: &|_| false };
        let mut snapshot =
            Self { missed: Vec::new(), listing: walk.list("".as_ref())?, is_intact: true };
        let store = contents.store.clone();
        let last = store.read(BASELINE)?.unwrap_or_default();
        let (mut bytes, mut shortfall) = (snapshot.encode()?, None);
        if bytes != last {
            let last = postcard::from_bytes(&last).unwrap_or_default();
            shortfall = snapshot.keep_new(contents, &last, max_size, progress);
            bytes = snapshot.encode()?;
        }
        if bytes != last {
            store.replace(BASELINE, &bytes)?;
        }
        // An overlapping run may have put its own in the baseline's place.
        let own = snapshot_name(id);
        let is_linked = fs::hard_link(store.path(BASELINE), store.path(&own)).is_ok()
            && store.read(&own)?.as_ref() == Some(&bytes);
        if !is_linked {
            store.replace(&own, &bytes)?;
        }
        Ok((snapshot, shortfall))
    }

    pub(crate) fn read(store: &Store, name: &str) -> io::Result<Option<Self>> {
        let read = store.read(name)?.and_then(|bytes| postcard::from_bytes::<Self>(&bytes).ok());
        Ok(read.filter(|snapshot| snapshot.is_intact))
    }

    pub(crate) fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        self.listing.iter().filter_map(|(_, state)| state.stamp())
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(io::Error::other)
    }

    /// Small files come first, since they are the likeliest to be someone's own work.
    fn keep_new(
        &mut self,
        contents: &mut Contents,
        last: &Self,
        max_size: u64,
        progress: &dyn Fn(&str),
    ) -> Option<io::Error> {
        let mut known: HashSet<&Stamp> = last.stamps().collect();
        last.missed.iter().for_each(|stamp| _ = known.remove(stamp));
        let files = self.listing.iter_mut().filter_map(|(path, state)| match state {
            State::File { stamp, .. } if stamp.size <= LARGEST_FILE => Some((path, stamp)),
            _ => None,
        });
        let mut files: Vec<_> = files.collect();
        files.sort_by_key(|(_, stamp)| stamp.size);
        let (mut total, mut shortfall) = (0, None);
        let mut unexplained = Some(Instant::now());
        for (path, stamp) in files {
            total += footprint(stamp.size);
            if total > max_size {
                shortfall.get_or_insert_with(too_much);
            } else if known.contains(stamp) {
                continue;
            } else if shortfall.is_none() {
                if unexplained.take_if(|since| since.elapsed() > PATIENCE).is_some() {
                    progress(
                        "copying the workspace for undo; later runs copy only what has changed",
                    );
                }
                let Err(error) = contents.keep(path, stamp) else { continue };
                // One file that is gone, locked or unreadable is named if the run changes it.
                shortfall = contents.workspace.open_file(path).is_ok().then_some(error);
            }
            self.missed.push(*stamp);
        }
        shortfall
    }
}
