//! Every call that only this back end makes.
//!
//! What Windows 10 lacks is looked up at run time, so that the same executable starts there.

#![allow(unsafe_code)]

mod api;
mod events;
mod places;

use std::ffi::CStr;
use std::io;
use std::ptr::null_mut;

pub(super) use api::{Api, SecurityEnvironment, Trace};
pub(super) use events::read_refusals;
pub(super) use places::{desktop, devices, hold, local_drives};
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW,
};

use crate::win32::{check, wide};

/// One of Windows' own, which is never unloaded.
struct Library(HMODULE);

impl Library {
    /// Only from System32, since the current folder is the workspace.
    fn load(name: &str) -> io::Result<Self> {
        let name = wide(name)?;
        // SAFETY: the name is terminated, and the reserved handle is null.
        let module =
            unsafe { LoadLibraryExW(name.as_ptr(), null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32) };
        check((!module.is_null()).into()).map(|()| Self(module))
    }

    /// # Safety
    /// `F` is a function pointer with the signature of the export `name`.
    unsafe fn function<F: Copy>(&self, name: &CStr) -> io::Result<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the module stays loaded, and the name is terminated.
        let found = unsafe { GetProcAddress(self.0, name.as_ptr().cast()) };
        let found = found.ok_or_else(|| io::Error::other(format!("it lacks {name:?}")))?;
        // SAFETY: both are function pointers, and the caller answers for the signature.
        Ok(unsafe { std::mem::transmute_copy(&found) })
    }
}
