//! From the access checks in a learning-mode trace to denials.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Denial, Entry, PathRules, Use, Weight, real_path};

use crate::file_system::is_within;
use crate::security::rights;

/// Distinct checks that are kept. A report holds far fewer.
const MOST_KEPT: usize = 20_000;

/// Counts the file accesses that Windows refused.
pub(super) struct Tally {
    /// The kernel's names for each local drive, and its root.
    devices: Vec<(String, PathBuf)>,
    /// Each path and access mask, with the place where it came first and its count.
    seen: HashMap<(PathBuf, u32), (usize, u64)>,
}

impl Tally {
    pub(super) fn new(devices: Vec<(String, PathBuf)>) -> Self {
        Self { devices, seen: HashMap::new() }
    }

    /// `object` is the kernel's name for what the command asked for.
    pub(super) fn add(&mut self, object: &str, mask: u32) {
        let Some(path) = self.local_path(object) else { return };
        let (key, place) = ((path, mask), self.seen.len());
        if place < MOST_KEPT || self.seen.contains_key(&key) {
            self.seen.entry(key).or_insert((place, 0)).1 += 1;
        }
    }

    /// The command chose the name, and this process goes on to look at it. So it must never be a
    /// device or a share.
    fn local_path(&self, object: &str) -> Option<PathBuf> {
        let (root, inside) = self.devices.iter().find_map(|(device, root)| {
            let (start, inside) = object.split_at_checked(device.len())?;
            let is_whole = inside.is_empty() || inside.starts_with('\\');
            (start.eq_ignore_ascii_case(device) && is_whole).then_some((root, inside))
        })?;
        // What follows a colon names a stream of the file.
        let inside = inside.split(':').next()?;
        let mut names = inside.split(['\\', '/']).filter(|name| !name.is_empty());
        names.try_fold(root.clone(), |path, name| (name != "..").then(|| path.join(name)))
    }

    /// Those that `rules` explain, in the order first seen. Windows also logs what the user could
    /// not have done either, and its own libraries try to write in `system` as they load.
    pub(super) fn denials(self, rules: &PathRules, system: &Path) -> Vec<Denial> {
        let mut seen = Vec::from_iter(self.seen);
        seen.sort_unstable_by_key(|(_, (place, _))| *place);
        let explain = |((path, mask), (_, count)): ((PathBuf, u32), (usize, u64))| {
            let path = real_path(&path);
            let mut denial = rules.denial(usage(mask, &path), &path)?;
            denial.count = count;
            if is_within(&path, system) {
                denial.weight = Weight::Probe;
            }
            Some(denial)
        };
        seen.into_iter().filter_map(explain).collect()
    }
}

fn usage(mask: u32, path: &Path) -> Use {
    match rights::specific(mask) & rights::CHANGE {
        0 => Use::Read,
        rights::DELETE => Use::Replace,
        _ if Entry::at(path) == Entry::Absent => Use::Replace,
        _ => Use::Modify,
    }
}
