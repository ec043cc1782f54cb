//! Every call into Windows, in small wrappers that own what they are given.

#![allow(unsafe_code)]

pub(crate) mod accounts;
pub(crate) mod console;
pub(crate) mod desktop;
pub(crate) mod elevation;
mod files;
mod firewall;
pub(crate) mod hardening;
pub(crate) mod job;
mod machine;
mod objects;
pub(crate) mod process;
pub(crate) mod resources;
mod rights;
mod secrets;
pub(crate) mod startup;
pub(crate) mod system;
pub(crate) mod token;
mod trial;
pub(crate) mod watch;
mod wfp;

use std::ffi::{OsStr, OsString, c_void};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::ptr::null_mut;

pub(crate) use files::{final_path_of_a_file, short_path, verbatim};
use windows_sys::Win32::Foundation::{
    ERROR_INSUFFICIENT_BUFFER, HANDLE, INVALID_HANDLE_VALUE, NTSTATUS, RtlNtStatusToDosError,
};
use windows_sys::Win32::Security::{GetLengthSid, PSID};
use windows_sys::Win32::System::Com::{
    COINIT_APARTMENTTHREADED, COINIT_DISABLE_OLE1DDE, CoInitializeEx, CoUninitialize,
};
use windows_sys::core::{BOOL, HRESULT};

use crate::security::Sid;

/// This machine.
pub(crate) struct Windows;

/// `text` in UTF-16, with no terminator.
pub(crate) fn units(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().collect()
}

fn terminated(units: &[u16]) -> io::Result<Vec<u16>> {
    if units.contains(&0) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it holds a NUL character"));
    }
    Ok([units, &[0]].concat())
}

/// `text` in UTF-16, with a terminator.
pub(crate) fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    terminated(&units(text))
}

/// What `buffer` holds up to its first terminator.
pub(crate) fn text_in(buffer: &[u16]) -> OsString {
    OsString::from_wide(buffer.split(|&unit| unit == 0).next().unwrap_or_default())
}

/// # Safety
/// `text` is null, or points to terminated UTF-16.
unsafe fn text_at(text: *const u16) -> OsString {
    if text.is_null() {
        return OsString::new();
    }
    // SAFETY: each unit is read only once those before it have proved not to be the terminator.
    let units = (0..).map(|index| unsafe { text.add(index).read_unaligned() });
    OsString::from_wide(&units.take_while(|&unit| unit != 0).collect::<Vec<_>>())
}

/// # Safety
/// `sid` points to a valid SID.
unsafe fn sid_at(sid: PSID) -> io::Result<Sid> {
    // SAFETY: a valid SID is readable for as many bytes as `GetLengthSid` gives.
    let bytes = unsafe { std::slice::from_raw_parts(sid.cast(), GetLengthSid(sid) as usize) };
    Sid::from_bytes(bytes).ok_or_else(|| io::Error::other("Windows gave a malformed SID"))
}

/// For calls that return zero and set the last error.
pub(crate) fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For calls that return their error.
pub(crate) fn check_code(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.cast_signed())) }
}

pub(crate) fn check_result(result: HRESULT) -> io::Result<()> {
    if result >= 0 { Ok(()) } else { Err(error_of(result)) }
}

/// Unwraps the plain error that most results carry.
fn error_of(result: HRESULT) -> io::Error {
    let is_plain = result.cast_unsigned() >> 16 == 0x8007;
    io::Error::from_raw_os_error(if is_plain { result & 0xFFFF } else { result })
}

fn check_status(status: NTSTATUS) -> io::Result<()> {
    // SAFETY: this only looks a number up.
    if status >= 0 { Ok(()) } else { check_code(unsafe { RtlNtStatusToDosError(status) }) }
}

pub(crate) fn is_any_of(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// `None` where the call failed with one of `codes`.
fn unless<T>(codes: &[u32], result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_any_of(&error, codes) => Ok(None),
        other => other.map(Some),
    }
}

/// Takes the handle that a call has just returned, or else its last error.
///
/// # Safety
/// Nothing else owns `handle`, and `CloseHandle` is what closes it.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Bytes that are aligned for any of Windows' structures, and that stay put when it moves.
struct Buffer {
    words: Vec<u64>,
    size: usize,
}

impl Buffer {
    fn zeroed(size: usize) -> Self {
        Self { words: vec![0; size.div_ceil(size_of::<u64>())], size }
    }

    fn of(bytes: &[u8]) -> Self {
        let mut buffer = Self::zeroed(bytes.len());
        // SAFETY: the words are a new allocation of at least that many bytes.
        unsafe { buffer.pointer::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        buffer
    }

    /// Grows until `fill`, given a pointer, a size and a place for the size needed, is content.
    fn filled(fill: impl Fn(*mut c_void, u32, &mut u32) -> BOOL) -> io::Result<Self> {
        let mut size = 1024;
        loop {
            let (mut buffer, mut needed) = (Self::zeroed(size as usize), 0);
            match check(fill(buffer.pointer(), size, &mut needed)) {
                Err(error) if is_any_of(&error, &[ERROR_INSUFFICIENT_BUFFER]) && needed > size => {
                    size = needed;
                }
                outcome => return outcome.map(|()| buffer),
            }
        }
    }

    fn pointer<T>(&mut self) -> *mut T {
        if self.size == 0 { null_mut() } else { self.words.as_mut_ptr().cast() }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the words cover `size` bytes, all of them initialised.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.size) }
    }
}

/// Runs `work` in a COM apartment on a thread of its own, which leaves the caller's as it is.
fn in_apartment<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    on_own_thread(|| {
        let model = (COINIT_APARTMENTTHREADED | COINIT_DISABLE_OLE1DDE).cast_unsigned();
        // SAFETY: the reserved pointer is null.
        check_result(unsafe { CoInitializeEx(std::ptr::null(), model) })?;
        let outcome = work();
        // SAFETY: this balances the call above, and no interface outlives `work`, since none
        // is `Send`.
        unsafe { CoUninitialize() };
        outcome
    })
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
