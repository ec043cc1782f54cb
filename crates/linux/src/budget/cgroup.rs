//! A cgroup of the run's own, in a part of the tree that is delegated to the user.
//!
//! The caller makes it, only the command enters it, and the keeper removes it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hedgerow_backend::budget::{Amounts, Breach};
use hedgerow_policy::{Budget, Resource};
use rustix::fs::{Access, AtFlags};

use super::{number_after, number_in, reread, text_of};

const TOP: &str = "/sys/fs/cgroup";
/// A command never leaves a cgroup that has one of these set.
const OTHER_CAPS: [&str; 6] =
    ["memory.max", "memory.high", "memory.swap.max", "cpu.max", "io.max", "cpuset.cpus"];

/// This process's cgroup and those above it, in the tree that has `controller`. The empty name
/// gives those of version 2.
pub(super) fn enclosing(controller: &str) -> Vec<PathBuf> {
    let listed = text_of("/proc/self/cgroup").unwrap_or_default();
    let own = listed.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        // One that lies outside this cgroup namespace cannot be found.
        (controllers == controller && !path.starts_with("/..")).then_some(path.trim_matches('/'))
    });
    let top = Path::new(TOP).join(controller);
    own.into_iter().flat_map(|own| Path::new(own).ancestors()).map(|it| top.join(it)).collect()
}

/// Where a run's cgroup can be made.
pub(crate) struct CgroupParent {
    parent: PathBuf,
    /// How many more processes the cgroups that the command would leave allow.
    process_room: Option<u64>,
}

impl CgroupParent {
    /// The nearest, if `budget` has a use for one. Changes nothing.
    pub(crate) fn find(budget: &Budget) -> Option<Self> {
        budget.memory.or(budget.processes)?;
        let mut process_room = None;
        for folder in enclosing("") {
            let offered = text_of(folder.join("cgroup.subtree_control"))?;
            let offers = |controller| offered.split_whitespace().any(|it| it == controller);
            let is_ours = |path: &Path| rustix::fs::access(path, Access::WRITE_OK).is_ok();
            if offers("memory") && offers("pids") {
                let is_delegated = is_ours(&folder) && is_ours(&folder.join("cgroup.procs"));
                return is_delegated.then_some(Self { parent: folder, process_room });
            }
            let is_set = |cap: &&str| {
                text_of(folder.join(cap))
                    .is_some_and(|it| !it.starts_with("max") && it.trim() != "")
            };
            if OTHER_CAPS.iter().any(is_set) {
                return None;
            }
            // systemd sets this one on every scope.
            let used = number_in(folder.join("pids.current")).unwrap_or(0);
            let room = number_in(folder.join("pids.max")).map(|most| most.saturating_sub(used));
            process_room = process_room.into_iter().chain(room).min();
        }
        None
    }

    pub(crate) fn make(&self, budget: &Budget) -> io::Result<Cgroup> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = self.parent.join(format!("hedgerow-{}-{now:x}", std::process::id()));
        fs::create_dir(&path)?;
        let cgroup = Cgroup(path);
        let set = |name, value: u64| fs::write(cgroup.0.join(name), value.to_string());
        if let Some(most) = budget.memory {
            set("memory.max", most)?;
            set("memory.oom.group", 1)?;
            // Without this the command would not be ended, but go on slowly in swap.
            let has_swap = || text_of("/proc/swaps").is_some_and(|it| it.lines().count() > 1);
            set("memory.swap.max", 0)
                .or_else(|error| if has_swap() { Err(error) } else { Ok(()) })?;
        }
        if let Some(most) = budget.processes.into_iter().chain(self.process_room).min() {
            set("pids.max", most)?;
        }
        Ok(cgroup)
    }
}

/// A new cgroup, which is removed on drop unless a keeper has taken it over.
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn leave_to_the_keeper(mut self) {
        self.0.clear();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // The keeper of a run that did not start may have been quicker.
        let _ = fs::remove_dir(&self.0);
    }
}

/// Init's hold on the cgroup. Only files, since a folder would lead into the host's tree.
pub(crate) struct Controls {
    /// A process that writes `0` here enters the cgroup.
    pub(super) entrance: Option<File>,
    memory_events: File,
    process_events: File,
}

/// The keeper's hold on it.
pub(crate) struct Remover {
    parent: OwnedFd,
    name: OsString,
}

/// Opens the cgroup at `path`. Must come before the namespaces, where it is read-only.
pub(crate) fn open(path: &Path) -> io::Result<(Controls, Remover)> {
    let controls = Controls {
        entrance: Some(File::options().write(true).open(path.join("cgroup.procs"))?),
        memory_events: File::open(path.join("memory.events"))?,
        process_events: File::open(path.join("pids.events"))?,
    };
    let parent = File::open(path.with_file_name(""))?.into();
    Ok((controls, Remover { parent, name: path.file_name().unwrap_or_default().into() }))
}

impl Controls {
    /// The one of `limits` that the kernel has had to enforce, if any.
    pub(super) fn breach(&self, limits: &Amounts) -> Option<Breach> {
        let counters = [
            (Resource::Memory, &self.memory_events, "oom"),
            (Resource::Processes, &self.process_events, "max"),
        ];
        counters.into_iter().find_map(|(resource, events, key)| {
            let limit = *limits.get(&resource)?;
            (number_after(&reread(events)?, key)? > 0).then_some(Breach::Limit(resource, limit))
        })
    }
}

impl Remover {
    /// Call it once every process of the run is gone.
    pub(crate) fn remove(self) {
        // Nobody is left to tell, and an empty cgroup goes with the user's session.
        let _ = rustix::fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR);
    }
}
