//! Finding a run's processes. macOS gives an orphan to launchd and has no container for a
//! tree, so they are known by their profile, which no process can shed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process};
use serde::{Deserialize, Serialize};

use crate::sbpl::Tag;
use crate::sys::{self, Process};

/// How long to pursue processes that keep forking, or are stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(3);

/// What tells one run's processes from all others.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) tag: Tag,
    pub(super) is_confined: bool,
}

impl Mark {
    /// Ends the run's processes and this helper's own children, and waits until they are gone.
    pub(super) fn kill_all(self) {
        self.signal_until_none(Signal::KILL, |_| true, &mut HashSet::new());
    }

    /// Stops the run's running processes and adds them to `stopped`. Says whether none is left.
    pub(super) fn stop_all(self, stopped: &mut HashSet<Pid>) -> bool {
        self.signal_until_none(Signal::STOP, |process| !process.is_stopped, stopped)
    }

    /// Searches again after every round, since a process may have forked meanwhile.
    fn signal_until_none(
        self,
        signal: Signal,
        needs_it: fn(&Process) -> bool,
        signalled: &mut HashSet<Pid>,
    ) -> bool {
        let start = Instant::now();
        loop {
            let targets: Vec<_> =
                self.among(sys::processes()).into_iter().filter(needs_it).collect();
            let mut out_of_reach = 0;
            for Process { id, .. } in &targets {
                // One that has just ended counts as reached: it may have left a child.
                out_of_reach += usize::from(kill_process(*id, signal) == Err(Errno::PERM));
                signalled.insert(*id);
            }
            if out_of_reach == targets.len() || start.elapsed() > PATIENCE {
                return targets.is_empty();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The marked processes, this helper's children, and all that descends from either.
    pub(super) fn among(self, all: Vec<Process>) -> Vec<Process> {
        let helper = Some(getpid());
        let (mut found, mut others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|process| process.parent == helper || self.is_on(process.id));
        let mut searched = 0;
        while let Some(parent) = found.get(searched).map(|process| process.id) {
            found.extend(others.extract_if(.., |process| process.parent == Some(parent)));
            searched += 1;
        }
        found
    }

    fn is_on(self, id: Pid) -> bool {
        // The stand-in for macOS has no profiles.
        #[cfg(target_os = "macos")]
        if self.is_confined {
            return sys::has_profile(id, &self.tag.allowed_service(), &self.tag.denied_service());
        }
        let entry = format!("{}={}", Tag::VARIABLE, self.tag);
        sys::environment(id).split(|&byte| byte == 0).any(|found| found == entry.as_bytes())
    }
}
