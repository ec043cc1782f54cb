//! Finding, signalling and ending the processes of a run.

use std::collections::HashSet;

use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions};

use crate::status::Status;
use crate::sys::signals;

/// Which processes are the run's, as its init or keeper sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processes {
    /// All others in this PID namespace.
    Namespace,
    /// This process's descendants. As subreaper, it keeps orphans among them.
    Descendants,
}

impl Processes {
    /// Whether `process`, which may be a thread, is the run's.
    pub(crate) fn contains(self, process: Pid) -> bool {
        let this = process::getpid();
        if self == Self::Namespace {
            return !std::path::Path::new(&format!("/proc/{this}/task/{process}")).exists();
        }
        // Bounded, since ids can be reused during the climb.
        std::iter::successors(parent_of(process), |ancestor| parent_of(*ancestor))
            .take(1 << 16)
            .any(|ancestor| ancestor == this)
    }

    pub(crate) fn list(self) -> impl Iterator<Item = Pid> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let all =
            entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        all.filter(move |process| self.contains(*process))
    }

    /// Like [`Self::list`], at a cost that does not grow with the machine's other processes.
    pub(crate) fn members(self) -> Vec<Pid> {
        let is_among_others = self == Self::Descendants;
        let Some(mut found) = is_among_others.then(|| children_of(process::getpid())).flatten()
        else {
            return self.list().collect();
        };
        let mut searched = 0;
        while let Some(&parent) = found.get(searched) {
            found.extend(children_of(parent).unwrap_or_default());
            searched += 1;
        }
        // One that was orphaned during the search may have been found twice.
        found.sort_unstable_by_key(|process| process.as_raw_pid());
        found.dedup();
        found
    }

    /// The programs that they run, each once.
    pub(crate) fn programs(self) -> Vec<String> {
        // Most commands leave nothing behind, and this is quicker than a look at `/proc`.
        let any = process::WaitIdOptions::EXITED
            | process::WaitIdOptions::NOHANG
            | process::WaitIdOptions::NOWAIT;
        if process::waitid(process::WaitId::All, any).is_err() {
            return Vec::new();
        }
        let is_alive = |process: &Pid| {
            stat_field(format!("/proc/{process}").as_ref(), 0).is_some_and(|state| state != "Z")
        };
        let names = self
            .list()
            .filter(is_alive)
            .filter_map(|it| std::fs::read(format!("/proc/{it}/comm")).ok());
        let names = names.map(|name| String::from_utf8_lossy(name.trim_ascii_end()).into_owned());
        Vec::from_iter(std::collections::BTreeSet::from_iter(names.take(100)))
    }

    /// Sends `signal` to them all, and says whether any took it.
    pub(crate) fn signal(self, signal: i32) -> bool {
        match self {
            Self::Namespace => signals::kill(-1, signal).is_ok(),
            Self::Descendants => {
                let send = |process: Pid| signals::kill(process.as_raw_pid(), signal).is_ok();
                let Some(mut pending) = children_of(process::getpid()) else {
                    return self
                        .list()
                        .collect::<Vec<_>>()
                        .into_iter()
                        .filter(|it| send(*it))
                        .count()
                        > 0;
                };
                // Quick enough to catch a process that keeps forking and exiting, as a list is not.
                let mut was_taken = false;
                while let Some(process) = pending.pop() {
                    pending.extend(children_of(process).unwrap_or_default());
                    was_taken |= send(process);
                }
                was_taken
            }
        }
    }

    /// Stops them all, and says whether that happened within about a second. Parents go first,
    /// since a shell that saw its job stop would give up on it. Notes each in `stopped`.
    pub(crate) fn pause(self, stopped: &mut Vec<Pid>) -> bool {
        (0..500).any(|_| {
            let moving: HashSet<Pid> = self.list().filter(|process| !is_still(*process)).collect();
            for &process in &moving {
                if parent_of(process).is_none_or(|parent| !moving.contains(&parent))
                    && signals::kill(process.as_raw_pid(), libc::SIGSTOP).is_ok()
                {
                    stopped.push(process);
                }
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
            moving.is_empty()
        })
    }

    /// Undoes [`Self::pause`], children first. What was stopped before it stays so.
    pub(crate) fn resume(self, stopped: Vec<Pid>) {
        for process in stopped.into_iter().rev().filter(|process| self.contains(*process)) {
            // It may have been killed meanwhile.
            let _ = signals::kill(process.as_raw_pid(), libc::SIGCONT);
        }
    }

    /// Kills and reaps them all, but for any that has become another user.
    pub(crate) fn end(self) {
        let mut misses = 0;
        while misses < 100 {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => return,
                // Every round kills a child, and its own children then come here.
                _ if self.signal(libc::SIGKILL) => drop(process::wait(WaitOptions::empty())),
                _ => misses += 1,
            }
        }
    }
}

/// One that waits in the kernel, as for its child's `exec`, counts once it is told to stop.
fn is_still(process: Pid) -> bool {
    let is_told = || {
        let pending = Status::of(process).and_then(|status| status.number("ShdPnd", 16));
        pending.is_ok_and(|pending| pending & signals::set_of(libc::SIGSTOP) != 0)
    };
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten();
    let states: Vec<_> = threads.flatten().filter_map(|it| stat_field(&it.path(), 0)).collect();
    let is_stopping = || states.iter().any(|state| state == "T") || is_told();
    states.iter().all(|state| match &**state {
        "D" => is_stopping(),
        state => ["T", "t", "Z", "X"].contains(&state),
    })
}

/// `None` if the process has gone, or this kernel does not tell.
fn children_of(process: Pid) -> Option<Vec<Pid>> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten();
    let lists = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    let all = lists.reduce(|all, list| all + &list)?;
    Some(all.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect())
}

/// The device of the controlling terminal of `process`, if it has one.
pub(crate) fn terminal_of(process: Pid) -> Option<u64> {
    stat_field(format!("/proc/{process}").as_ref(), 4)?.parse().ok().filter(|device| *device != 0)
}

fn parent_of(process: Pid) -> Option<Pid> {
    Pid::from_raw(stat_field(format!("/proc/{process}").as_ref(), 1)?.parse().ok()?)
}

/// A field of the `stat` file in a task's `folder`, counted from its state.
fn stat_field(folder: &std::path::Path, index: usize) -> Option<String> {
    let stat = std::fs::read(folder.join("stat")).ok()?;
    // The name before it can hold anything, parentheses too.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    Some(str::from_utf8(after_name).ok()?.split_whitespace().nth(index)?.to_owned())
}
