//! Installing a seccomp filter, and answering its notifications.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};

use super::{checked, new_descriptor};

/// Linux 7.4: a signal before the supervisor takes the call restarts it, instead of `EINTR`.
const RESTART_BEFORE_RECV: libc::c_ulong = 1 << 6;

/// Whether [`install`] will get that flag.
pub(crate) fn restarts_unreceived_calls() -> bool {
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | RESTART_BEFORE_RECV;
    // SAFETY: with no program the call fails, having checked the flags first.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, 0usize)
    }) == Err(Errno::FAULT)
}

/// Filters this thread and whatever it starts. Allocates nothing. Needs `no_new_privs`.
pub(super) fn install(
    program: &[libc::sock_filter],
    wants_listener: bool,
) -> Result<Option<OwnedFd>> {
    let length = u16::try_from(program.len()).map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut() };
    let install = |flags: libc::c_ulong| {
        // Kernels before 5.16 would otherwise turn on costly speculation mitigations.
        let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` describes the borrowed instructions, which the kernel only copies.
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) }
    };
    if !wants_listener {
        return checked(install(0)).map(|_| None);
    }
    let killable = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    for newer in [killable | RESTART_BEFORE_RECV, killable, 0] {
        // SAFETY: with this flag the call returns a new descriptor.
        match unsafe { new_descriptor(install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | newer)) } {
            Err(Errno::INVAL) => {}
            result => return result.map(Some),
        }
    }
    Err(Errno::INVAL)
}

/// Where the filtered calls of a process tree arrive.
pub(crate) struct Listener {
    descriptor: OwnedFd,
    /// Since Linux 6.6. Without it, all is slower.
    pub(crate) hands_over_the_processor: bool,
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Listener {
    pub(super) fn new(descriptor: OwnedFd) -> Self {
        let listener = Self { descriptor, hands_over_the_processor: false };
        Self { hands_over_the_processor: listener.share_processors(true), ..listener }
    }

    /// Chooses whether each side is woken on the other's processor, and says whether it could.
    pub(crate) fn share_processors(&self, shares: bool) -> bool {
        const SET_FLAGS: u32 = 0x4008_2104;
        let sync_wake_up = u64::from(shares);
        // SAFETY: the request takes its flags by value.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), SET_FLAGS as _, sync_wake_up) == 0 }
    }

    /// Waits for the next call.
    pub(crate) fn receive(&self) -> Result<libc::seccomp_notif> {
        // SAFETY: zeroes are a valid value, and the kernel insists on them.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one `seccomp_notif`.
        checked(unsafe {
            libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
        })?;
        Ok(call)
    }

    /// Whether any process is left that could make a call.
    pub(crate) fn has_callers(&self) -> bool {
        !self.events().contains(PollFlags::HUP)
    }

    /// Whether a call has yet to be received.
    pub(crate) fn has_queued_call(&self) -> bool {
        self.events().contains(PollFlags::IN)
    }

    fn events(&self) -> PollFlags {
        let mut watched = [PollFd::new(&self.descriptor, PollFlags::IN)];
        let polled = poll(&mut watched, Some(&Timespec::default()));
        polled.map_or(PollFlags::empty(), |_| watched[0].revents())
    }

    /// Whether the call `id` still waits, so that its thread id still names its thread.
    pub(crate) fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the request reads one `u64`.
        unsafe {
            libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0
        }
    }

    /// Ends the call with `result`, or lets the kernel carry on with it if there is none.
    /// Fails if the call no longer waits.
    pub(crate) fn answer(&self, id: u64, result: Option<Result<i64>>) -> Result<()> {
        let (val, error, flags) = match result {
            Some(Ok(value)) => (value, 0, 0),
            Some(Err(errno)) => (0, -errno.raw_os_error(), 0),
            None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let answer = libc::seccomp_notif_resp { id, val, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`.
        checked(unsafe {
            libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer)
        })
        .map(drop)
    }

    /// Gives the caller a copy of `file` and returns its number.
    pub(crate) fn inject(&self, id: u64, file: impl AsFd, closes_on_exec: bool) -> Result<i64> {
        self.add_descriptor(libc::seccomp_notif_addfd {
            id,
            flags: 0,
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        })
    }

    /// Wakes the caller for nothing. It then sleeps through all but fatal signals, whereas in its
    /// first sleep, a signal that comes together with the answer makes some kernels drop that.
    pub(crate) fn hold_off_signals(&self, id: u64) {
        // No process can have a descriptor of this number, so the request is bound to fail.
        let _ = self.add_descriptor(libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: self.descriptor.as_raw_fd() as u32,
            newfd: i32::MAX as u32,
            newfd_flags: 0,
        });
    }

    fn add_descriptor(&self, request: libc::seccomp_notif_addfd) -> Result<i64> {
        // SAFETY: the request reads one `seccomp_notif_addfd`; the number is the other process's.
        checked(unsafe {
            libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request)
        })
        .map(|number| number as i64)
    }
}
