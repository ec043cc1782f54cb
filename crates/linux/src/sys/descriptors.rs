//! Descriptors by number, locks on ranges of a file, and mappings.

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use rustix::io::Result;

use super::{checked, last_errno, new_descriptor};

/// A copy of whatever this process has open as `number`, numbered `lowest` or higher.
pub(crate) fn duplicate(number: RawFd, lowest: RawFd) -> Result<OwnedFd> {
    // SAFETY: copying leaves the original untouched, whoever owns it, and returns a new one.
    unsafe { new_descriptor(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, lowest)) }
}

/// Closes all that the helper inherited but its standard streams. It must own nothing yet.
pub(crate) fn close_inherited() -> std::io::Result<()> {
    // SAFETY: the helper calls this first, so no value owns any of these descriptors.
    if checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).is_ok() {
        return Ok(());
    }
    // Older container filters refuse `close_range`.
    let names: Vec<_> =
        std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name()).collect();
    for number in
        names.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|number| *number > 2)
    {
        // SAFETY: as above; the listing's own descriptor is closed already, which is harmless.
        unsafe { libc::close(number) };
    }
    Ok(())
}

/// Points the standard stream `number` at `file`.
pub(crate) fn replace_stream(number: RawFd, file: impl AsFd) -> Result<()> {
    if !(0..3).contains(&number) {
        return Err(rustix::io::Errno::BADF);
    }
    // SAFETY: a standard stream belongs to no value, and stays open throughout.
    checked(unsafe { libc::dup2(file.as_fd().as_raw_fd(), number) }).map(drop)
}

/// How a process holds one byte of a file. Closing any descriptor for the file lets go.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    Shared = libc::F_RDLCK as isize,
    Exclusive = libc::F_WRLCK as isize,
    Released = libc::F_UNLCK as isize,
}

fn range(lock: Lock, byte: i64) -> libc::flock {
    libc::flock {
        l_type: lock as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: byte,
        l_len: 1,
        l_pid: 0,
    }
}

/// Takes or releases `byte`, failing if another process is in the way.
pub(crate) fn try_lock(file: impl AsFd, byte: i64, lock: Lock) -> Result<()> {
    // SAFETY: the command takes a `flock`, which outlives the call.
    checked(unsafe { libc::fcntl(file.as_fd().as_raw_fd(), libc::F_SETLK, &range(lock, byte)) })
        .map(drop)
}

/// Another process that holds `byte`. Its id is 0 if it lies outside this PID namespace.
pub(crate) fn lock_holder(file: impl AsFd, byte: i64) -> Result<Option<i32>> {
    let mut wanted = range(Lock::Exclusive, byte);
    // SAFETY: the command reads and overwrites a `flock`, which outlives the call.
    checked(unsafe { libc::fcntl(file.as_fd().as_raw_fd(), libc::F_GETLK, &mut wanted) })?;
    Ok((wanted.l_type != Lock::Released as i16).then_some(wanted.l_pid))
}

/// The number of the terminal whose controlling side is `master`.
pub(crate) fn terminal_number(master: impl AsFd) -> Result<u32> {
    let mut number = 0u32;
    // SAFETY: the request writes one `unsigned int`.
    checked(unsafe { libc::ioctl(master.as_fd().as_raw_fd(), libc::TIOCGPTN, &mut number) })?;
    Ok(number)
}

/// A file's first page, mapped so that it can be neither read nor written.
pub(crate) struct Mapping(*mut libc::c_void);

impl Mapping {
    pub(crate) fn of(file: impl AsFd) -> Result<Self> {
        let (anywhere, number) = (std::ptr::null_mut(), file.as_fd().as_raw_fd());
        // SAFETY: the kernel picks an unused address, and nothing is ever read through it.
        let start =
            unsafe { libc::mmap(anywhere, 1, libc::PROT_NONE, libc::MAP_PRIVATE, number, 0) };
        if start == libc::MAP_FAILED { Err(last_errno()) } else { Ok(Self(start)) }
    }

    pub(crate) fn address(&self) -> usize {
        self.0.addr()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the page is this value's alone, and nothing refers to it.
        unsafe { libc::munmap(self.0, 1) };
    }
}
