//! Makes every executable that links this crate its own helper.
//!
//! The library may run no code after forking its caller, so it executes the caller's own
//! program again. A constructor takes that process over before `main`.

use std::ffi::{CStr, c_char};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Pid;

use super::{descriptors, process, signals};
use crate::protocol::Orders;

/// What `ps` calls the helper.
pub(crate) const HELPER_NAME: &CStr = c"hedgerow-helper";

/// Set, and almost alone, in the helper's environment.
pub(crate) const HELPER_VARIABLE: &CStr = c"HEDGEROW_INTERNAL_HELPER";

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
// SAFETY: the section holds pointers to C functions, which the loader calls before `main`.
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = before_main;

extern "C" fn before_main() {
    // SAFETY: no thread changes the environment this early, and the result is not read.
    // A set-uid program takes no orders from whoever started it.
    let is_helper = unsafe {
        !libc::getenv(HELPER_VARIABLE.as_ptr()).is_null() && libc::getauxval(libc::AT_SECURE) == 0
    };
    if is_helper {
        crate::helper::main(signals::set_mask(u64::MAX), None);
    }
    IGNORED_SIGPIPE.store(signals::is_ignored(libc::SIGPIPE), Ordering::Relaxed);
}

/// Makes a copy of this process into a helper that listens on `socket`, if that is safe.
pub(crate) fn fork_helper(socket: OwnedFd, orders: Orders) -> Result<Pid, Orders> {
    // That folder has two links, and one more for each thread.
    if !rustix::fs::stat("/proc/self/task").is_ok_and(|threads| threads.st_nlink == 3) {
        return Err(orders);
    }
    let blocked = signals::set_mask(u64::MAX);
    let forked = process::fork();
    if forked == Ok(None) {
        if descriptors::replace_stream(0, socket).is_err() {
            process::exit(125);
        }
        replace_command_line();
        // The wrapper's handlers stay, but are blocked until `early_signals` has replaced them.
        crate::helper::main(blocked, Some(orders));
    }
    signals::set_mask(blocked);
    let Ok(Some(helper)) = forked else { return Err(orders) };
    // To free them would copy each page that is now shared with the helper.
    std::mem::forget(orders);
    Ok(helper)
}

/// Keeps `pkill -f`, aimed at Hedgerow or its command, from also killing those who clean up.
fn replace_command_line() {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    let length: usize = std::env::args_os().map(|word| word.len() + 1).sum();
    // SAFETY: the C library points it at the first argument, and the kernel lays the rest out
    // behind that, in writable memory. A helper never reads them.
    let line = unsafe { std::slice::from_raw_parts_mut(program_invocation_name.cast(), length) };
    line.fill(0u8);
    let room = line.iter_mut().take(length.saturating_sub(1));
    room.zip(HELPER_NAME.to_bytes()).for_each(|(place, letter)| *place = *letter);
}

/// Whether this process began with `SIGPIPE` ignored, before Rust's runtime made it so.
pub(crate) fn began_ignoring_sigpipe() -> bool {
    IGNORED_SIGPIPE.load(Ordering::Relaxed)
}

/// Whether this crate is part of the running executable, rather than of a shared library.
pub(crate) fn is_in_executable() -> bool {
    let object_at = |address: *const libc::c_void| {
        // SAFETY: zeroes are a valid `Dl_info`, and stay if the address is in no object, as
        // in a static executable. The address is only compared.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address, &mut info);
            info.dli_fbase
        }
    };
    // SAFETY: only reads the auxiliary vector.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    object_at(entry as _) == object_at(CONSTRUCTOR as _)
}
