//! Finding out what this machine allows, by trying.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

use hedgerow_policy::Policy;
use rustix::fs::FileType;
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};

use super::helper_process::Helper;
use crate::plan::Machine;
use crate::protocol::{Failure, Orders};
use crate::sys;

/// What can be learnt in microseconds. Launching finds out the rest as it goes.
pub(super) fn probe(streams: &[BorrowedFd]) -> Machine {
    let is_enclosed = sys::process::has_supervisor();
    let no_namespaces = is_enclosed.then(|| "this run is inside another".to_owned());
    Machine {
        landlock: sys::landlock::abi().min(abi_cap()),
        no_supervisor: unreadable_memory(),
        is_enclosed,
        no_namespaces,
        takes_descriptors: takes_descriptors(),
        is_root: process::geteuid().is_root(),
        terminal: streams.iter().find_map(terminal_path),
        has_socket_as_stream: streams.iter().any(may_be_socket),
    }
}

/// [`probe`], and a trial of the namespaces.
pub(crate) fn probe_fully(policy: &Policy) -> Machine {
    let mut machine = probe(&[std::io::stdin().as_fd()]);
    if let Ok(Err(Failure::NoNamespaces(why))) = Helper::start(policy, Orders::Probe, &[]) {
        machine.no_namespaces.get_or_insert(why);
    }
    machine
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
