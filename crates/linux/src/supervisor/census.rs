//! Finding a file's other names in a run's roots. The kernel only counts them.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Access, PathRules};
use rustix::fs::CWD;

use super::handles::{Facts, Identity};

/// How many entries one count reads. Names past them are taken to lie outside.
const MOST_ENTRIES: usize = 500_000;
/// How many entries may have been read in all for the count to be taken again.
const RECOUNT_ALLOWANCE: usize = 200_000;

/// Every file's names on one device, taken when first needed. They are only hints: each must be
/// checked before it is believed.
#[derive(Default)]
pub(super) struct Census {
    /// The device, and how many new names the run had made by then.
    taken: Option<((u32, u32), u64)>,
    folders: Vec<PathBuf>,
    /// Inodes in order, each with its folder's index and its name.
    files: Vec<(u64, usize, Box<OsStr>)>,
    entries_read: usize,
}

impl Census {
    pub(super) fn names_of(
        &mut self,
        file: Identity,
        rules: &PathRules,
        new_names: u64,
    ) -> Vec<PathBuf> {
        let is_outdated = self.taken != Some((file.device, new_names));
        if is_outdated && self.entries_read < RECOUNT_ALLOWANCE {
            let (taken, entries_read) = (Some((file.device, new_names)), self.entries_read);
            *self = Self { taken, entries_read, ..Self::default() };
            self.count(file.device, rules);
            self.files.sort_unstable_by_key(|(inode, ..)| *inode);
        }
        let first = self.files.partition_point(|(inode, ..)| *inode < file.inode);
        let names = self.files[first..].iter().take_while(|(inode, ..)| *inode == file.inode);
        names.map(|(_, folder, name)| self.folders[*folder].join(&**name)).collect()
    }

    fn count(&mut self, device: (u32, u32), rules: &PathRules) {
        let roots = rules.iter().filter(|rule| rule.access == Access::Write);
        let mut pending: VecDeque<PathBuf> = roots.map(|rule| rule.path.clone()).collect();
        let (mut seen, last) = (HashSet::new(), self.entries_read + MOST_ENTRIES);
        let mut is_new = |folder: &Path| {
            Facts::at(CWD, folder).is_ok_and(|facts| {
                facts.kind.is_dir()
                    && facts.identity.device == device
                    && seen.insert(facts.identity)
            })
        };
        while let Some(folder) = pending.pop_front().filter(|_| self.entries_read < last) {
            if rules.access(&folder) != Access::Write || !is_new(&folder) {
                continue;
            }
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                self.entries_read += 1;
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push_back(entry.path());
                } else {
                    self.files.push((entry.ino(), self.folders.len(), entry.file_name().into()));
                }
            }
            self.folders.push(folder);
        }
    }
}
