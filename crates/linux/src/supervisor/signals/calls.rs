//! The calls after which a thread must be traced, or must not be.
//!
//! All are let through. A command that changes their arguments meanwhile misleads only itself.

use std::time::Duration;

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::requests::TracerRequest;
use crate::supervisor::call::Call;
use crate::supervisor::reply::Reply;
use crate::sys::tracing::ERESTARTNOINTR;

/// A thread that cannot stop, as when it waits for the debugger's own `vfork`, is never let go.
const PATIENCE: Duration = Duration::from_secs(10);

impl Call<'_> {
    /// `action` is the address of the kernel's `struct sigaction`.
    pub(in crate::supervisor) fn set_signal_action(&self, signal: i32, action: u64) -> Reply {
        let request = match self.thread.words(action) {
            Ok([handler, flags]) if handler > libc::SIG_IGN as u64 => {
                let restarts = flags & libc::SA_RESTART as u64 != 0;
                let shared = &mut self.surroundings.tracing.lock();
                shared.before_catching(self.thread.id, signal, handler, restarts)
            }
            _ => None,
        };
        request.map_or(Reply::Continue, |request| self.after(request, Ok(Reply::Continue)))
    }

    /// A thread has one tracer at most, so a debugger's `target` has to be let go first.
    pub(in crate::supervisor) fn attach_debugger(&self, target: i32) -> Reply {
        Pid::from_raw(target.max(0)).map_or(Reply::Continue, |target| {
            self.after(TracerRequest::ReleaseToDebugger(target), Ok(Reply::Continue))
        })
    }

    /// A thread can be let go only outside a call, so it leaves this one and makes it again.
    pub(in crate::supervisor) fn invite_debugger(&self) -> Reply {
        if !self.surroundings.tracing.lock().traced.contains_key(&self.thread.id) {
            return Reply::Continue;
        }
        let again = Errno::from_raw_os_error(ERESTARTNOINTR as i32);
        self.after(TracerRequest::ReleaseCaller(self.thread.id), Err(again))
    }

    fn after(&self, request: TracerRequest, reply: Result<Reply>) -> Reply {
        let done = self.surroundings.tracing.send(request);
        Reply::Later(Box::new(move || {
            let _ = match request {
                TracerRequest::ReleaseToDebugger(_) => done.recv_timeout(PATIENCE).ok(),
                _ => done.recv().ok(),
            };
            reply
        }))
    }
}
