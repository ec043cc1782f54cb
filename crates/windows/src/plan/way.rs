//! What lies on the way to a folder that is named through links.

use std::path::{Path, PathBuf};

use hedgerow_policy::real_path;

/// Far more than any real path passes, and an end to a maze of links.
const MOST_STOPS: usize = 256;

/// Every folder and link that a program meets when it resolves a path one name at a time, as
/// Node does. The accounts must be able to open each.
pub(crate) struct Way {
    /// Each by its real place.
    pub(crate) stops: Vec<PathBuf>,
    /// The stops that are links.
    pub(crate) links: Vec<PathBuf>,
}

impl Way {
    pub(crate) fn to(written: &Path) -> Self {
        let mut way = Self { stops: Vec::new(), links: Vec::new() };
        let mut pending = vec![written.to_owned()];
        while let Some(path) = pending.pop().filter(|_| way.stops.len() < MOST_STOPS) {
            for (parent, name) in path.ancestors().filter_map(|at| at.parent().zip(at.file_name()))
            {
                let folder = real_path(parent);
                let stop = folder.join(name);
                if way.stops.contains(&stop) {
                    continue;
                }
                if let Ok(target) = stop.read_link() {
                    pending.push(folder.join(dunce::simplified(&target)));
                    way.links.push(stop.clone());
                }
                way.stops.push(stop);
            }
        }
        way
    }
}
