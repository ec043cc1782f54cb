//! Where kernels differ in what they answer, so that a performed call can answer alike.

use std::os::fd::AsFd;
use std::sync::LazyLock;

use libc::c_long;
use rustix::fs;
use rustix::io::Errno;

use super::checked;

/// From Linux 6.6.
pub(crate) const FCHMODAT2: c_long = 452;

/// Whether this kernel has the supervised call `number`.
pub(crate) fn has_call(number: c_long) -> bool {
    static HAS_FCHMODAT2: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the flags are invalid, so the call fails before it reads the null path.
        checked(unsafe { libc::syscall(FCHMODAT2, -1, 0usize, 0, -1) }) != Err(Errno::NOSYS)
    });
    number != FCHMODAT2 || *HAS_FCHMODAT2
}

/// Whether a wrong path is noticed before a wrong attribute.
pub(crate) fn finds_path_before_attribute() -> bool {
    fs::removexattr("", "") == Err(Errno::NOENT)
}

/// Whether a wrong descriptor is. `handle` must be a mere handle, which is one.
pub(crate) fn finds_descriptor_before_attribute(handle: impl AsFd) -> bool {
    fs::fremovexattr(handle, "") == Err(Errno::BADF)
}
