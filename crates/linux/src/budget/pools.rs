//! How much memory and how many processes are left: on the machine, and in the cgroups around
//! this process, such as a container's.

use std::path::PathBuf;

use hedgerow_backend::budget::Pool;
use rustix::process::{Resource, getrlimit, getuid};

use super::cgroup::enclosing;
use super::{number_after, number_in, text_of};

/// Hedgerow's own processes and threads, which count against the user's limit too.
const HELPERS: u64 = 6;

/// The caps that were in force when the watch began.
pub(super) struct Pools {
    memory_caps: Vec<(PathBuf, u64)>,
    process_caps: Vec<(PathBuf, u64)>,
    machines_processes: Option<u64>,
    users_processes: Option<u64>,
}

impl Pools {
    pub(super) fn find() -> Self {
        let caps = |folders: Vec<PathBuf>, file| {
            let capped = move |folder: PathBuf| number_in(folder.join(file)).map(|it| (folder, it));
            // Version 1 spells "no cap" as a huge number.
            folders.into_iter().filter_map(capped).filter(|(_, most)| *most < 1 << 60)
        };
        let unified = enclosing("");
        let kernels = ["/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"];
        Self {
            memory_caps: caps(unified.clone(), "memory.max")
                .chain(caps(enclosing("memory"), "memory.limit_in_bytes"))
                .collect(),
            process_caps: caps([unified, enclosing("pids")].concat(), "pids.max").collect(),
            machines_processes: kernels.into_iter().filter_map(number_in).min(),
            users_processes: getrlimit(Resource::Nproc).current.filter(|_| !getuid().is_root()),
        }
    }

    /// Swap counts as free, since a build that needs it would finish with no Hedgerow.
    pub(super) fn memory(&self) -> Vec<Pool> {
        let machines = text_of("/proc/meminfo").unwrap_or_default();
        let bytes = |key| number_after(&machines, key).map(|kibibytes| kibibytes << 10);
        let swap = bytes("SwapFree").unwrap_or(0);
        let whole =
            bytes("MemTotal").zip(bytes("MemAvailable").map(|it| it + zfs_cache().unwrap_or(0)));
        let capped = self.memory_caps.iter().filter_map(|(folder, most)| {
            let counts = text_of(folder.join("memory.stat"))?;
            let sum = |keys: &[&str]| -> Option<u64> {
                keys.iter().map(|key| number_after(&counts, key)).sum()
            };
            // Version 1 does not tell which of the kernel's own memory it could give back.
            let held = sum(&["total_rss", "total_shmem"]).or_else(|| {
                let reclaimable = sum(&["active_file", "inactive_file", "slab_reclaimable"])?;
                Some(number_in(folder.join("memory.current"))?.saturating_sub(reclaimable))
            });
            Some((*most, most.saturating_sub(held?)))
        });
        whole
            .into_iter()
            .chain(capped)
            .map(|(total, free)| Pool { total, free: free + swap })
            .collect()
    }

    /// For a run that has `own` processes. The user's others are out of sight.
    pub(super) fn processes(&self, own: u64) -> Vec<Pool> {
        let all = || {
            let load = text_of("/proc/loadavg")?;
            load.split_once('/')?.1.split(' ').next()?.parse::<u64>().ok()
        };
        let capped = self
            .process_caps
            .iter()
            .map(|(folder, most)| number_in(folder.join("pids.current")).map(|used| (*most, used)));
        let wide =
            [self.machines_processes.zip(all()), self.users_processes.zip(Some(own + HELPERS))];
        let pool = |(total, used): (u64, u64)| Pool { total, free: total.saturating_sub(used) };
        capped.chain(wide).flatten().map(pool).collect()
    }
}

/// What ZFS would give back of its cache, which the kernel does not count as available.
fn zfs_cache() -> Option<u64> {
    let table = text_of("/proc/spl/kstat/zfs/arcstats")?;
    let value = |name| {
        let row = table.lines().find(|row| row.split(' ').next() == Some(name))?;
        row.rsplit(' ').next()?.parse::<u64>().ok()
    };
    value("size")?.checked_sub(value("c_min")?)
}
