//! Landlock's three calls. Callers choose rights by ABI, so nothing is dropped silently.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::Result;

use super::{checked, new_descriptor};

pub(crate) const WRITE_FILE: u64 = 1 << 1;
pub(crate) const READ_FILE: u64 = 1 << 2;
/// Removing entries, and making them of every type.
pub(crate) const CHANGE_ENTRIES: u64 = 0x1ff << 4;
pub(crate) const MAKE_SOCKET: u64 = 1 << 9;
pub(crate) const REFER: u64 = 1 << 13;
pub(crate) const TRUNCATE: u64 = 1 << 14;
pub(crate) const CONTROL_DEVICE: u64 = 1 << 15;
pub(crate) const RESOLVE_UNIX: u64 = 1 << 16;

pub(crate) const CONNECT_TCP: u64 = 1 << 1;
pub(crate) const SEND_UDP: u64 = 1 << 3;

pub(crate) const SCOPE_ABSTRACT_SOCKETS: u64 = 1 << 0;
pub(crate) const SCOPE_SIGNALS: u64 = 1 << 1;

/// What a ruleset denies unless a rule allows it: `struct landlock_ruleset_attr`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Handled {
    pub(crate) files: u64,
    pub(crate) network: u64,
    pub(crate) scopes: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    parent: i32,
}

/// The kernel's ABI version, or 0 without Landlock.
pub(crate) fn abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no attributes and returns no descriptor.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    u32::try_from(version).unwrap_or(0)
}

pub(crate) struct Ruleset {
    descriptor: OwnedFd,
    handled: Handled,
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Ruleset {
    pub(crate) fn new(handled: Handled) -> Result<Self> {
        // SAFETY: the size is that of the value pointed to, and older kernels accept trailing
        // zeroes. The call returns a new descriptor.
        let descriptor = unsafe {
            new_descriptor(libc::syscall(
                libc::SYS_landlock_create_ruleset,
                &handled,
                size_of::<Handled>(),
                0,
            ))
        }?;
        Ok(Self { descriptor, handled })
    }

    /// A ruleset that another process made for `handled`, to add to.
    pub(crate) fn continued(descriptor: OwnedFd, handled: Handled) -> Self {
        Self { descriptor, handled }
    }

    /// Another process's ruleset, which can only be applied.
    pub(crate) fn adopt(descriptor: OwnedFd) -> Self {
        Self { descriptor, handled: Handled::default() }
    }

    /// Allows those of `rights` that are handled, and that apply to such a `place`, beneath it.
    pub(crate) fn allow(&self, place: impl AsFd, rights: u64, is_folder: bool) -> Result<()> {
        const PATH_BENEATH: u32 = 1;
        let applicable = if is_folder { u64::MAX } else { !(CHANGE_ENTRIES | REFER) };
        let allowed = rights & applicable & self.handled.files;
        if allowed == 0 {
            return Ok(());
        }
        let rule = PathBeneath { allowed, parent: place.as_fd().as_raw_fd() };
        // SAFETY: the rule has the layout that its type asks for, and outlives the call.
        checked(unsafe {
            libc::syscall(
                libc::SYS_landlock_add_rule,
                self.descriptor.as_raw_fd(),
                PATH_BENEATH,
                &rule,
                0,
            )
        })
        .map(drop)
    }

    /// Confines this thread and whatever it starts. Needs `no_new_privs`.
    pub(crate) fn restrict_this_thread(&self) -> Result<()> {
        // SAFETY: takes no pointer.
        checked(unsafe {
            libc::syscall(libc::SYS_landlock_restrict_self, self.descriptor.as_raw_fd(), 0)
        })
        .map(drop)
    }
}
