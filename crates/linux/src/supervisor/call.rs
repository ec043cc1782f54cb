//! One call, with all that is known of who made it.

use std::cell::Cell;
use std::sync::{Arc, Weak};

use rustix::io::{Errno, Result};

use super::handles::{FileKey, Handles};
use super::links::Links;
use super::network::resolver::Resolver;
use super::network::socket_tables::HostTables;
use super::run::SupervisedRun;
use super::signals::requests::TracingRequests;
use super::thread::Thread;
use super::umask::{Umask, UmaskGuard};
use super::unsettled_binds::UnsettledBinds;
use crate::budget::Turnstile;
use crate::plan::Limits;
use crate::sys::landlock::Ruleset;
use crate::sys::seccomp::Listener;
use crate::tree::Processes;

/// What init knows of the run's place on the machine.
pub(crate) struct Surroundings {
    pub(crate) processes: Processes,
    /// There where a budget has a use for it.
    pub(crate) turnstile: Option<Arc<Turnstile>>,
    pub(crate) tracing: TracingRequests,
    /// To tell a port that the sandbox shuts out from one that is closed.
    pub(crate) host_tables: Option<HostTables>,
    /// Each of the host's ports, with the port that stands for it.
    pub(crate) redirects: Vec<(u16, u16)>,
    pub(crate) resolver: Resolver,
}

/// One call, while its thread waits.
pub(super) struct Call<'a> {
    pub(super) id: u64,
    pub(super) thread: &'a Thread,
    /// The runs that the thread is in, outermost first. Never empty.
    pub(super) runs: &'a [Arc<SupervisedRun>],
    /// Whether the thread is in a Landlock sandbox of its own, which acting for it could defeat.
    pub(super) is_restricted: bool,
    /// The rulesets of those sandboxes.
    pub(super) sandboxes: &'a [Weak<Ruleset>],
    pub(super) listener: &'a Listener,
    pub(super) handles: &'a Handles,
    pub(super) surroundings: &'a Surroundings,
    pub(super) links: &'a Links,
    pub(super) umask: &'a Umask,
    pub(super) unsettled_binds: &'a UnsettledBinds,
    /// The file that it last found, only to see it leave its path.
    pub(super) strayed: Cell<Option<FileKey>>,
}

impl Call<'_> {
    /// The outermost run's limits, which tell what the kernel and the filter do.
    pub(super) fn limits(&self) -> &Limits {
        self.runs[0].limits()
    }

    /// The run whose rules are the narrowest.
    pub(super) fn innermost(&self) -> &SupervisedRun {
        &self.runs[self.runs.len() - 1]
    }

    /// Makes sure, before acting, that what was read was the caller's: its id could have
    /// passed to another process had it died.
    pub(super) fn confirm(&self) -> Result<()> {
        if self.listener.is_waiting(self.id) { Ok(()) } else { Err(Errno::SRCH) }
    }

    /// Whether [`Self::perform`] knows of every sandbox that the caller has put itself in.
    pub(super) fn can_act_for_caller(&self) -> bool {
        self.sandboxes.iter().all(|ruleset| ruleset.strong_count() > 0)
    }

    /// Does `act` for the caller, within any Landlock sandbox of the caller's own.
    pub(super) fn perform<T: Send>(&self, act: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.confirm()?;
        if self.sandboxes.is_empty() {
            return act();
        }
        let sandboxes = self.sandboxes;
        let act_within = move || {
            let enter = |ruleset: &Weak<Ruleset>| ruleset.upgrade()?.restrict_this_thread().ok();
            sandboxes.iter().try_for_each(enter).ok_or(Errno::ACCESS)?;
            act()
        };
        std::thread::scope(|scope| {
            let deputy = std::thread::Builder::new().spawn_scoped(scope, act_within);
            deputy.map_err(|_| Errno::NOMEM)?.join().unwrap_or(Err(Errno::NOMEM))
        })
    }

    /// Like [`Self::perform`], under the caller's umask.
    pub(super) fn perform_creation<T: Send>(
        &self,
        create: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.umask.with(self.thread.umask()?, || self.perform(create))
    }

    /// Takes on the caller's umask. While the result lives, the current folder may be changed too.
    pub(super) fn prepare_to_create(&self) -> Result<UmaskGuard<'_>> {
        let guard = self.umask.hold(self.thread.umask()?);
        self.confirm().map(|()| guard)
    }
}
