//! How overlapping runs of one workspace find each other, with no daemon.
//!
//! They share a file, in a folder that commands cannot reach. Every live keeper holds a lock
//! on it, and the kernel names a holder to whoever asks. Anything that goes wrong here leaves
//! a run with a loopback of its own.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use crate::plan::Plan;
use crate::supervisor::Ledger;
use crate::sys::descriptors::{Lock, lock_holder, try_lock};

/// Held alone while a run joins or leaves.
const JOINING: i64 = 0;
/// Held by every member.
const MEMBER: i64 = 1;
/// Plus a port: held by every member that publishes it.
const PUBLISHER: i64 = 2;
/// In milliseconds. The lock for joining is held for about one, unless its holder is stopped.
const PATIENCE: u32 = 5000;

pub(super) struct Membership {
    ledger: Option<Ledger>,
    path: PathBuf,
    published: Vec<u16>,
}

impl Membership {
    /// Opens the file for `plan`, and holds its lock for joining until [`Self::join`].
    pub(super) fn open(plan: &Plan) -> Option<Self> {
        let (runs, key) = (&plan.runs, plan.sharing_key.as_ref()?);
        let network = std::fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino());
        let path = runs.join(format!("{key}-{}-{network}", rustix::process::geteuid().as_raw()));
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        for _ in 0..PATIENCE {
            let file = options
                .open(&path)
                .or_else(|_| {
                    std::fs::DirBuilder::new()
                        .mode(0o700)
                        .create(runs)
                        .and_then(|()| options.open(&path))
                })
                .ok()?;
            match try_lock(&file, JOINING, Lock::Exclusive) {
                // The last member removed this file while it was being opened.
                Ok(()) if file.metadata().ok()?.nlink() == 0 => {}
                Ok(()) => {
                    let has_company = lock_holder(&file, MEMBER).ok()?.is_some();
                    if !has_company && file.metadata().ok()?.len() > 0 {
                        file.set_len(0).ok()?;
                    }
                    let ledger = Some(Ledger::new(file, plan.permissions.clone()));
                    return Some(Self {
                        ledger,
                        path,
                        published: plan.limits.network.publish.clone(),
                    });
                }
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::ACCESS) => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                Err(_) => break,
            }
        }
        None
    }

    /// Those of this run's published ports that a member publishes already.
    pub(super) fn published_by_others(&self) -> Vec<u16> {
        let is_held = |port: &u16| {
            let holder = |ledger: &Ledger| lock_holder(&ledger.file, PUBLISHER + i64::from(*port));
            matches!(self.ledger.as_ref().map(holder), Some(Ok(Some(_))))
        };
        self.published.iter().copied().filter(is_held).collect()
    }

    /// A member's user and network namespaces.
    pub(super) fn namespaces(&self) -> Option<[OwnedFd; 2]> {
        let file = &self.ledger.as_ref()?.file;
        // A member that was just killed holds its lock a moment longer than its namespaces.
        for _ in 0..20 {
            let member = lock_holder(file, MEMBER).ok()??;
            let open = |name| File::open(format!("/proc/{member}/ns/{name}")).map(OwnedFd::from);
            if let (Ok(user), Ok(network)) = (open("user"), open("net"))
                && is_keeper(member)
            {
                return Some([user, network]);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        None
    }

    /// Becomes a member, which this process must be ready to be, and lets the next one join.
    pub(super) fn join(self) -> Option<Self> {
        let file = &self.ledger.as_ref()?.file;
        let ports = self.published.iter().map(|port| PUBLISHER + i64::from(*port));
        ports
            .chain([MEMBER])
            .try_for_each(|byte| try_lock(file, byte, Lock::Shared))
            .and_then(|()| try_lock(file, JOINING, Lock::Released))
            .ok()?;
        Some(self)
    }

    /// For init, which inherits no lock.
    pub(super) fn into_ledger(mut self) -> Option<Ledger> {
        self.ledger.take()
    }
}

/// Whether `process` has a PID namespace for its children, as a keeper does
/// and no confined command can. Under `landlock`, a command can read and so lock the file.
pub(super) fn is_keeper(process: i32) -> bool {
    let namespace = |name| std::fs::read_link(format!("/proc/{process}/ns/{name}")).ok();
    namespace("pid_for_children").is_some_and(|children| Some(children) != namespace("pid"))
}

impl Drop for Membership {
    fn drop(&mut self) {
        if let Some(Ledger { file, .. }) = &self.ledger
            && try_lock(file, JOINING, Lock::Exclusive).is_ok()
            && lock_holder(file, MEMBER) == Ok(None)
        {
            // One that stays is used again.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
