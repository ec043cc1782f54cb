//! Keeping a command within its budget. The job refuses memory and processes, and a watchdog sees
//! to the disks and to what the machine has left.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::BorrowedHandle;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use hedgerow_backend::Description;
use hedgerow_backend::budget::{Amounts, Breach, Gauge, Pool, Reading, Spending, Watchdog};
use hedgerow_policy::{Access, Entry, Mode, Resource};

use crate::runner::protocol::Allowance;
use crate::win32::job::Job;
use crate::win32::resources::{self, Refusals};
use crate::win32::{final_path_of_a_file, units};

/// How soon a refusal of the job's is noticed.
const REFUSAL_PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn allowance(Description { policy, current_dir, .. }: &Description) -> Allowance {
    let roots = policy.paths.iter().filter(|rule| rule.access == Access::Write);
    let folders = roots.filter(|root| root.entry == Entry::Folder).map(|root| &root.path);
    // With full access, these may be on other drives than the one root.
    let usual = [current_dir, &policy.folders.home].into_iter();
    let usual = usual.filter(|_| policy.mode == Mode::DangerFullAccess);
    Allowance {
        limits: policy.budget.iter().collect(),
        disks: folders.chain(usual).map(units).collect(),
    }
}

struct JobGauge {
    job: Arc<Job>,
    disks: Vec<PathBuf>,
}

impl Gauge for JobGauge {
    fn read(&mut self) -> Reading {
        let counters = self.job.counters().ok();
        Reading {
            processes: counters.as_ref().map_or(0, |counters| counters.processes),
            // A job tells only its peak, which is what it holds whenever it is growing past that.
            memory: self.job.peak_memory().unwrap_or(0),
            written: counters.map(|counters| counters.written),
        }
    }

    fn pools(&mut self, resource: Resource) -> Vec<Pool> {
        let space = |folder: &PathBuf| resources::disk_space(folder).unwrap_or(Pool::UNKNOWN);
        match resource {
            Resource::Memory => Vec::from_iter(resources::memory()),
            Resource::Disk => self.disks.iter().map(space).collect(),
            _ => Vec::new(),
        }
    }
}

/// Ends a job that is in breach.
pub(super) struct Warden {
    job: Arc<Job>,
    limits: Amounts,
    refusals: Option<Refusals>,
    /// Until the watchdog takes them.
    disks: Vec<PathBuf>,
    watchdog: Option<Watchdog<JobGauge>>,
    next_look: Instant,
    breach: Option<Breach>,
}

impl Warden {
    /// Limits `job`, which is still empty. The command's `outputs` may be files.
    pub(super) fn new(
        job: &Arc<Job>,
        Allowance { limits, disks }: &Allowance,
        outputs: &[Option<BorrowedHandle>],
    ) -> io::Result<Self> {
        let files = outputs.iter().flatten().filter_map(|output| final_path_of_a_file(*output));
        // A sandbox account may not be able to open the folder itself.
        let drives = files.filter_map(|file| file.ancestors().last().map(PathBuf::from));
        let mut warden = Self {
            job: Arc::clone(job),
            limits: limits.clone(),
            refusals: job.limit(limits)?,
            disks: disks.iter().map(|it| OsString::from_wide(it).into()).chain(drives).collect(),
            watchdog: None,
            next_look: Instant::now(),
            breach: None,
        };
        if limits.is_empty() {
            warden.next_look += Watchdog::<JobGauge>::GRACE;
        } else {
            warden.watchdog();
        }
        Ok(warden)
    }

    /// Looks at the job if that is due, and says how long until the next look.
    pub(super) fn keep_time(&mut self) -> Duration {
        if self.next_look <= Instant::now() {
            let verdict = self.noted_breach().map_or_else(|| self.watchdog().look(), Err);
            let pause = verdict.unwrap_or_else(|breach| {
                self.breach = Some(breach);
                self.job.kill();
                REFUSAL_PAUSE
            });
            let pause = if self.refusals.is_some() { pause.min(REFUSAL_PAUSE) } else { pause };
            self.next_look = Instant::now() + pause;
        }
        self.next_look.saturating_duration_since(Instant::now())
    }

    /// Call it once the job is empty.
    pub(super) fn spending(&mut self) -> Spending {
        let time = self.job.counters().ok().map(|counters| counters.processor_time);
        Spending::new(self.job.peak_memory().ok(), time, self.noted_breach())
    }

    fn noted_breach(&mut self) -> Option<Breach> {
        let refused = || {
            let resource = self.refusals.as_ref()?.take()?;
            Some(Breach::Limit(resource, *self.limits.get(&resource)?))
        };
        self.breach = self.breach.or_else(refused);
        self.breach
    }

    fn watchdog(&mut self) -> &mut Watchdog<JobGauge> {
        self.watchdog.get_or_insert_with(|| {
            let gauge = JobGauge { job: Arc::clone(&self.job), disks: mem::take(&mut self.disks) };
            let mut limits = self.limits.clone();
            limits.retain(|resource, _| *resource == Resource::Disk);
            Watchdog::new(limits, gauge)
        })
    }
}
