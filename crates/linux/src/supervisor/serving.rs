//! Receiving calls, and answering them.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};

use hedgerow_policy::Reason;
use libc::seccomp_notif;
use rustix::io::{Errno, Result};
use rustix::process::{self, Pid, Resource, Rlimit};

use super::call::{Call, Surroundings};
use super::crew::Crew;
use super::delivery::Delivery;
use super::dispatch::dispatch;
use super::filter::{self, Arguments, Row};
use super::handles::Handles;
use super::links::Links;
use super::nesting::Scopes;
use super::operation::{Change, Operation};
use super::reply::{Reply, Unheard};
use super::run::SupervisedRun;
use super::thread::{Recent, Upheavals};
use super::umask::Umask;
use super::unsettled_binds::UnsettledBinds;
use crate::plan::{Supervision, abi};
use crate::processors::Processors;
use crate::sys;
use crate::sys::seccomp::Listener;

const STACK: usize = 512 << 10;
/// This Landlock ABI came with Linux 5.19, from which only a killed caller stops waiting.
const WAITS_THROUGH_SIGNALS: u32 = abi::REFER;
/// The first Landlock ABI whose kernels all keep an answer that comes together with a signal.
const KEEPS_EVERY_ANSWER: u32 = 8;

pub(crate) struct Supervisor {
    listener: Listener,
    outermost: Arc<SupervisedRun>,
    rows: OnceLock<Vec<Row>>,
    crew: Crew,
    handles: Handles,
    surroundings: Surroundings,
    scopes: Scopes,
    upheavals: Upheavals,
    links: Links,
    process_umask: Umask,
    unheard: Unheard,
    unsettled_binds: UnsettledBinds,
}

/// What one of the serving threads keeps to itself.
struct Desk {
    recent: Recent,
    umask: Umask,
    processors: Option<Processors>,
}

impl Supervisor {
    pub(crate) fn new(
        listener: Listener,
        run: Arc<SupervisedRun>,
        surroundings: Surroundings,
    ) -> Result<Self> {
        let workspace = run.limits().rules.iter().find(|rule| rule.reason == Reason::Workspace);
        Ok(Self {
            listener,
            rows: OnceLock::new(),
            crew: Crew::new(),
            handles: Handles::new(workspace.map(|rule| rule.path.as_path()))?,
            surroundings,
            scopes: Scopes::new(Arc::clone(&run))?,
            outermost: Arc::clone(&run),
            upheavals: Upheavals::new(),
            links: Links::default(),
            process_umask: Umask::default(),
            unheard: Unheard::default(),
            unsettled_binds: UnsettledBinds::default(),
        })
    }

    /// Is readable once a call waits.
    pub(crate) fn calls(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// Starts answering calls, for as long as this process lives.
    pub(crate) fn start(self) -> std::io::Result<()> {
        // Each caller's own limit is applied instead, and that may be higher than this process's.
        let most = process::getrlimit(Resource::Fsize).maximum;
        process::setrlimit(Resource::Fsize, Rlimit { current: most, maximum: most })?;
        self.outermost.announce_grants();
        let this: &'static Self = Box::leak(Box::new(self));
        spawn(|| this.serve())?;
        spawn(|| this.crew.look_out(&this.listener, &|| this.recruit()))
    }

    fn recruit(&'static self) -> bool {
        spawn(|| self.serve()).is_ok()
    }

    fn serve(&'static self) {
        let hands_over = self.listener.hands_over_the_processor;
        let mut desk = Desk {
            recent: Recent::default(),
            umask: self.process_umask.for_this_thread(),
            processors: hands_over.then(Processors::of_this_thread).flatten(),
        };
        loop {
            let call = match self.listener.receive() {
                Ok(call) => call,
                // The caller was killed or interrupted before it was heard.
                Err(Errno::NOENT | Errno::INTR) if self.listener.has_callers() => continue,
                Err(Errno::NOENT | Errno::INTR) => return,
                // Nobody would answer the command again.
                Err(_) => sys::process::exit(125),
            };
            let Some(caller) = Pid::from_raw(call.pid as i32) else { continue };
            self.crew.begin(caller, &self.listener, &|| self.recruit());
            self.answer(call, caller, &mut desk);
            if !self.crew.finish() {
                return;
            }
        }
    }

    fn answer(&'static self, call: seccomp_notif, caller: Pid, desk: &mut Desk) {
        let limits = self.outermost.limits();
        let rows = self.rows.get_or_init(|| filter::rows(limits, Supervision::Own));
        let number = call.data.nr.into();
        let operation = filter::decode(rows, number, Arguments(call.data.args))
            .filter(|_| sys::kernel::has_call(number));
        let turn =
            (limits.landlock < WAITS_THROUGH_SIGNALS).then(|| self.unheard.await_previous(caller));
        let reply = match turn.as_ref().and_then(|_| self.unheard.take(&call)) {
            Some(kept) => Ok(kept),
            None => {
                operation.ok_or(Errno::NOSYS).and_then(|it| self.handle(call.id, caller, it, desk))
            }
        };
        let is_harmless_twice = matches!(
            operation,
            Some(Operation::Change(_, Change::Mode(_) | Change::Owner(..) | Change::Times(..)))
        );
        let delivery = Delivery {
            id: call.id,
            caller,
            listener: &self.listener,
            crew: &self.crew,
            recruit: &|| self.recruit(),
            processors: desk.processors.as_ref(),
            risks_repeat: !is_harmless_twice
                && (WAITS_THROUGH_SIGNALS..KEEPS_EVERY_ANSWER).contains(&limits.landlock),
        };
        if let Some(reply) = delivery.deliver(reply).filter(|_| turn.is_some()) {
            self.unheard.keep(call, reply);
        }
    }

    fn handle(&self, id: u64, caller: Pid, operation: Operation, desk: &mut Desk) -> Result<Reply> {
        self.upheavals.note(&operation);
        let scope = self.scopes.of(caller)?;
        let call = Call {
            id,
            thread: desk.recent.thread(caller, &self.upheavals),
            runs: &scope.runs,
            is_restricted: !scope.sandboxes.is_empty(),
            sandboxes: &scope.sandboxes,
            listener: &self.listener,
            handles: &self.handles,
            surroundings: &self.surroundings,
            links: &self.links,
            umask: &desk.umask,
            unsettled_binds: &self.unsettled_binds,
            strayed: Cell::new(None),
        };
        dispatch(&call, operation, &self.scopes)
    }
}

fn spawn(life: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().stack_size(STACK).spawn(life).map(drop)
}
