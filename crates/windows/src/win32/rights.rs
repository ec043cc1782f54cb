//! The rights and logon rules that local security policy gives an account.

use std::io;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::ERROR_FILE_NOT_FOUND;
use windows_sys::Win32::Security::Authentication::Identity::{
    LSA_HANDLE, LSA_OBJECT_ATTRIBUTES, LSA_UNICODE_STRING, LsaAddAccountRights, LsaClose,
    LsaEnumerateAccountRights, LsaFreeMemory, LsaOpenPolicy, LsaRemoveAccountRights,
    POLICY_CREATE_ACCOUNT, POLICY_LOOKUP_NAMES,
};

use super::{Buffer, check_status, units, unless};
use crate::security::Sid;

/// How policy says that it has nothing on an account.
const NO_RIGHTS: [u32; 1] = [ERROR_FILE_NOT_FOUND];

struct LocalPolicy(LSA_HANDLE);

impl LocalPolicy {
    fn open(access: i32) -> io::Result<Self> {
        let (unused, mut handle) = (LSA_OBJECT_ATTRIBUTES::default(), 0);
        // SAFETY: no name means this machine, and the other pointers are to live locals.
        check_status(unsafe {
            LsaOpenPolicy(null(), &unused, access.cast_unsigned(), &mut handle)
        })?;
        Ok(Self(handle))
    }
}

impl Drop for LocalPolicy {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and nothing uses it afterwards.
        unsafe { LsaClose(self.0) };
    }
}

pub(super) fn held_by(account: &Sid) -> io::Result<Vec<String>> {
    let (policy, mut sid) =
        (LocalPolicy::open(POLICY_LOOKUP_NAMES)?, Buffer::of(&account.to_bytes()));
    let (mut list, mut count) = (null_mut(), 0);
    // SAFETY: the policy is open, the SID is valid, and the outputs are live locals.
    let status =
        unsafe { LsaEnumerateAccountRights(policy.0, sid.pointer(), &mut list, &mut count) };
    if unless(&NO_RIGHTS, check_status(status))?.is_none() || list.is_null() {
        return Ok(Vec::new());
    }
    // SAFETY: the answer is `count` counted texts in one allocation, which is ours to free.
    unsafe {
        let text = |name: &LSA_UNICODE_STRING| {
            let length = usize::from(name.Length) / size_of::<u16>();
            String::from_utf16_lossy(std::slice::from_raw_parts(name.Buffer, length))
        };
        let names = std::slice::from_raw_parts(list, count as usize).iter().map(text).collect();
        LsaFreeMemory(list.cast());
        Ok(names)
    }
}

pub(super) fn set(account: &Sid, names: &[&str], are_held: bool) -> io::Result<()> {
    let policy = LocalPolicy::open(POLICY_LOOKUP_NAMES | POLICY_CREATE_ACCOUNT)?;
    let mut sid = Buffer::of(&account.to_bytes());
    let mut names: Vec<Vec<u16>> = names.iter().map(units).collect();
    let counted = |name: &mut Vec<u16>| {
        let size = size_of_val(&**name) as u16;
        LSA_UNICODE_STRING { Length: size, MaximumLength: size, Buffer: name.as_mut_ptr() }
    };
    let list: Vec<LSA_UNICODE_STRING> = names.iter_mut().map(counted).collect();
    let count = list.len() as u32;
    // SAFETY: the policy is open, the SID is valid, and `list` points into `names`, which lives on.
    unsafe {
        if are_held {
            return check_status(LsaAddAccountRights(
                policy.0,
                sid.pointer(),
                list.as_ptr(),
                count,
            ));
        }
        let status = LsaRemoveAccountRights(policy.0, sid.pointer(), false, list.as_ptr(), count);
        unless(&NO_RIGHTS, check_status(status)).map(drop)
    }
}
