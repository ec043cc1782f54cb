//! Running code before `main`, and what a process can learn or change of how it was started.

use std::ffi::{CStr, c_char};

/// What `ps` calls the helper.
pub(crate) const HELPER_NAME: &CStr = c"hedgerow-helper";

/// Set, and almost alone, in the helper's environment.
pub(crate) const HELPER_VARIABLE: &CStr = c"HEDGEROW_INTERNAL_HELPER";

/// Defines the static `$name`, which has the loader call `$function` before `main`.
macro_rules! constructor {
    ($name:ident = $function:path) => {
        #[used]
        #[allow(unsafe_code)]
        // SAFETY: the section holds pointers to C functions, which the loader calls before `main`.
        #[unsafe(link_section = ".init_array")]
        static $name: extern "C" fn() = $function;
    };
}
pub(crate) use constructor;

/// Whether this process was executed to be a helper. Only for use before `main`.
pub(crate) fn is_executed_as_helper() -> bool {
    // SAFETY: no thread changes the environment this early, and the result is not read.
    // A set-uid program takes no orders from whoever started it.
    unsafe {
        !libc::getenv(HELPER_VARIABLE.as_ptr()).is_null() && libc::getauxval(libc::AT_SECURE) == 0
    }
}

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

/// Whether `function` is part of the running executable, rather than of a shared library.
pub(crate) fn is_in_executable(function: extern "C" fn()) -> bool {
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
    object_at(entry as _) == object_at(function as _)
}
