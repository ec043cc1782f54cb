//! Ending another thread's blocking call.

use std::sync::Once;

use rustix::process::Pid;

use super::signals;

/// Ignored by default, so a stray one is harmless.
const SIGNAL: i32 = libc::SIGURG;

/// Does `work`, whose blocking calls [`interrupt`] ends with `EINTR`.
pub(crate) fn allow_during<T>(work: impl FnOnce() -> T) -> T {
    static HANDLER: Once = Once::new();
    extern "C" fn do_nothing(_: i32) {}
    HANDLER.call_once(|| signals::set_handler(SIGNAL, do_nothing, 0));
    // One that came too late for earlier work is spent here.
    let before = signals::set_mask(!signals::set_of(SIGNAL));
    let result = work();
    signals::set_mask(before);
    result
}

/// `thread` must be one of this process's.
pub(crate) fn interrupt(thread: Pid) {
    signals::kill_thread(thread, SIGNAL);
}
