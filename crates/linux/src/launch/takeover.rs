//! Makes every executable that links this crate its own helper.

use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Pid;

use crate::helper;
use crate::processors::fork_apart;
use crate::protocol::Orders;
use crate::sys::{descriptors, entry, process, signals};

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

hedgerow_unix::before_main!(before_main);

extern "C" fn before_main() {
    if hedgerow_unix::reexecution::role()
        .is_some_and(|role| role.as_encoded_bytes() == entry::HELPER_NAME.to_bytes())
    {
        helper::main(signals::set_mask(u64::MAX), None);
    }
    IGNORED_SIGPIPE.store(signals::is_ignored(libc::SIGPIPE), Ordering::Relaxed);
}

/// Makes a copy of this process into a helper, if that is safe.
/// The copy takes its own `orders`, and this process keeps them.
pub(super) fn fork_helper(orders: &mut Option<Orders>) -> Option<(Pid, UnixStream)> {
    // That folder has two links, and one more for each thread.
    if !rustix::fs::stat("/proc/self/task").is_ok_and(|threads| threads.st_nlink == 3) {
        return None;
    }
    let (ours, socket) = UnixStream::pair().ok()?;
    let blocked = signals::set_mask(u64::MAX);
    let forked = fork_apart();
    if forked == Ok(None) {
        if descriptors::replace_stream(0, socket).is_err() {
            process::exit(125);
        }
        drop(ours);
        entry::replace_command_line();
        // The wrapper's handlers stay, but are blocked until `early_signals` has replaced them.
        helper::main(blocked, orders.take());
    }
    signals::set_mask(blocked);
    Some((forked.ok()??, ours))
}

/// Whether this process began with `SIGPIPE` ignored, before Rust's runtime made it so.
pub(super) fn began_ignoring_sigpipe() -> bool {
    IGNORED_SIGPIPE.load(Ordering::Relaxed)
}
