//! Standing in for a command: its signals go in, and its stops and its end come out.
//!
//! All of this changes the whole process, so it is for Hedgerow's own executables and
//! helpers, never for the library.

use std::fs::File;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use hedgerow_backend::Tree;
use libc::{
    SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1,
    SIGUSR2, SIGWINCH,
};
use rustix::io::Errno;
use rustix::process::{self, Resource, Rlimit};
use rustix::termios;

use crate::sys::{self, Disposition};

/// The signals that a wrapper passes on to its command.
pub const FORWARDED_SIGNALS: [i32; 12] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGTSTP,
    SIGTTIN, SIGTTOU,
];

const STOPS: u32 = 1 << SIGTSTP | 1 << SIGTTIN | 1 << SIGTTOU;

/// One bit for each signal that was caught and is not yet passed on.
static PENDING: AtomicU32 = AtomicU32::new(0);
static INTERRUPTIONS: AtomicU32 = AtomicU32::new(0);
static TREE: OnceLock<Arc<dyn Tree>> = OnceLock::new();

/// Holds [`FORWARDED_SIGNALS`] for the one command that this process runs.
///
/// Drop it once the command has ended or has failed to start. Signals then act on this
/// process again, including those that no command was there to take.
pub struct Signals {
    caught: Vec<Disposition>,
}

impl Signals {
    /// Starts catching. An ignored signal stays ignored, so that the command inherits that.
    #[must_use]
    pub fn catch() -> Self {
        let wanted = FORWARDED_SIGNALS.into_iter().filter(|&signal| !sys::is_ignored(signal));
        Self { caught: wanted.map(|signal| Disposition::handle(signal, on_signal)).collect() }
    }

    /// Hands `tree` the signals caught so far, and each later one as it arrives.
    ///
    /// That includes ignored ones, as the command may come to handle them. Stops are left out:
    /// the helpers count on this process to ignore those as they do.
    pub fn forward_to(&mut self, tree: Arc<dyn Tree>) {
        TREE.get_or_init(|| tree);
        let ignored = FORWARDED_SIGNALS
            .into_iter()
            .filter(|&signal| STOPS & 1 << signal == 0 && sys::is_ignored(signal));
        self.caught.extend(ignored.map(|signal| Disposition::handle(signal, on_signal)));
        forward_pending();
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.caught.clear();
        take_pending().for_each(sys::raise);
    }
}

/// Runs as a signal handler: no locks and no allocation.
extern "C" fn on_signal(signal: i32) {
    let interrupted = errno::errno();
    if signal == SIGCONT {
        // As in the kernel, continuing cancels a stop that has not happened yet.
        PENDING.fetch_and(!STOPS, SeqCst);
    }
    INTERRUPTIONS.fetch_add(u32::from(signal != SIGWINCH), SeqCst);
    PENDING.fetch_or(1 << signal, SeqCst);
    forward_pending();
    errno::set_errno(interrupted);
}

/// Counts the signals caught that a paused command should not be kept from.
pub(crate) fn interruptions() -> u32 {
    INTERRUPTIONS.load(SeqCst)
}

fn forward_pending() {
    if let Some(tree) = TREE.get() {
        take_pending().for_each(|signal| tree.forward_signal(signal));
    }
}

fn take_pending() -> impl Iterator<Item = i32> {
    let pending = PENDING.swap(0, SeqCst);
    FORWARDED_SIGNALS.into_iter().filter(move |signal| pending & 1 << signal != 0)
}

/// Stops this process by the `signal` that stopped its command, until it is continued.
pub fn stop_by(signal: i32) {
    // macOS discards an ignored signal even while it is blocked.
    let _heeded = sys::is_ignored(signal).then(|| Disposition::default_for(signal));
    // The group's own signal may still be on its way, and stop this process as soon as it is
    // not caught. Raised first, this one is then cancelled by SIGCONT, and stops nothing twice.
    sys::blocked(signal, || {
        sys::raise(signal);
        let _default = Disposition::default_for(signal);
        sys::unblocked(signal, || {});
    });
}

/// Ends this process by the `signal` that ended its command, without a core dump of its own.
pub fn end_by(signal: i32) -> ! {
    // At worst there is a second dump, which is no reason to end differently.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // Linux disregards that limit when it pipes dumps to a program.
    #[cfg(target_os = "linux")]
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    let _default = Disposition::default_for(signal);
    sys::unblocked(signal, || sys::raise(signal));
    // The first process of a container cannot be ended by a signal of its own.
    std::process::exit(128 + signal)
}

/// Makes room for the proxy's connections. Call it once the command has inherited the limit.
pub fn raise_descriptor_limit() {
    // The most that macOS accepts.
    const ENOUGH: u64 = 10_240;
    let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH));
    if current.is_some_and(|current| current < wanted) {
        // At worst fewer connections fit.
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Gives the terminal back to this process's group if a dead group holds it, as happens
/// when a shell with job control is killed. The caller's next read would fail otherwise.
pub fn reclaim_terminal() {
    let Ok(terminal) = File::open("/dev/tty") else { return };
    let is_dead = |group| process::test_kill_process_group(group) == Err(Errno::SRCH);
    if termios::tcgetpgrp(&terminal).is_ok_and(is_dead) {
        let _may_take_it = Disposition::ignore(SIGTTOU);
        sys::take_foreground(&terminal);
    }
}
