//! What only macOS has.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use hedgerow_backend::budget::Pool;
use hedgerow_policy::Reason;
use rustix::process::Pid;

use super::{Process, ProcessUse};

const FILTER_NONE: c_int = 0;
const FILTER_GLOBAL_NAME: c_int = 2;

unsafe extern "C" {
    /// In libSystem, though in no header; WebKit and Chromium declare it so. Returns 0 if
    /// the process may do it and 1 if not; with no operation, 1 if it is in a sandbox.
    fn sandbox_check(id: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
    /// Keeps a check out of the log.
    safe static SANDBOX_CHECK_NO_REPORT: c_int;
}

/// The system's build, such as `24G90`. Empty if macOS withholds it.
pub(crate) fn os_build() -> String {
    let mut name = [libc::CTL_KERN, libc::KERN_OSVERSION];
    let bytes = sysctl(&mut name, 256);
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}

pub(crate) fn is_sandboxed() -> bool {
    // SAFETY: this filter takes no further argument, and the operation may be null.
    unsafe { sandbox_check(libc::getpid(), ptr::null(), FILTER_NONE) == 1 }
}

/// Whether the process `id` is under a profile that allows the one service and denies the other.
pub(crate) fn has_profile(id: Pid, allowed: &str, denied: &str) -> bool {
    let (operation, filter) = (c"mach-lookup", FILTER_GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT);
    let check = |service: &str| {
        let service = CString::new(service).ok()?;
        // SAFETY: this filter takes one C string, and both strings outlive the call.
        Some(unsafe {
            sandbox_check(id.as_raw_pid(), operation.as_ptr(), filter, service.as_ptr())
        })
    };
    // In this order, a process that enters another sandbox between the two does not match.
    check(denied) == Some(1) && check(allowed) == Some(0)
}

/// Every process that has not ended.
pub(crate) fn processes() -> Vec<Process> {
    /// Process numbers stop short of this, so the list always fits.
    const MOST: usize = 100_000;
    const BYTES: c_int = (MOST * size_of::<libc::pid_t>()) as c_int;
    let mut ids: Vec<libc::pid_t> = vec![0; MOST];
    // SAFETY: the call writes at most `BYTES`, which is the buffer's size.
    let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), BYTES) };
    ids.truncate(count.try_into().unwrap_or(0));
    ids.into_iter().filter_map(process).collect()
}

fn process(id: libc::pid_t) -> Option<Process> {
    const BYTES: c_int = size_of::<libc::proc_bsdshortinfo>() as c_int;
    // SAFETY: the structure holds only integers, so all zeroes is a value.
    let mut info: libc::proc_bsdshortinfo = unsafe { mem::zeroed() };
    // SAFETY: the call writes at most `BYTES`, which is the structure's size.
    let written = unsafe {
        libc::proc_pidinfo(id, libc::PROC_PIDT_SHORTBSDINFO, 0, (&raw mut info).cast(), BYTES)
    };
    if written != BYTES || info.pbsi_status == libc::SZOMB {
        return None;
    }
    let parent = info.pbsi_ppid.try_into().ok().and_then(Pid::from_raw);
    Some(Process {
        id: Pid::from_raw(id)?,
        parent,
        is_stopped: info.pbsi_status == libc::SSTOP,
        is_users: info.pbsi_ruid == rustix::process::getuid().as_raw(),
    })
}

pub(crate) fn use_of(id: Pid) -> Option<ProcessUse> {
    // SAFETY: the structure holds only integers, so all zeroes is a value.
    let mut info: libc::rusage_info_v4 = unsafe { mem::zeroed() };
    // SAFETY: the call writes the structure of this version, whatever its signature suggests.
    let result = unsafe {
        libc::proc_pid_rusage(id.as_raw_pid(), libc::RUSAGE_INFO_V4, (&raw mut info).cast())
    };
    let written = info.ri_logical_writes.max(info.ri_diskio_byteswritten);
    (result == 0).then_some(ProcessUse { footprint: info.ri_phys_footprint, written })
}

/// The machine's memory, and the part that macOS counts as available.
pub(crate) fn memory() -> Option<Pool> {
    let number = |name: &CStr| {
        // A shorter number fills the low end.
        let (mut value, mut length) = (0_u64, size_of::<u64>());
        // SAFETY: the name is terminated, `value` is as long as the call is told, and nothing is set.
        let result = unsafe {
            libc::sysctlbyname(
                name.as_ptr(),
                (&raw mut value).cast(),
                &mut length,
                ptr::null_mut(),
                0,
            )
        };
        (result == 0).then_some(value)
    };
    let total = number(c"hw.memsize")?;
    let percent = number(c"kern.memorystatus_level").unwrap_or(100);
    Some(Pool { total, free: total / 100 * percent.min(100) })
}

/// The arguments and variables that the process `id` started with, as far as macOS shows them.
pub(crate) fn environment(id: Pid) -> Vec<u8> {
    /// The limit on arguments and variables since macOS 11. The kernel refuses a larger buffer.
    const MOST: usize = 1 << 20;
    sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, id.as_raw_pid()], MOST)
}

/// At most `most` bytes of the value of `name`, or nothing if the call fails.
fn sysctl(name: &mut [c_int], most: usize) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![0_u8; most], most);
    // SAFETY: the name and the buffer are as long as the call is told, and no value is set.
    let result = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            name.len() as c_uint,
            bytes.as_mut_ptr().cast(),
            &mut length,
            ptr::null_mut(),
            0,
        )
    };
    bytes.truncate(if result == 0 { length } else { 0 });
    bytes
}

/// The real paths of the user's temp and cache folders, as Apple's tools find them.
pub(crate) fn darwin_folders() -> Vec<(PathBuf, Reason)> {
    let folder = |name| {
        let mut buffer = [0_u8; libc::PATH_MAX as usize];
        // SAFETY: the call writes at most the buffer's length, its terminator included.
        unsafe { libc::confstr(name, buffer.as_mut_ptr().cast(), buffer.len()) };
        path(CStr::from_bytes_until_nul(&buffer).ok()?).canonicalize().ok()
    };
    [
        (libc::_CS_DARWIN_USER_TEMP_DIR, Reason::Temp),
        (libc::_CS_DARWIN_USER_CACHE_DIR, Reason::Cache),
    ]
    .into_iter()
    .filter_map(|(name, reason)| Some((folder(name)?, reason)))
    .collect()
}

/// The path of a file or terminal. A pipe has none.
pub(crate) fn path_of(descriptor: BorrowedFd) -> Option<PathBuf> {
    Some(path(&rustix::fs::getpath(descriptor).ok()?).to_owned())
}

fn path(text: &CStr) -> &Path {
    OsStr::from_bytes(text.to_bytes()).as_ref()
}
