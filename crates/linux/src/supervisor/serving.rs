//! Receiving calls, and answering them.

use std::cell::LazyCell;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::call::{Call, Surroundings};
use super::dispatch::dispatch;
use super::filter::{self, Arguments};
use super::handles::Handles;
use super::nesting::Scopes;
use super::operation::Operation;
use super::rendezvous::Processors;
use super::reply::{Reply, Unheard};
use super::run::SupervisedRun;
use super::thread::Recent;
use super::unsettled_binds::UnsettledBinds;
use super::worker::deliver;
use crate::plan::{Limits, Supervision, abi};
use crate::sys::seccomp::Listener;

pub(crate) struct Supervisor {
    listener: Arc<Listener>,
    handles: Handles,
    surroundings: Surroundings,
    scopes: Scopes,
    recent: Recent,
    unsettled_binds: UnsettledBinds,
}

impl Supervisor {
    pub(crate) fn new(
        listener: Listener,
        run: Arc<SupervisedRun>,
        surroundings: Surroundings,
    ) -> Result<Self> {
        Ok(Self {
            listener: Arc::new(listener),
            handles: Handles::new()?,
            surroundings,
            scopes: Scopes::new(run)?,
            recent: Recent::default(),
            unsettled_binds: UnsettledBinds::default(),
        })
    }

    /// Is readable once a call waits.
    pub(crate) fn calls(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// Starts answering calls, for as long as this process lives.
    pub(crate) fn start(self) -> std::io::Result<()> {
        let outermost = self.scopes.outermost_run();
        std::thread::Builder::new().spawn(move || self.serve(outermost.limits())).map(drop)
    }

    fn serve(mut self, limits: &Limits) {
        let rows = LazyCell::new(|| filter::rows(limits, Supervision::Own));
        let mut unheard = Unheard::default();
        let hands_over = self.listener.hands_over_the_processor;
        let processors = LazyCell::new(|| hands_over.then(Processors::of_this_thread).flatten());
        loop {
            let call = match self.listener.receive() {
                Ok(call) => call,
                // The caller was killed or interrupted before it was heard.
                Err(Errno::NOENT | Errno::INTR) if self.listener.has_callers() => continue,
                // Closing the listener fails every later call.
                Err(_) => return,
            };
            let Some(caller) = Pid::from_raw(call.pid as i32) else { continue };
            let reply = unheard.take(&call).map(Ok).unwrap_or_else(|| {
                let operation =
                    filter::decode(&rows, call.data.nr.into(), Arguments(call.data.args));
                self.handle(call.id, caller, operation.ok_or(Errno::NOSYS)?)
            });
            // That ABI came with Linux 5.19, from which only a killed caller stops waiting.
            if let Some(reply) =
                deliver(&self.listener, call.id, caller, reply, processors.as_ref())
                && limits.landlock < abi::REFER
            {
                unheard.keep(call, reply);
            }
        }
    }

    fn handle(&mut self, id: u64, caller: Pid, operation: Operation) -> Result<Reply> {
        match operation {
            Operation::SetUmask => self.recent.forget_all(),
            Operation::Remove(..) | Operation::Rename { .. } => self.recent.forget_folders(),
            _ => {}
        }
        let (thread, scope) = (self.recent.thread(caller), self.scopes.of(caller)?);
        let call = Call {
            id,
            thread,
            runs: &scope.runs,
            is_restricted: scope.is_restricted,
            listener: &self.listener,
            handles: &self.handles,
            surroundings: &self.surroundings,
            unsettled_binds: &self.unsettled_binds,
        };
        dispatch(&call, operation, &mut self.scopes)
    }
}
