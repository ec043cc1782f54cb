//! Measuring a run's processes through `/proc`, and the disks that they write to.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use hedgerow_backend::budget::{Gauge, Pool, Reading};
use hedgerow_policy::Resource;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::Pid;

use super::pools::Pools;
use super::{Turnstile, number_after, reread, text_of};
use crate::sys::process::shares_memory;
use crate::tree::Processes;

pub(super) struct ProcGauge {
    pub(super) processes: Processes,
    /// Init's own `io` file, which takes in the counts of every process that it reaps.
    pub(super) reaped: Option<File>,
    pub(super) turnstile: Option<Arc<Turnstile>>,
    pub(super) disks: Vec<OwnedFd>,
    pub(super) pools: Pools,
    pub(super) members: Vec<Member>,
}

/// One process, as last read.
pub(super) struct Member {
    id: Pid,
    parent: Option<Pid>,
    threads: u64,
    memory: u64,
}

impl Member {
    /// Memory that is only reserved, or that a file on disk backs, does not count.
    fn read(id: Pid) -> Option<Self> {
        let mut status = text_of(format!("/proc/{id}/status"))?;
        let threads = number_after(&status, "Threads")?;
        let parent = number_after(&status, "PPid").and_then(|it| Pid::from_raw(it as i32));
        let mut id = id;
        // Once the first thread has ended, only the others show the memory.
        if threads > 1 && number_after(&status, "RssAnon").is_none() {
            let last = std::fs::read_dir(format!("/proc/{id}/task")).ok()?.flatten().last()?;
            id = Pid::from_raw(last.file_name().to_str()?.parse().ok()?)?;
            status = text_of(last.path().join("status"))?;
        }
        let memory = bytes(&status, ["RssAnon", "RssShmem", "VmSwap"]).unwrap_or(0);
        Some(Self { id, parent, threads, memory })
    }

    /// Its share of that memory. A child of `vfork` has only its parent's.
    fn weigh(&self) -> u64 {
        if self.parent.is_some_and(|parent| shares_memory(parent, self.id)) {
            return 0;
        }
        let shares = text_of(format!("/proc/{}/smaps_rollup", self.id));
        let exact = shares.and_then(|text| bytes(&text, ["Pss_Anon", "Pss_Shmem", "SwapPss"]));
        exact.or_else(|| Self::read(self.id).map(|now| now.memory)).unwrap_or(0)
    }
}

/// How many processes and threads the run has.
pub(super) fn headcount(processes: Processes) -> u64 {
    processes.members().into_iter().filter_map(Member::read).map(|member| member.threads).sum()
}

/// A handle on each file system that holds a folder or a regular file among `places`.
pub(super) fn disks_of(places: impl Iterator<Item = PathBuf>) -> Vec<OwnedFd> {
    let mut seen = HashSet::new();
    let open = |place| rustix::fs::open(place, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let is_new = |place: &OwnedFd| {
        rustix::fs::fstat(place).is_ok_and(|found| {
            let kind = FileType::from_raw_mode(found.st_mode);
            (kind.is_dir() || kind.is_file()) && seen.insert(found.st_dev)
        })
    };
    places.filter_map(open).filter(is_new).collect()
}

impl Gauge for ProcGauge {
    fn read(&mut self) -> Reading {
        // Before the living, so that one that is reaped meanwhile does not count twice.
        let reaped = self.reaped.as_ref().and_then(reread).and_then(|counts| written(&counts));
        self.members = self.processes.members().into_iter().filter_map(Member::read).collect();
        let living = self.members.iter().filter_map(|it| text_of(format!("/proc/{}/io", it.id)));
        let living: u64 = living.filter_map(|counts| written(&counts)).sum();
        let reserved = self.turnstile.as_deref().map_or(0, Turnstile::reserved_bytes);
        Reading {
            processes: self.members.iter().map(|member| member.threads).sum(),
            memory: self.members.iter().map(|member| member.memory).sum(),
            written: reaped.map(|reaped| (reaped + living).saturating_add(reserved)),
        }
    }

    fn weigh(&mut self) -> Option<u64> {
        (self.members.len() > 1).then(|| self.members.iter().map(Member::weigh).sum())
    }

    fn pools(&mut self, resource: Resource) -> Vec<Pool> {
        match resource {
            Resource::Memory => self.pools.memory(),
            Resource::Disk => self.disks.iter().map(hedgerow_unix::disk_space).collect(),
            _ => self.pools.processes(self.members.iter().map(|member| member.threads).sum()),
        }
    }
}

fn bytes(text: &str, keys: [&str; 3]) -> Option<u64> {
    keys.iter().map(|key| number_after(text, key).map(|kibibytes| kibibytes << 10)).sum()
}

/// The first count misses mapped files, and the second misses file systems with no block device.
fn written(counts: &str) -> Option<u64> {
    number_after(counts, "wchar").max(number_after(counts, "write_bytes"))
}
