//! Facts about this installation of Windows, and its registry.

use std::io;
use std::path::PathBuf;
use std::ptr::null_mut;

use windows_sys::Wdk::System::SystemServices::RtlGetVersion;
use windows_sys::Win32::Foundation::ERROR_FILE_NOT_FOUND;
use windows_sys::Win32::System::Com::CoTaskMemFree;
use windows_sys::Win32::System::Registry::{
    HKEY_CURRENT_USER, HKEY_LOCAL_MACHINE, REG_DWORD, RRF_RT_REG_DWORD, RRF_RT_REG_SZ,
    RegDeleteKeyValueW, RegGetValueW, RegSetKeyValueW,
};
use windows_sys::Win32::System::SystemInformation::OSVERSIONINFOEXW;
use windows_sys::Win32::UI::Shell::SHGetKnownFolderPath;
pub(crate) use windows_sys::Win32::UI::Shell::{
    FOLDERID_Profile as PROFILE, FOLDERID_ProgramData as PROGRAM_DATA,
    FOLDERID_ProgramFiles as PROGRAM_FILES, FOLDERID_ProgramFilesX86 as PROGRAM_FILES_X86,
    FOLDERID_Public as PUBLIC, FOLDERID_System as SYSTEM, FOLDERID_Windows as WINDOWS,
};
use windows_sys::core::GUID;

use super::{check_code, check_result, check_status, text_at, text_in, unless, wide};

/// Asks Windows, since whoever starts Hedgerow sets its variables.
pub(crate) fn known_folder(id: GUID) -> io::Result<PathBuf> {
    let mut path = null_mut();
    // SAFETY: on success `path` is terminated text. It is ours to free, even after a failure.
    unsafe {
        let found = check_result(SHGetKnownFolderPath(&id, 0, null_mut(), &mut path));
        let found = found.map(|()| text_at(path).into());
        CoTaskMemFree(path.cast());
        found
    }
}

/// The true version, whatever the program's manifest says that it supports.
pub(super) fn version() -> io::Result<OSVERSIONINFOEXW> {
    let size = size_of::<OSVERSIONINFOEXW>() as u32;
    let mut version = OSVERSIONINFOEXW { dwOSVersionInfoSize: size, ..Default::default() };
    // SAFETY: the structure states its own size, by which the call knows the extended form.
    check_status(unsafe { RtlGetVersion((&raw mut version).cast()) })?;
    Ok(version)
}

/// Such as `10.0.26100.2605`. The last number changes with each monthly update.
pub(crate) fn build() -> io::Result<String> {
    let OSVERSIONINFOEXW { dwMajorVersion, dwMinorVersion, dwBuildNumber, .. } = version()?;
    let update = machine_number(r"SOFTWARE\Microsoft\Windows NT\CurrentVersion", "UBR")?;
    Ok(format!("{dwMajorVersion}.{dwMinorVersion}.{dwBuildNumber}.{}", update.unwrap_or_default()))
}

/// Windows PowerShell's execution policy for this user alone: group policy's, or else their own.
pub(crate) fn execution_policy() -> Option<String> {
    let keys = [
        r"Software\Policies\Microsoft\Windows\PowerShell",
        r"Software\Microsoft\PowerShell\1\ShellIds\Microsoft.PowerShell",
    ];
    keys.into_iter().find_map(|key| user_word(key, "ExecutionPolicy").ok())
}

/// A short text under `HKEY_CURRENT_USER`.
fn user_word(key: &str, name: &str) -> io::Result<String> {
    let (key, name, mut word) = (wide(key)?, wide(name)?, [0_u16; 64]);
    let mut size = size_of_val(&word) as u32;
    let (key, name, place) = (key.as_ptr(), name.as_ptr(), word.as_mut_ptr().cast());
    // SAFETY: both names are terminated and only shadowed, and `word` has the size that is passed.
    check_code(unsafe {
        RegGetValueW(HKEY_CURRENT_USER, key, name, RRF_RT_REG_SZ, null_mut(), place, &mut size)
    })?;
    Ok(text_in(&word).to_string_lossy().into_owned())
}

/// A number under `HKEY_LOCAL_MACHINE`.
pub(super) fn machine_number(key: &str, name: &str) -> io::Result<Option<u32>> {
    let (key, name) = (wide(key)?, wide(name)?);
    let (mut value, mut size) = (0_u32, size_of::<u32>() as u32);
    let (key, name, place) = (key.as_ptr(), name.as_ptr(), (&raw mut value).cast());
    // SAFETY: both names are terminated and only shadowed, and `value` has the size that is passed.
    let code = unsafe {
        RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_DWORD, null_mut(), place, &mut size)
    };
    Ok(unless(&[ERROR_FILE_NOT_FOUND], check_code(code))?.map(|()| value))
}

/// Sets a number under `HKEY_LOCAL_MACHINE`, or deletes it.
pub(super) fn set_machine_number(key: &str, name: &str, value: Option<u32>) -> io::Result<()> {
    let (key, name) = (wide(key)?, wide(name)?);
    // SAFETY: both names are terminated, and `value` has the size that is passed.
    check_code(unsafe {
        match value {
            Some(value) => {
                let (place, size) = ((&raw const value).cast(), size_of_val(&value) as u32);
                RegSetKeyValueW(
                    HKEY_LOCAL_MACHINE,
                    key.as_ptr(),
                    name.as_ptr(),
                    REG_DWORD,
                    place,
                    size,
                )
            }
            None => RegDeleteKeyValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr()),
        }
    })
}
