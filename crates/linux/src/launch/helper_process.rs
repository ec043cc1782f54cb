//! Getting a helper, and being rid of it.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use hedgerow_policy::{Access, Error, Policy, Result, real_path};
use rustix::process::{Pid, WaitOptions};

use super::takeover;
use crate::protocol::{self, Event, Failure, Orders};
use crate::sys::entry;

/// The inode of the machine's own PID namespace, as opposed to a container's.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

static IS_WRAPPER: AtomicBool = AtomicBool::new(false);

/// Declares that this process is small, runs one command, waits for it at once and then exits. Its
/// helper is then forked rather than executed, and need not be waited for.
pub fn become_wrapper() {
    IS_WRAPPER.store(true, Ordering::Relaxed);
}

fn is_wrapper() -> bool {
    IS_WRAPPER.load(Ordering::Relaxed)
}

/// Whether a helper that has seen the run's last process end may take the namespaces down in its
/// own time. Not in a container, whose first process may never reap it.
pub(super) fn may_outlive_this_process() -> bool {
    is_wrapper()
        && rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|own| own.st_ino == FIRST_PID_NAMESPACE)
}

/// The helper process. Dropping it ends the run and reaps it.
pub(super) struct Helper {
    pub(super) socket: UnixStream,
    process: Pid,
}

impl Helper {
    /// Starts a helper with `orders`, and returns why they were not carried out, if they were not.
    pub(super) fn start(
        policy: &Policy,
        orders: Orders,
        files: &[BorrowedFd],
    ) -> Result<std::result::Result<Self, Failure>> {
        let (helper, unsent) = match Self::fork(orders) {
            Ok(helper) => (helper, None),
            Err(orders) => (Self::execute(policy)?, Some(orders)),
        };
        let answer = protocol::send(&helper.socket, &unsent, files)
            .and_then(|()| protocol::receive(&helper.socket));
        match answer.map_err(|error| Error::system("hear from Hedgerow's helper", error))? {
            (Event::Failed(failure), _) => Ok(Err(failure)),
            _ => Ok(Ok(helper)),
        }
    }

    fn fork(orders: Orders) -> std::result::Result<Self, Orders> {
        let Some(Ok((socket, theirs))) = is_wrapper().then(UnixStream::pair) else {
            return Err(orders);
        };
        Ok(Self { process: takeover::fork_helper(theirs.into(), orders)?, socket })
    }

    fn execute(policy: &Policy) -> Result<Self> {
        let mut command =
            hedgerow_unix::reexecution::command(&entry::HELPER_NAME.to_string_lossy())?;
        let mut start = || -> io::Result<Self> {
            let (socket, theirs) = UnixStream::pair()?;
            let child = command
                .envs(safe_library_path(policy).map(|path| ("LD_LIBRARY_PATH", path)))
                .stdin(OwnedFd::from(theirs))
                .spawn()?;
            Ok(Self { socket, process: Pid::from_child(&child) })
        };
        start()
            .map_err(|error| Error::system("start Hedgerow's helper through /proc/self/exe", error))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // Both fail only if the helper is gone, or the caller reaps its children itself.
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.process), WaitOptions::empty())
        });
    }
}

/// The caller's `LD_LIBRARY_PATH`, less the folders in which a command could plant a library.
fn safe_library_path(policy: &Policy) -> Option<OsString> {
    let listed = std::env::var_os("LD_LIBRARY_PATH")?;
    let real = std::env::split_paths(&listed)
        .filter(|folder| folder.is_absolute())
        .map(|folder| real_path(&folder));
    let safe: Vec<PathBuf> = real
        .filter(|folder| {
            policy.paths.access(folder) != Access::Write && !folder.starts_with(&policy.workspace)
        })
        .collect();
    std::env::join_paths(&safe).ok().filter(|joined| !joined.is_empty())
}
