//! Measuring a run for its watchdog. macOS has nothing that would keep a limit on a whole tree.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::time::{Duration, Instant};

use hedgerow_backend::budget::{Gauge, Pool, Reading};
use hedgerow_policy::Resource;
use rustix::process::{Pid, getrlimit};

use super::members::Mark;
use crate::sys;

/// Finding the members means asking about every process of the machine's.
const SEARCH_EVERY: Duration = Duration::from_millis(50);

pub(super) struct FootprintGauge {
    mark: Mark,
    disks: Vec<File>,
    searched_at: Option<Instant>,
    /// Each member, with how much it had written when it was last read.
    members: HashMap<Pid, u64>,
    users_processes: u64,
    last: Reading,
}

impl FootprintGauge {
    /// For a run that can write to the disks of `folders`.
    pub(super) fn new(mark: Mark, folders: &[OsString]) -> Self {
        let disks = folders.iter().filter_map(|folder| File::open(folder).ok()).collect();
        let (searched_at, members, users_processes, last) = Default::default();
        Self { mark, disks, searched_at, members, users_processes, last }
    }

    fn search(&mut self) {
        let all = sys::processes();
        self.users_processes = all.iter().filter(|process| process.is_users).count() as u64;
        let known = |id| (id, self.members.get(&id).copied().unwrap_or(0));
        self.members = self.mark.among(all).into_iter().map(|process| known(process.id)).collect();
        self.searched_at = Some(Instant::now());
    }
}

impl Gauge for FootprintGauge {
    const SEES_EVERY_WRITE: bool = false;

    fn read(&mut self) -> Reading {
        if self.searched_at.is_none_or(|then| then.elapsed() >= SEARCH_EVERY) {
            self.search();
        }
        let (mut now, mut written) = (Reading::default(), self.last.written.unwrap_or(0));
        for (id, written_before) in &mut self.members {
            let Some(used) = sys::use_of(*id) else { continue };
            now.processes += 1;
            now.memory += used.footprint;
            written += used.written.saturating_sub(std::mem::replace(written_before, used.written));
        }
        self.last = Reading { written: Some(written), ..now };
        self.last
    }

    fn pools(&mut self, resource: Resource) -> Vec<Pool> {
        let pool = |total: u64, used| Pool { total, free: total.saturating_sub(used) };
        match resource {
            // Swap grows until the disk is full, long after the machine has stopped answering.
            Resource::Memory => Vec::from_iter(
                sys::memory().into_iter().flat_map(|it| [it, pool(2 * it.total, self.last.memory)]),
            ),
            Resource::Disk => self.disks.iter().map(hedgerow_unix::disk_space).collect(),
            _ => {
                let most = getrlimit(rustix::process::Resource::Nproc).current;
                Vec::from_iter(most.map(|most| pool(most, self.users_processes)))
            }
        }
    }
}
