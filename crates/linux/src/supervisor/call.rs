//! One call, with all that is known of who made it.

use std::sync::Arc;

use rustix::io::{Errno, Result};

use super::handles::Handles;
use super::network::socket_tables::HostTables;
use super::run::SupervisedRun;
use super::signals::requests::TracingRequests;
use super::thread::Thread;
use super::unsettled_binds::UnsettledBinds;
use crate::plan::Limits;
use crate::sys::seccomp::Listener;
use crate::tree::Processes;

/// What init knows of the run's place on the machine.
pub(crate) struct Surroundings {
    pub(crate) processes: Processes,
    pub(crate) tracing: TracingRequests,
    /// To tell a port that the sandbox shuts out from one that is closed.
    pub(crate) host_tables: Option<HostTables>,
    /// Each of the host's ports, with the port that stands for it.
    pub(crate) redirects: Vec<(u16, u16)>,
}

/// One call, while its thread waits.
pub(super) struct Call<'a> {
    pub(super) id: u64,
    pub(super) thread: &'a Thread,
    /// The runs that the thread is in, outermost first. Never empty.
    pub(super) runs: &'a [Arc<SupervisedRun>],
    pub(super) is_restricted: bool,
    pub(super) listener: &'a Listener,
    pub(super) handles: &'a Handles,
    pub(super) surroundings: &'a Surroundings,
    pub(super) unsettled_binds: &'a UnsettledBinds,
}

impl Call<'_> {
    /// The outermost run's limits, which tell what the kernel and the filter do.
    pub(super) fn limits(&self) -> &Limits {
        self.runs[0].limits()
    }

    /// Makes sure, before acting, that what was read was the caller's: its id could have
    /// passed to another process had it died.
    pub(super) fn confirm(&self) -> Result<()> {
        if self.listener.is_waiting(self.id) { Ok(()) } else { Err(Errno::SRCH) }
    }

    /// Takes on the caller's umask. No other thread of this process creates files.
    pub(super) fn prepare_to_create(&self) -> Result<()> {
        rustix::process::umask(self.thread.umask()?);
        self.confirm()
    }
}
