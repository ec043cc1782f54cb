//! The calls that tell which threads the tracer of signals needs, and which a debugger does.

use super::table::Table;
use super::table::Test::{IsSet, NoneOf, OneOf};
use crate::supervisor::operation::Operation as Op;

/// A thread brings these on itself, so they do not come while it waits. The last two are the C
/// library's, which restarts calls after them. `SIGILL` is missing, as it marks crash reporters.
const NEVER_INTERRUPTING: &[i32] = &[
    libc::SIGTRAP,
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGKILL,
    libc::SIGSEGV,
    libc::SIGPIPE,
    libc::SIGSTOP,
    libc::SIGTTOU,
    libc::SIGXFSZ,
    libc::SIGSYS,
    32,
    33,
];

impl Table {
    pub(super) fn signals(&mut self) {
        self.watch_if(libc::SYS_rt_sigaction, &[IsSet(1), NoneOf(0, NEVER_INTERRUPTING)], |a| {
            Op::SetSignalAction { signal: a.int(0), action: a.0[1] }
        });
        const ATTACHING: &[i32] = &[libc::PTRACE_ATTACH as _, libc::PTRACE_SEIZE as _];
        self.watch_if(libc::SYS_ptrace, &[OneOf(0, ATTACHING)], |a| Op::AttachDebugger(a.int(1)));
        self.watch_if(libc::SYS_ptrace, &[OneOf(0, &[libc::PTRACE_TRACEME as _])], |_| {
            Op::InviteDebugger
        });
    }
}
