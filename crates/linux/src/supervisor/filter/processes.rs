//! The calls that reach other processes, and System V objects.

use rustix::io::Errno;

use super::table::Test::{HasAny, IsSet, NoneOf, OneOf};
use super::table::{Decoder, Outcome, Row, Table, Test};
use crate::plan::{Limits, abi};
use crate::supervisor::operation::{Operation as Op, Signalling};
use crate::sys::ipc::IpcKind::{Memory, Messages, Semaphores};

impl Table {
    pub(super) fn processes(&mut self, limits: &Limits) {
        const ANOTHER: Test = NoneOf(0, &[0]);
        let first: Decoder = |a| Op::Affect(a.int(0));
        if limits.landlock < abi::SCOPES {
            // Even from a PID namespace, 0 reaches the whole of the caller's process group.
            let tests: &[Test] = if limits.shares_host { &[] } else { &[OneOf(0, &[0])] };
            self.watch_if(libc::SYS_kill, tests, |a| Op::Kill {
                process: a.int(0),
                signal: a.int(1),
            });
        }
        if limits.landlock < abi::SCOPES && limits.takes_descriptors {
            let tests = &[OneOf(1, &[libc::F_SETFL]), HasAny(2, libc::O_ASYNC)];
            self.watch_if(libc::SYS_fcntl, tests, |a| Op::SetSignalling {
                file: a.int(0),
                request: Signalling::Flags(a.unsigned(2)),
            });
            self.watch_if(libc::SYS_ioctl, &[OneOf(1, &[libc::FIOASYNC as i32])], |a| {
                Op::SetSignalling { file: a.int(0), request: Signalling::Switch(a.0[2]) }
            });
        }
        if !limits.shares_host {
            let tests = &[OneOf(1, &[libc::TIOCSPGRP as i32])];
            return self.watch_if(libc::SYS_ioctl, tests, |a| Op::SetForeground {
                terminal: a.int(0),
                group: a.0[2],
            });
        }
        if limits.landlock < abi::SCOPES {
            for number in [
                libc::SYS_tkill,
                libc::SYS_tgkill,
                libc::SYS_rt_sigqueueinfo,
                libc::SYS_rt_tgsigqueueinfo,
            ] {
                self.watch(number, first);
            }
            self.refuse(Errno::NOSYS, &[libc::SYS_pidfd_send_signal], &[]);
            // A descriptor's owner is signalled about its input.
            const F_SETOWN_EX: i32 = 15;
            const FIOSETOWN_OR_SIOCSPGRP: &[i32] = &[0x8901, 0x8902];
            self.watch_if(libc::SYS_fcntl, &[OneOf(1, &[libc::F_SETOWN]), NoneOf(2, &[0])], |a| {
                Op::Affect(a.int(2))
            });
            self.refuse(Errno::PERM, &[libc::SYS_fcntl], &[OneOf(1, &[F_SETOWN_EX])]);
            self.refuse(Errno::PERM, &[libc::SYS_ioctl], &[OneOf(1, FIOSETOWN_OR_SIOCSPGRP)]);
        }
        self.watch_if(libc::SYS_prlimit64, &[ANOTHER, IsSet(2)], first);
        for number in [
            libc::SYS_sched_setaffinity,
            libc::SYS_sched_setscheduler,
            libc::SYS_sched_setparam,
            libc::SYS_sched_setattr,
        ] {
            self.watch_if(number, &[ANOTHER], first);
        }
        for number in [libc::SYS_setpriority, libc::SYS_ioprio_set] {
            self.watch_if(number, &[NoneOf(1, &[0])], |a| Op::Affect(a.int(1)));
        }
        // The supervisor could no longer read the process's arguments, nor act for it.
        let tests = &[OneOf(0, &[libc::PR_SET_DUMPABLE]), OneOf(1, &[0])];
        self.0.push(Row { number: libc::SYS_prctl, tests, outcome: Outcome::Pretend });
    }

    /// `clone3` needs no row, as it is refused.
    pub(super) fn budget(&mut self, limits: &Limits) {
        if limits.counts_processes {
            self.watch(libc::SYS_clone, |_| Op::Multiply);
            #[cfg(target_arch = "x86_64")]
            for number in [libc::SYS_fork, libc::SYS_vfork] {
                self.watch(number, |_| Op::Multiply);
            }
        }
        if limits.counts_reservations {
            self.watch(libc::SYS_fallocate, |a| Op::Reserve(a.0[3]));
        }
    }

    pub(super) fn ipc(&mut self) {
        self.watch(libc::SYS_shmget, |a| Op::GetIpc {
            kind: Memory,
            key: a.int(0),
            size: a.0[1],
            flags: a.int(2),
        });
        self.watch(libc::SYS_semget, |a| Op::GetIpc {
            kind: Semaphores,
            key: a.int(0),
            size: a.0[1],
            flags: a.int(2),
        });
        self.watch(libc::SYS_msgget, |a| Op::GetIpc {
            kind: Messages,
            key: a.int(0),
            size: 0,
            flags: a.int(1),
        });
        for number in [libc::SYS_shmat, libc::SYS_shmctl] {
            self.watch(number, |a| Op::UseIpc(Memory, a.int(0)));
        }
        for number in [libc::SYS_semop, libc::SYS_semtimedop, libc::SYS_semctl] {
            self.watch(number, |a| Op::UseIpc(Semaphores, a.int(0)));
        }
        for number in [libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl] {
            self.watch(number, |a| Op::UseIpc(Messages, a.int(0)));
        }
    }
}
