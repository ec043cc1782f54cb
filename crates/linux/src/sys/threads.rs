//! Settings that the kernel keeps for a thread.

use rustix::io::Result;
use rustix::process::{Pid, Resource};

use super::checked;

/// Gives this thread a umask and a current folder of its own. Containers often refuse that.
pub(crate) fn detach_file_settings() -> Result<()> {
    // SAFETY: takes no pointer, and descriptors stay shared.
    checked(unsafe { libc::unshare(libc::CLONE_FS) }).map(drop)
}

/// The limit on `resource` that holds for `thread`.
pub(crate) fn soft_limit(thread: Pid, resource: Resource) -> Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: sets nothing, and writes one `rlimit`.
    checked(unsafe {
        libc::prlimit(thread.as_raw_pid(), resource as _, std::ptr::null(), &mut limit)
    })?;
    Ok(limit.rlim_cur)
}
