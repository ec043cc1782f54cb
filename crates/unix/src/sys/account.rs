//! What the system's list of accounts says of this user.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The account's home folder, whatever `HOME` says. `None` for a user who is in no list.
pub fn account_home() -> Option<PathBuf> {
    field(|entry| entry.pw_dir).map(PathBuf::from).filter(|home| home.is_absolute())
}

/// The account's name, or else its number.
pub fn account_name() -> String {
    let name = field(|entry| entry.pw_name).map(|name| name.to_string_lossy().into_owned());
    name.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string())
}

fn field(choose: fn(&libc::passwd) -> *mut c_char) -> Option<OsString> {
    let (mut texts, mut found) = (vec![0; 1 << 16], std::ptr::null_mut());
    // SAFETY: zeroes are a valid `passwd`. The call fills it with pointers into `texts`, whose
    // length it is told, and each of them ends in a NUL.
    let text = unsafe {
        let mut entry: libc::passwd = std::mem::zeroed();
        libc::getpwuid_r(libc::getuid(), &mut entry, texts.as_mut_ptr(), texts.len(), &mut found);
        let text = choose(&entry);
        (!found.is_null() && !text.is_null()).then(|| CStr::from_ptr(text))
    };
    Some(OsStr::from_bytes(text?.to_bytes()).to_owned())
}
