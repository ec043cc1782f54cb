//! What a helper is called.

use std::ffi::{CStr, c_char};

/// What `ps` calls the helper.
pub(crate) const HELPER_NAME: &CStr = c"hedgerow-helper";

/// Keeps `pkill -f`, aimed at Hedgerow or its command, from also killing those who clean up.
pub(crate) fn replace_command_line() {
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
