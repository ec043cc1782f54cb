//! Starting the command: the last steps of confinement, and `execve`.
//!
//! The child shares the helper's memory and descriptors until it executes. That is how its
//! seccomp listener, and any failure, come back without a call that the filter would hold.

use std::ffi::{CString, c_char, c_void};
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal};
use rustix::thread::CapabilitySets;

use super::landlock::Ruleset;
use super::seccomp::{self, Listener};
use super::{checked, early_signals, last_errno, process, signals};

/// Everything that the child needs, prepared so that it allocates nothing.
pub(crate) struct Command<'a> {
    pub(crate) file: CString,
    pub(crate) arguments: Vec<CString>,
    pub(crate) environment: Vec<CString>,
    pub(crate) blocked_signals: u64,
    /// Signals that the helper changed, and whether the command ignores each.
    pub(crate) dispositions: &'a [(i32, bool)],
    pub(crate) open_files: Rlimit,
    /// The `cgroup.procs` of the cgroup to enter.
    pub(crate) cgroup_entrance: Option<BorrowedFd<'a>>,
    pub(crate) capabilities: Option<CapabilitySets>,
    pub(crate) ruleset: Option<&'a Ruleset>,
    pub(crate) filter: &'a [libc::sock_filter],
    pub(crate) wants_listener: bool,
}

/// The step at which the child failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Prepare,
    Cgroup,
    Landlock,
    Seccomp,
    Execute,
}

struct Shared<'a> {
    command: &'a Command<'a>,
    arguments: Vec<*const c_char>,
    /// For a file that is no program, which `execvp` hands to the shell.
    shell_arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    listener: Option<OwnedFd>,
    failure: Option<(Stage, Errno)>,
}

impl Command<'_> {
    /// Returns once the child has executed. The calling process must have one thread, with
    /// every signal blocked.
    pub(crate) fn spawn(&self) -> Result<(Pid, Option<Listener>), (Stage, Errno)> {
        fn pointers<'a>(
            strings: impl IntoIterator<Item = &'a std::ffi::CStr>,
        ) -> Vec<*const c_char> {
            strings.into_iter().map(std::ffi::CStr::as_ptr).chain([std::ptr::null()]).collect()
        }
        let arguments = || self.arguments.iter().map(CString::as_c_str);
        let mut shared = Shared {
            command: self,
            arguments: pointers(arguments()),
            shell_arguments: pointers(
                [c"/bin/sh", &self.file].into_iter().chain(arguments().skip(1)),
            ),
            environment: pointers(self.environment.iter().map(CString::as_c_str)),
            listener: None,
            failure: None,
        };
        let mut stack = Vec::<u128>::with_capacity(4096);
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
        let child = early_signals::sort_around(|| {
            // SAFETY: `CLONE_VFORK` suspends this, the only thread, until the child has executed or
            // exited, so the child alone uses `shared` and the stack, which is aligned and unused.
            checked(unsafe { libc::clone(child, top.cast(), flags, (&raw mut shared).cast()) })
        });
        let child =
            child.map(|id| Pid::from_raw(id as i32)).map_err(|errno| (Stage::Prepare, errno))?;
        match (shared.failure, child) {
            (None, Some(child)) => Ok((child, shared.listener.map(Listener::new))),
            (failure, _) => Err(failure.unwrap_or((Stage::Prepare, Errno::CHILD))),
        }
    }
}

extern "C" fn child(shared: *mut c_void) -> i32 {
    early_signals::child_exists();
    // SAFETY: `spawn` passes its `Shared`, and does not touch it until this process is done.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    shared.failure = Some(
        shared.confine().map_or_else(|failure| failure, |()| (Stage::Execute, shared.execute())),
    );
    process::exit(127)
}

impl Shared<'_> {
    fn confine(&mut self) -> Result<(), (Stage, Errno)> {
        let command = self.command;
        let at = |stage| move |errno| (stage, errno);
        command
            .dispositions
            .iter()
            .for_each(|(signal, is_ignored)| signals::set_ignored(*signal, *is_ignored));
        // Should both of the helper's processes be killed at once.
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(at(Stage::Prepare))?;
        if let Some(entrance) = command.cgroup_entrance {
            rustix::io::write(entrance, b"0").map_err(at(Stage::Cgroup))?;
        }
        if let Some(capabilities) = command.capabilities {
            rustix::thread::set_capabilities(None, capabilities).map_err(at(Stage::Prepare))?;
        }
        if let Some(ruleset) = command.ruleset {
            ruleset.restrict_this_thread().map_err(at(Stage::Landlock))?;
        }
        if !command.filter.is_empty() {
            self.listener = seccomp::install(command.filter, command.wants_listener)
                .map_err(at(Stage::Seccomp))?;
        }
        rustix::process::setrlimit(Resource::Nofile, command.open_files)
            .map_err(at(Stage::Prepare))?;
        signals::set_mask(command.blocked_signals);
        Ok(())
    }

    fn execute(&self) -> Errno {
        // SAFETY: each array ends in a null, and points into C strings that `command` owns.
        unsafe {
            libc::execve(
                self.command.file.as_ptr(),
                self.arguments.as_ptr(),
                self.environment.as_ptr(),
            );
            if last_errno() == Errno::NOEXEC {
                libc::execve(
                    self.shell_arguments[0],
                    self.shell_arguments.as_ptr(),
                    self.environment.as_ptr(),
                );
            }
        }
        last_errno()
    }
}
