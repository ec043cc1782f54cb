//! Finding out what this machine allows.

use std::io::{stderr, stdin, stdout};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

use hedgerow_policy::Policy;
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};
use rustix::thread::CapabilitySet;

use super::helper_process::Helper;
use crate::plan::Machine;
use crate::protocol::{Failure, Orders};
use crate::sys;

/// What can be learnt in microseconds, with no process. A launch finds out the rest as it goes.
pub(crate) fn machine() -> Machine {
    let is_enclosed = sys::process::has_supervisor();
    let enclosure = is_enclosed.then(|| "this run is inside another".to_owned());
    Machine {
        landlock: sys::landlock::abi().min(abi_cap()),
        no_supervisor: unreadable_memory(),
        is_enclosed,
        no_namespaces: enclosure.or_else(withheld_namespaces),
        takes_descriptors: takes_descriptors(),
        is_root: process::geteuid().is_root(),
        ..Machine::CURRENT
    }
}

/// `machine`, for a command that has these standard `streams`.
pub(super) fn with_streams(machine: Machine, streams: &[BorrowedFd]) -> Machine {
    Machine {
        terminal: streams.iter().find_map(terminal_path),
        has_socket_as_stream: streams.iter().any(may_be_socket),
        ..machine
    }
}

/// `machine`, for a command that inherits this process's streams.
pub(crate) fn with_own_streams(machine: Machine) -> Machine {
    with_streams(machine, &[stdin().as_fd(), stdout().as_fd(), stderr().as_fd()])
}

/// Has a helper make namespaces, and returns why it could not.
pub(crate) fn try_namespaces(policy: &Policy) -> Option<String> {
    match Helper::start(policy, Orders::Probe, &[], false) {
        Ok(Err(Failure::NoNamespaces(why))) => Some(why),
        _ => None,
    }
}

/// The refusals that a container's filter and the distributions' switches announce.
fn withheld_namespaces() -> Option<String> {
    if let Err(errno @ (Errno::PERM | Errno::NOSYS)) = sys::namespaces::may_unshare() {
        return Some(format!("cannot create namespaces: {}", std::io::Error::from(errno)));
    }
    if rustix::thread::capabilities(None)
        .is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
    {
        return None;
    }
    let says = |file: &str, text: &str| {
        std::fs::read(file).is_ok_and(|content| content.trim_ascii() == text.as_bytes())
    };
    let why = if says("/proc/sys/user/max_user_namespaces", "0") {
        "user.max_user_namespaces is 0"
    } else if says("/proc/sys/kernel/unprivileged_userns_clone", "0") {
        "kernel.unprivileged_userns_clone is 0"
    } else if says("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1")
        && says("/proc/self/attr/apparmor/current", "unconfined")
    {
        "AppArmor gives user namespaces only to programs that have a profile"
    } else {
        return None;
    };
    Some(why.to_owned())
}

/// Lets tests of a debug build stand in for older kernels.
fn abi_cap() -> u32 {
    let cap = cfg!(debug_assertions)
        .then(|| std::env::var("HEDGEROW_TEST_LANDLOCK_ABI").ok()?.parse().ok());
    cap.flatten().unwrap_or(Machine::CURRENT.landlock)
}

fn takes_descriptors() -> bool {
    process::pidfd_open(process::getpid(), PidfdFlags::empty())
        .and_then(|this| process::pidfd_getfd(&this, this.as_raw_fd(), PidfdGetfdFlags::empty()))
        .is_ok()
}

/// Why a supervisor could not read the arguments of a call, if it could not.
fn unreadable_memory() -> Option<String> {
    let known = 0u8;
    if let Err(errno) =
        sys::process::read_memory(process::getpid(), &raw const known as u64, &mut [0])
    {
        return Some(format!("process_vm_readv fails: {errno}"));
    }
    // Reading one's own memory is exempt from Yama, so this one has to be looked up.
    let scope = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").ok()?;
    matches!(scope.first(), Some(b'2' | b'3'))
        .then(|| "kernel.yama.ptrace_scope is above 1".to_owned())
}

fn may_be_socket(stream: &BorrowedFd) -> bool {
    rustix::fs::fstat(stream).map_or(true, |stat| FileType::from_raw_mode(stat.st_mode).is_socket())
}

fn terminal_path(stream: &BorrowedFd) -> Option<PathBuf> {
    let is_terminal = std::io::IsTerminal::is_terminal(stream);
    let path = is_terminal
        .then(|| std::fs::read_link(format!("/proc/self/fd/{}", stream.as_raw_fd())))?
        .ok()?;
    let (named, held) = (rustix::fs::stat(&path).ok()?, rustix::fs::fstat(stream).ok()?);
    ((named.st_dev, named.st_ino) == (held.st_dev, held.st_ino)).then_some(path)
}

/// Whether a supervised run encloses this process. Unlike a variable, a user cannot just set that.
pub fn is_inside_a_run() -> bool {
    sys::process::has_supervisor()
}
