//! Getting a helper, and being rid of it.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use hedgerow_policy::{Access, Error, Policy, Result, real_path};
use rustix::process::{Pid, WaitOptions};

use super::takeover;
use crate::helper;
use crate::protocol::{self, Event, Failure, Orders};
use crate::sys::entry;

/// The inode of the machine's own PID namespace, as opposed to a container's.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// The helper process. Dropping it ends the run and reaps it.
pub(super) struct Helper {
    pub(super) socket: UnixStream,
    /// The counter that comes with [`Event::Started`].
    pub(super) receipts: Option<OwnedFd>,
    /// `None` once it has been left to end by itself.
    process: Option<Pid>,
}

impl Helper {
    fn new(process: Pid, socket: UnixStream) -> Self {
        Self { socket, receipts: None, process: Some(process) }
    }

    /// Starts a helper with `orders`, and returns why they were not carried out, if they were not.
    /// A caller that is small and ends with the run may be forked, which is quicker.
    pub(super) fn start(
        policy: &Policy,
        orders: Orders,
        files: &[BorrowedFd],
        may_fork: bool,
    ) -> Result<std::result::Result<Self, Failure>> {
        let mut orders = Some(orders);
        let (mut helper, unsent) = match may_fork.then(|| takeover::fork_helper(&mut orders)) {
            Some(Some((process, socket))) => (Self::new(process, socket), &None),
            _ => (Self::execute(policy)?, &orders),
        };
        let unheard = |error| Error::system("hear from Hedgerow's helper", error);
        protocol::send(&helper.socket, unsent, files).map_err(unheard)?;
        if let Some(Orders::Run(job)) = &orders {
            helper::begin_confining(&job.plan, &helper.socket)
                .map_err(|error| Error::system("set up Landlock", error))?;
        }
        // While this process has nothing else to do.
        drop(orders);
        match protocol::receive(&helper.socket).map_err(unheard)? {
            (Event::Failed(failure), _) => Ok(Err(failure)),
            (_, mut descriptors) => {
                helper.receipts = descriptors.pop();
                Ok(Ok(helper))
            }
        }
    }

    /// Lets a helper whose run is over take the namespaces down in its own time, for a caller that
    /// is about to exit. Not in a container, whose first process may never reap it.
    pub(super) fn leave(mut self) {
        if rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|own| own.st_ino == FIRST_PID_NAMESPACE)
        {
            self.process = None;
        }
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
            Ok(Self::new(Pid::from_child(&child), socket))
        };
        start()
            .map_err(|error| Error::system("start Hedgerow's helper through /proc/self/exe", error))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let Some(process) = self.process else { return };
        // Both fail only if the helper is gone, or the caller reaps its children itself.
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(process), WaitOptions::empty())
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
