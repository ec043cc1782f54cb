//! The calls that start a sandbox inside the run.

use rustix::io::Errno;

use super::table::Table;
use super::table::Test::{HasAny, IsSet, OneOf};
use crate::supervisor::operation::Operation as Op;
use crate::sys::process::SUPERVISOR_OPTION;

impl Table {
    pub(super) fn nesting(&mut self) {
        self.watch(libc::SYS_landlock_restrict_self, |a| Op::Restrict { ruleset: a.int(0) });
        self.watch_if(libc::SYS_prctl, &[OneOf(0, &[SUPERVISOR_OPTION])], |a| {
            Op::HandOver(a.span(1))
        });
        // Once the supervisor had died, a listener of the command's would answer in its place.
        const LISTENS: i32 = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32;
        self.refuse(Errno::BUSY, &[libc::SYS_seccomp], &[HasAny(1, LISTENS)]);
        // This limit tells which nested run a process belongs to.
        const TAG: &[i32] = &[libc::RLIMIT_LOCKS as i32];
        self.refuse(Errno::PERM, &[libc::SYS_setrlimit], &[OneOf(0, TAG)]);
        self.refuse(Errno::PERM, &[libc::SYS_prlimit64], &[OneOf(1, TAG), IsSet(2)]);
    }
}
