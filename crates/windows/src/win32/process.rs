//! Processes: waiting for them, ending them and handing them handles.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, GetHandleInformation, HANDLE, WAIT_OBJECT_0,
    WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetExitCodeProcess, GetProcessId, INFINITE, OpenProcess, TerminateProcess,
    WaitForSingleObject,
};

use super::{check, owned};
use crate::runner::protocol::SentHandle;

/// The exit code of a process that was killed, as `taskkill` gives it.
pub(super) const KILLED: u32 = 1;

pub(crate) struct Process(pub(super) OwnedHandle);

impl AsHandle for Process {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

pub(super) fn this_process() -> BorrowedHandle<'static> {
    // SAFETY: this pseudo-handle is valid for as long as the process lives.
    unsafe { BorrowedHandle::borrow_raw(GetCurrentProcess()) }
}

/// Whether `object` was signalled within `limit`.
pub(super) fn wait_for(object: impl AsHandle, limit: Option<Duration>) -> io::Result<bool> {
    let started = Instant::now();
    loop {
        let left = limit.map(|limit| limit.saturating_sub(started.elapsed()).as_millis());
        // The largest number means for ever, so a longer limit takes several waits.
        let step = left.map_or(INFINITE, |left| left.min((INFINITE - 1).into()) as u32);
        // SAFETY: `object` keeps the handle open throughout the wait.
        match unsafe { WaitForSingleObject(object.as_handle().as_raw_handle(), step) } {
            WAIT_OBJECT_0 => return Ok(true),
            WAIT_TIMEOUT if left == Some(step.into()) => return Ok(false),
            WAIT_TIMEOUT => {}
            _ => return Err(io::Error::last_os_error()),
        }
    }
}

/// A copy of `handle` that belongs to `process`.
pub(super) fn duplicate(
    handle: BorrowedHandle,
    process: BorrowedHandle,
    inherit: bool,
) -> io::Result<HANDLE> {
    let mut copy = null_mut();
    // SAFETY: all three handles are borrowed for the call, and `copy` is a live local.
    check(unsafe {
        DuplicateHandle(
            this_process().as_raw_handle(),
            handle.as_raw_handle(),
            process.as_raw_handle(),
            &mut copy,
            0,
            inherit.into(),
            DUPLICATE_SAME_ACCESS,
        )
    })?;
    Ok(copy)
}

/// Takes a handle that [`Process::give`] put into this process. Each may be taken once.
pub(crate) fn take_given(handle: SentHandle) -> io::Result<OwnedHandle> {
    let (handle, mut flags) = (handle as usize as HANDLE, 0);
    // SAFETY: the first call only looks the number up. It came over the runner's private pipe
    // from the process that made the handle for this purpose, so nothing here owns it.
    unsafe {
        check(GetHandleInformation(handle, &mut flags))?;
        owned(handle)
    }
}

impl Process {
    pub(crate) fn open(id: u32, access: u32) -> io::Result<Self> {
        // SAFETY: the result is a new handle.
        unsafe { owned(OpenProcess(access, 0, id)) }.map(Self)
    }

    pub(crate) fn id(&self) -> u32 {
        // SAFETY: the handle is open.
        unsafe { GetProcessId(self.0.as_raw_handle()) }
    }

    /// Its exit code, if it ends within `limit`.
    pub(crate) fn wait(&self, limit: Option<Duration>) -> io::Result<Option<u32>> {
        if !wait_for(self, limit)? {
            return Ok(None);
        }
        let mut code = 0;
        // SAFETY: the handle is open, and `code` is a live local.
        check(unsafe { GetExitCodeProcess(self.0.as_raw_handle(), &mut code) })?;
        Ok(Some(code))
    }

    pub(crate) fn kill(&self) {
        // SAFETY: the handle is open. The call fails only if the process has ended already.
        unsafe { TerminateProcess(self.0.as_raw_handle(), KILLED) };
    }

    /// Puts a copy of `handle` into this process, for [`take_given`].
    pub(crate) fn give(&self, handle: impl AsHandle) -> io::Result<SentHandle> {
        duplicate(handle.as_handle(), self.as_handle(), false)
            .map(|copy| copy as usize as SentHandle)
    }
}
