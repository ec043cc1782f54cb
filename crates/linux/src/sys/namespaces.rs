//! Entering namespaces, and changing mounts' attributes.

use std::os::fd::{AsFd, AsRawFd};

use rustix::io::Result;
use rustix::mount::MountAttrFlags;

use super::checked;

#[derive(Clone, Copy)]
pub(crate) enum Namespaces {
    User = libc::CLONE_NEWUSER as isize,
    Network = libc::CLONE_NEWNET as isize,
    /// The PID namespace is for this process's children.
    MountsProcessesAndIpc = (libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC) as isize,
}

pub(crate) fn unshare(new: Namespaces) -> Result<()> {
    // SAFETY: none of these flags splits the descriptor table, on which owned values rely.
    checked(unsafe { libc::unshare(new as i32) }).map(drop)
}

/// Adds `attributes` to the mount at `mount` and, if `recursive`, to those below it.
pub(crate) fn restrict_mount(
    mount: impl AsFd,
    attributes: MountAttrFlags,
    recursive: bool,
) -> Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let mount = mount.as_fd().as_raw_fd();
    // SAFETY: the path is a C string, and the size is that of the value pointed to.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    })
    .map(drop)
}

/// Whether a filter lets `unshare` through, found by a call that the kernel rejects as invalid.
pub(crate) fn may_unshare() -> rustix::io::Result<()> {
    const NO_SUCH_FLAG: i32 = 1;
    // SAFETY: takes no pointer, and the kernel checks the flags before it changes anything.
    match super::checked(unsafe { libc::unshare(libc::CLONE_NEWNS | NO_SUCH_FLAG) }) {
        Err(rustix::io::Errno::INVAL) => Ok(()),
        other => other.map(drop),
    }
}
