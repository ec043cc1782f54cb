//! Calls that can block, each on a thread of its own.
//!
//! A caller that waits for its answer takes no signal. So a second thread watches for one on
//! its behalf, and interrupts the work as the signal would have.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::Builder;
use std::time::Duration;

use rustix::fs::AtFlags;
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::rendezvous::Processors;
use super::reply::{Reply, Work};
use crate::status::Status;
use crate::sys::seccomp::Listener;
use crate::sys::signals;

const STACK: usize = 256 << 10;
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// Makes the kernel restart the call or fail it, as the signal's handler asks.
const ERESTARTSYS: Errno = Errno::from_raw_os_error(512);

/// Answers the call `id`. If that was performed but its caller no longer waits, returns the reply.
pub(super) fn deliver(
    listener: &Arc<Listener>,
    id: u64,
    caller: Pid,
    reply: Result<Reply>,
    processors: Option<&Processors>,
) -> Option<Reply> {
    let result = match reply {
        Ok(Reply::Continue) => None,
        Ok(Reply::Value(value)) => Some(Ok(value)),
        // This process's copy closes before the answer. Until then it would hold the caller's
        // locks, and keep the file from being executed.
        Ok(Reply::Descriptor { file, closes_on_exec, made }) => {
            let inject = || listener.inject(id, &file, closes_on_exec);
            match (processors.map_or_else(inject, |them| them.beside(caller, inject)), made) {
                (Err(Errno::NOENT | Errno::SRCH), made) => {
                    return Some(Reply::Descriptor { file, closes_on_exec, made });
                }
                (Err(errno), Some(entry)) => {
                    // The caller is told of the first failure.
                    let _ = rustix::fs::unlinkat(entry.folder, entry.name, AtFlags::empty());
                    Some(Err(errno))
                }
                (result, _) => Some(result),
            }
        }
        Ok(Reply::Later(work)) => Some(Err(start(listener, id, caller, work).err()?)),
        Err(errno) => Some(Err(errno)),
    };
    listener.answer(id, result).err().and(result?.ok()).map(Reply::Value)
}

/// Does `work` in the background, and answers the call `id` with its result.
fn start(listener: &Arc<Listener>, id: u64, caller: Pid, work: Work) -> Result<()> {
    let listener = Arc::clone(listener);
    let watch =
        move || drop(deliver(&listener, id, caller, oversee(&listener, id, caller, work), None));
    Builder::new().stack_size(STACK).spawn(watch).map(drop).map_err(|_| Errno::NOMEM)
}

fn oversee(listener: &Listener, id: u64, caller: Pid, work: Work) -> Result<Reply> {
    let (sender, results) = mpsc::channel();
    let worker = Builder::new().stack_size(STACK).spawn(move || {
        signals::accept_interruptions();
        drop(sender.send(work()));
    });
    let worker = worker.map_err(|_| Errno::NOMEM)?;
    let (mut interruption, mut was_pending) = (Errno::INTR, false);
    loop {
        match results.recv_timeout(CHECK_EVERY) {
            Ok(Err(Errno::INTR)) => return Err(interruption),
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err(Errno::IO),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let pending = pending_signal(caller).unwrap_or(Pending::None);
        if pending == Pending::ForIt {
            interruption = ERESTARTSYS;
        }
        // One that no other thread has taken by now was given to this one.
        let is_signalled =
            pending == Pending::ForIt || (pending == Pending::ForAnyThread && was_pending);
        if is_signalled || !listener.is_waiting(id) {
            signals::interrupt(&worker);
        }
        was_pending = pending != Pending::None;
    }
}

#[derive(PartialEq)]
enum Pending {
    None,
    ForAnyThread,
    ForIt,
}

fn pending_signal(thread: Pid) -> Result<Pending> {
    let status = Status::of(thread)?;
    let unblocked = !status.number("SigBlk", 16)?;
    let is_shared = status.number("ShdPnd", 16)? & unblocked != 0;
    // A process's signal goes to its first thread unless that blocks it.
    let is_first = status.number("Tgid", 10)? == thread.as_raw_pid() as u64;
    Ok(match () {
        () if status.number("SigPnd", 16)? & unblocked != 0 || (is_shared && is_first) => {
            Pending::ForIt
        }
        () if is_shared => Pending::ForAnyThread,
        () => Pending::None,
    })
}
