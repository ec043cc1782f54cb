//! Init's part: it asks the cgroup, the turnstile and the watchdog, and ends a run in breach.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hedgerow_backend::budget::{Breach, Spending, Watchdog};
use hedgerow_policy::{Access, Reason, Resource};
use rustix::process::Pid;

use super::Turnstile;
use super::cgroup::Controls;
use super::gauge::{ProcGauge, disks_of};
use super::pools::Pools;
use crate::protocol::Job;
use crate::tree::Processes;

/// How soon a process that the cgroup refused is noticed.
const CGROUP_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Warden<'a> {
    job: &'a Job,
    processes: Processes,
    cgroup: Option<Controls>,
    turnstile: Option<Arc<Turnstile>>,
    /// Until the watchdog takes it.
    reaped: Option<File>,
    watchdog: Option<Watchdog<ProcGauge>>,
    next_look: Instant,
    breach: Option<Breach>,
}

impl<'a> Warden<'a> {
    /// Must come before init shuts out debuggers, which closes its own `io` file to it.
    pub(crate) fn new(job: &'a Job, processes: Processes, cgroup: Option<Controls>) -> Self {
        let (limits, most) = (&job.plan.limits, job.plan.budget.get(&Resource::Processes));
        let has_turnstile = limits.counts_processes || limits.counts_reservations;
        let mut warden = Self {
            job,
            processes,
            cgroup,
            turnstile: has_turnstile.then(|| Turnstile::new(processes, most.copied()).into()),
            reaped: File::open("/proc/self/io").ok(),
            watchdog: None,
            next_look: Instant::now(),
            breach: None,
        };
        if job.plan.budget.is_empty() {
            warden.next_look += Watchdog::<ProcGauge>::GRACE;
        } else {
            // Init still has the command's descriptors.
            warden.watchdog(rustix::process::getpid());
        }
        warden
    }

    pub(crate) fn turnstile(&self) -> Option<Arc<Turnstile>> {
        self.turnstile.clone()
    }

    pub(crate) fn cgroup_entrance(&self) -> Option<BorrowedFd<'_>> {
        self.cgroup.as_ref()?.entrance.as_ref().map(AsFd::as_fd)
    }

    /// Looks at the run if that is due, and says how long until the next look.
    pub(crate) fn keep_time(&mut self, command: Pid) -> Duration {
        if self.next_look <= Instant::now() {
            self.cgroup.iter_mut().for_each(|cgroup| cgroup.entrance = None);
            let verdict = self.noted_breach().map_or_else(|| self.watchdog(command).look(), Err);
            let pause = verdict.unwrap_or_else(|breach| {
                self.breach = Some(breach);
                self.processes.signal(libc::SIGKILL);
                CGROUP_PAUSE
            });
            let is_counted =
                self.cgroup.is_some() && self.job.plan.budget.contains_key(&Resource::Processes);
            self.next_look =
                Instant::now() + if is_counted { pause.min(CGROUP_PAUSE) } else { pause };
        }
        self.next_look.saturating_duration_since(Instant::now())
    }

    /// Call it once every process of the run has been reaped.
    pub(crate) fn finish(self) -> Spending {
        let (largest_process, processor_time) = hedgerow_unix::usage_of_children().unzip();
        let whole_tree = self.watchdog.as_ref().map(Watchdog::peak_memory);
        Spending::new(largest_process.max(whole_tree), processor_time, self.noted_breach())
    }

    fn noted_breach(&self) -> Option<Breach> {
        let of_cgroup = || self.cgroup.as_ref()?.breach(&self.job.plan.budget);
        self.breach.or_else(of_cgroup).or_else(|| self.turnstile.as_ref()?.breach())
    }

    /// Makes it at the first need. `holder` has the command's descriptors, which may be files.
    fn watchdog(&mut self, holder: Pid) -> &mut Watchdog<ProcGauge> {
        let Job { plan, descriptors, current_dir, .. } = self.job;
        self.watchdog.get_or_insert_with(|| {
            let roots = plan.limits.rules.iter().filter(|rule| rule.access == Access::Write);
            // A shadow seems to be a disk of its own, but is on the temp folder's.
            let roots = roots
                .filter(|root| !(root.reason == Reason::Cache && plan.shadows.hold(&root.path)));
            let outputs = descriptors.iter().filter(|number| **number != 0);
            // With full access the one root is the top, and these may be on other disks.
            let usual = [PathBuf::from(current_dir), "/tmp".into(), "/dev/shm".into()];
            let is_writable = |path: &PathBuf| plan.limits.rules.access(path) == Access::Write;
            let places = (roots.map(|root| root.path.clone()))
                .chain(usual.into_iter().filter(is_writable))
                .chain(outputs.map(|number| format!("/proc/{holder}/fd/{number}").into()));
            let gauge = ProcGauge {
                processes: self.processes,
                reaped: self.reaped.take(),
                turnstile: self.turnstile.clone(),
                disks: disks_of(places),
                pools: Pools::find(),
                members: Vec::new(),
            };
            let mut limits = plan.budget.clone();
            limits.retain(|resource, _| self.cgroup.is_none() || *resource == Resource::Disk);
            Watchdog::new(limits, gauge)
        })
    }
}
