//! How this process was started, and what it has open.

use std::ffi::c_void;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

/// Has the loader call `$function`, an `extern "C" fn()`, before `main`.
#[macro_export]
macro_rules! before_main {
    ($function:path) => {
        #[used]
        #[allow(unsafe_code)]
        // SAFETY: the loader calls each pointer in these sections once, as a C function, after
        // the C library is ready and before `main`.
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
        #[cfg_attr(
            target_os = "macos",
            unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
        )]
        static BEFORE_MAIN: extern "C" fn() = $function;
    };
}

/// Whether executing this program gave it rights that its parent lacks.
pub(crate) fn has_gained_privileges() -> bool {
    // SAFETY: only reads the auxiliary vector.
    #[cfg(target_os = "linux")]
    return unsafe { libc::getauxval(libc::AT_SECURE) != 0 };
    // SAFETY: takes no pointer and changes nothing.
    #[cfg(target_os = "macos")]
    return unsafe { libc::issetugid() != 0 };
}

/// Whether this code is part of the running executable, rather than of a shared library.
pub(crate) fn is_in_executable() -> bool {
    let object_at = |address: *const c_void| {
        // SAFETY: zeroes are a valid `Dl_info`, and stay if the address is in no object, as
        // in a static executable. The address is only compared.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address, &mut info);
            info.dli_fbase
        }
    };
    object_at(address_in_executable()) == object_at(is_in_executable as *const c_void)
}

#[cfg(target_os = "linux")]
fn address_in_executable() -> *const c_void {
    // SAFETY: only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_ENTRY) as _ }
}

#[cfg(target_os = "macos")]
fn address_in_executable() -> *const c_void {
    unsafe extern "C" {
        safe fn _NSGetMachExecuteHeader() -> *const c_void;
    }
    _NSGetMachExecuteHeader()
}

/// A copy, numbered at least `lowest`, of whatever this process has open as `number`.
pub fn duplicate(number: RawFd, lowest: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: copying leaves the original, whoever owns it, as it was.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, lowest) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        copy => Ok(unsafe { OwnedFd::from_raw_fd(copy) }),
    }
}

/// Of all that this process has reaped: the most memory that one had resident, in bytes, and the
/// processor time of them all.
pub fn usage_of_children() -> Option<(u64, Duration)> {
    // SAFETY: zeroes are a valid `rusage`, and the call writes one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) == 0).then_some(usage)?
    };
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Some((usage.ru_maxrss as u64 * unit, time(usage.ru_utime) + time(usage.ru_stime)))
}
