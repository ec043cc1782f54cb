//! The drives, the folders that are held in place, and a desktop that a container can use.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_LIST_DIRECTORY, FILE_SHARE_READ,
    FILE_SHARE_WRITE, GetDriveTypeW, GetLogicalDrives, QueryDosDeviceW,
};
use windows_sys::Win32::System::WindowsProgramming::DRIVE_REMOTE;

use crate::security::Sid;
use crate::win32::desktop::Desktop;
use crate::win32::{check, text_in, wide};

/// Such as `C:`. A mapped drive is left out unopened, since a dead one takes long to fail.
fn local_letters() -> impl Iterator<Item = String> {
    // SAFETY: the call takes nothing.
    let present = unsafe { GetLogicalDrives() };
    let letters = ('A'..='Z').enumerate().filter(move |(bit, _)| present >> bit & 1 == 1);
    letters.map(|(_, letter)| format!("{letter}:")).filter(|drive| {
        // SAFETY: the name is terminated.
        wide(root(drive)).is_ok_and(|root| unsafe { GetDriveTypeW(root.as_ptr()) } != DRIVE_REMOTE)
    })
}

fn root(drive: &str) -> PathBuf {
    format!(r"{drive}\").into()
}

pub(in crate::container) fn local_drives() -> Vec<PathBuf> {
    local_letters().map(|drive| root(&drive)).collect()
}

/// The kernel's two names for each local drive, with its root.
pub(in crate::container) fn devices() -> Vec<(String, PathBuf)> {
    let names = |drive: String| {
        let mut device = [0_u16; 1024];
        let (place, room) = (device.as_mut_ptr(), device.len() as u32);
        // SAFETY: the name is terminated, and the buffer has room for that many units.
        let length =
            wide(&drive).map(|name| unsafe { QueryDosDeviceW(name.as_ptr(), place, room) });
        let device = text_in(&device).to_string_lossy().into_owned();
        let device = length.is_ok_and(|length| length > 0).then_some(device);
        device.into_iter().chain([format!(r"\??\{drive}")]).map(move |name| (name, root(&drive)))
    };
    local_letters().flat_map(names).collect()
}

/// Keeps anyone from renaming or deleting a folder or a link, as being in a folder does.
pub(in crate::container) fn hold(path: &Path) -> io::Result<File> {
    File::options()
        // Windows checks sharing only against handles that can read, write or delete.
        .access_mode(FILE_LIST_DIRECTORY)
        .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path)
}

/// A container has low integrity, and must be admitted both as `user` and as a package.
pub(in crate::container) fn desktop(name: &str, user: &Sid) -> io::Result<Desktop> {
    let admitted = [user, &Sid::SYSTEM, &Sid::ALL_PACKAGES, &Sid::ALL_RESTRICTED_PACKAGES];
    let entries = admitted.map(|sid| format!("(A;;GA;;;{sid})")).concat();
    let (text, mut descriptor) = (wide(format!("D:{entries}S:(ML;;NW;;;LW)"))?, null_mut());
    // SAFETY: the text is terminated, and the size is optional.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    };
    // SAFETY: the descriptor is whole, and is freed only once the desktop has its own copy.
    unsafe {
        let desktop = Desktop::with_attributes(name, &attributes);
        LocalFree(descriptor);
        desktop
    }
}
