//! Local accounts and groups.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::ptr::{null, null_mut};
use std::thread::sleep;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    ERROR_BUSY, ERROR_FILE_NOT_FOUND, ERROR_INVALID_PARAMETER, ERROR_MEMBER_IN_ALIAS,
    ERROR_MEMBER_NOT_IN_ALIAS, ERROR_NO_SUCH_ALIAS, ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::NetworkManagement::NetManagement::{
    LOCALGROUP_INFO_1, LOCALGROUP_MEMBERS_INFO_0, MAX_PREFERRED_LENGTH, NERR_GroupNotFound,
    NERR_UserNotFound, NetApiBufferFree, NetLocalGroupAdd, NetLocalGroupAddMembers,
    NetLocalGroupDel, NetLocalGroupDelMembers, NetLocalGroupGetInfo, NetLocalGroupGetMembers,
    NetUserAdd, NetUserDel, NetUserGetInfo, NetUserSetInfo, UF_ACCOUNTDISABLE,
    UF_DONT_EXPIRE_PASSWD, UF_LOCKOUT, UF_NORMAL_ACCOUNT, UF_SCRIPT, USER_INFO_1, USER_INFO_23,
    USER_INFO_1003, USER_INFO_1008, USER_PRIV_USER,
};
use windows_sys::Win32::Security::{
    LOGON32_LOGON_INTERACTIVE, LOGON32_PROVIDER_DEFAULT, LogonUserW, LookupAccountNameW,
    LookupAccountSidW, SECURITY_MAX_SID_SIZE, SID_NAME_USE, SidTypeAlias, SidTypeUser,
};
use windows_sys::Win32::UI::Shell::DeleteProfileW;

use super::{Buffer, check, check_code, is_any_of, owned, secrets, sid_at, text_at, unless, wide};
use crate::security::Sid;
use crate::setup::Principal;

const FLAGS: u32 = UF_SCRIPT | UF_DONT_EXPIRE_PASSWD;
/// Above the 256 units that the name of an account or a domain can have.
const NAME_SIZE: usize = 512;
const STILL_LOADED: [u32; 3] = [ERROR_SHARING_VIOLATION, ERROR_INVALID_PARAMETER, ERROR_BUSY];
const TIME_TO_UNLOAD: Duration = Duration::from_secs(10);

/// What a `Net…` call allocated. Some do so even when they fail.
struct Answer(*mut u8);

impl Drop for Answer {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: only a `Net…` call sets the pointer, and nothing uses it afterwards.
            unsafe { NetApiBufferFree(self.0.cast()) };
        }
    }
}

fn sid_of(name: &str, wanted: SID_NAME_USE) -> io::Result<Sid> {
    let name = wide(name)?;
    let (mut sid, mut sid_size) =
        (Buffer::zeroed(SECURITY_MAX_SID_SIZE as usize), SECURITY_MAX_SID_SIZE);
    let (mut domain, mut domain_size, mut kind) = ([0; NAME_SIZE], NAME_SIZE as u32, 0);
    // SAFETY: the name is terminated, and each buffer has the size that is passed.
    check(unsafe {
        LookupAccountNameW(
            null(),
            name.as_ptr(),
            sid.pointer(),
            &mut sid_size,
            domain.as_mut_ptr(),
            &mut domain_size,
            &mut kind,
        )
    })?;
    let sid = Sid::from_bytes(sid.bytes()).filter(|_| kind == wanted);
    sid.ok_or_else(|| io::Error::other("that name belongs to something else"))
}

pub(crate) fn user_named(name: &str) -> io::Result<Sid> {
    sid_of(name, SidTypeUser)
}

/// Terminated, and in the language of this Windows.
fn name_of(sid: &Sid) -> io::Result<[u16; NAME_SIZE]> {
    let mut sid = Buffer::of(&sid.to_bytes());
    let (mut name, mut domain) = ([0; NAME_SIZE], [0; NAME_SIZE]);
    let (mut name_size, mut domain_size, mut kind) = (NAME_SIZE as u32, NAME_SIZE as u32, 0);
    // SAFETY: the SID is valid, and each buffer has the size that is passed.
    check(unsafe {
        LookupAccountSidW(
            null(),
            sid.pointer(),
            name.as_mut_ptr(),
            &mut name_size,
            domain.as_mut_ptr(),
            &mut domain_size,
            &mut kind,
        )
    })?;
    Ok(name)
}

pub(super) fn group(name: &str) -> io::Result<Option<Principal>> {
    let (wide_name, mut answer) = (wide(name)?, Answer(null_mut()));
    // SAFETY: the name is terminated, and `answer` frees what the call allocates.
    let code = unsafe { NetLocalGroupGetInfo(null(), wide_name.as_ptr(), 1, &mut answer.0) };
    if unless(&[NERR_GroupNotFound, ERROR_NO_SUCH_ALIAS], check_code(code))?.is_none() {
        return Ok(None);
    }
    // SAFETY: at level 1 the answer is this structure, with its text in the same allocation.
    let comment = unsafe { text_at((*answer.0.cast::<LOCALGROUP_INFO_1>()).lgrpi1_comment) };
    let comment = comment.to_string_lossy().into_owned();
    Ok(Some(Principal { sid: sid_of(name, SidTypeAlias)?, comment, is_usable: true }))
}

pub(super) fn add_group(name: &str, comment: &str) -> io::Result<()> {
    let (mut name, mut comment) = (wide(name)?, wide(comment)?);
    let group =
        LOCALGROUP_INFO_1 { lgrpi1_name: name.as_mut_ptr(), lgrpi1_comment: comment.as_mut_ptr() };
    // SAFETY: this is the structure of level 1, and its terminated texts outlive the call.
    check_code(unsafe { NetLocalGroupAdd(null(), 1, (&raw const group).cast(), null_mut()) })
}

pub(super) fn remove_group(name: &str) -> io::Result<()> {
    let name = wide(name)?;
    // SAFETY: the name is terminated.
    check_code(unsafe { NetLocalGroupDel(null(), name.as_ptr()) })
}

pub(super) fn members(group: &Sid) -> io::Result<Vec<Sid>> {
    let (name, mut answer) = (name_of(group)?, Answer(null_mut()));
    let (mut count, mut total) = (0, 0);
    // SAFETY: the name is terminated, and `answer` frees what the call allocates.
    check_code(unsafe {
        NetLocalGroupGetMembers(
            null(),
            name.as_ptr(),
            0,
            &mut answer.0,
            MAX_PREFERRED_LENGTH,
            &mut count,
            &mut total,
            null_mut(),
        )
    })?;
    let members = answer.0.cast::<LOCALGROUP_MEMBERS_INFO_0>();
    // SAFETY: at level 0 the answer is `count` of these, each pointing to a SID that it holds.
    (0..count as usize).map(|index| unsafe { sid_at((*members.add(index)).lgrmi0_sid) }).collect()
}

pub(super) fn set_member(group: &Sid, account: &Sid, is_member: bool) -> io::Result<()> {
    let (name, mut sid) = (name_of(group)?, Buffer::of(&account.to_bytes()));
    let member = LOCALGROUP_MEMBERS_INFO_0 { lgrmi0_sid: sid.pointer() };
    let change = if is_member { NetLocalGroupAddMembers } else { NetLocalGroupDelMembers };
    // SAFETY: the name is terminated, and this is one structure of level 0, whose SID is live.
    let code = unsafe { change(null(), name.as_ptr(), 0, (&raw const member).cast(), 1) };
    unless(&[ERROR_MEMBER_IN_ALIAS, ERROR_MEMBER_NOT_IN_ALIAS], check_code(code)).map(drop)
}

pub(super) fn account(name: &str) -> io::Result<Option<Principal>> {
    let (name, mut answer) = (wide(name)?, Answer(null_mut()));
    // SAFETY: the name is terminated, and `answer` frees what the call allocates.
    let code = unsafe { NetUserGetInfo(null(), name.as_ptr(), 23, &mut answer.0) };
    if unless(&[NERR_UserNotFound], check_code(code))?.is_none() {
        return Ok(None);
    }
    // SAFETY: at level 23 the answer is this structure, with what it points to in the same
    // allocation.
    let (sid, comment, flags) = unsafe {
        let found = &*answer.0.cast::<USER_INFO_23>();
        (sid_at(found.usri23_user_sid)?, text_at(found.usri23_comment), found.usri23_flags)
    };
    let is_usable =
        flags & (UF_ACCOUNTDISABLE | UF_LOCKOUT | UF_DONT_EXPIRE_PASSWD) == UF_DONT_EXPIRE_PASSWD;
    Ok(Some(Principal { sid, comment: comment.to_string_lossy().into_owned(), is_usable }))
}

pub(super) fn add_account(name: &str, comment: &str, password: &str) -> io::Result<()> {
    let (mut name, mut comment, mut password) =
        (wide(name)?, wide(comment)?, secrets::wide(password));
    let account = USER_INFO_1 {
        usri1_name: name.as_mut_ptr(),
        usri1_password: password.as_mut_ptr(),
        usri1_priv: USER_PRIV_USER,
        usri1_comment: comment.as_mut_ptr(),
        usri1_flags: FLAGS,
        ..Default::default()
    };
    // SAFETY: this is the structure of level 1, and its terminated texts outlive the call.
    check_code(unsafe { NetUserAdd(null(), 1, (&raw const account).cast(), null_mut()) })
}

pub(super) fn reset_account(name: &str, password: &str) -> io::Result<()> {
    let (name, mut password) = (wide(name)?, secrets::wide(password));
    let new_password = USER_INFO_1003 { usri1003_password: password.as_mut_ptr() };
    let new_flags = USER_INFO_1008 { usri1008_flags: FLAGS | UF_NORMAL_ACCOUNT };
    for (level, value) in
        [(1003, (&raw const new_password).cast()), (1008, (&raw const new_flags).cast())]
    {
        // SAFETY: each structure is that of its level, and the texts are terminated and live.
        check_code(unsafe { NetUserSetInfo(null(), name.as_ptr(), level, value, null_mut()) })?;
    }
    Ok(())
}

pub(super) fn remove_account(name: &str) -> io::Result<()> {
    let name = wide(name)?;
    // SAFETY: the name is terminated.
    check_code(unsafe { NetUserDel(null(), name.as_ptr()) })
}

/// Windows unloads a profile some moments after its last process ends, and until then refuses.
pub(super) fn remove_profile(account: &Sid) -> io::Result<()> {
    let (sid, started) = (wide(account.to_string())?, Instant::now());
    loop {
        // SAFETY: the text is terminated, and the other two are optional.
        let deleted = check(unsafe { DeleteProfileW(sid.as_ptr(), null(), null()) });
        match unless(&[ERROR_FILE_NOT_FOUND], deleted) {
            Err(error)
                if is_any_of(&error, &STILL_LOADED) && started.elapsed() < TIME_TO_UNLOAD =>
            {
                sleep(Duration::from_millis(250))
            }
            outcome => return outcome.map(drop),
        }
    }
}

/// The account's token. No profile is made or loaded.
pub(super) fn log_on(name: &str, password: &str) -> io::Result<OwnedHandle> {
    let (name, this_machine, password) = (wide(name)?, wide(".")?, secrets::wide(password));
    let (kind, provider, mut token) =
        (LOGON32_LOGON_INTERACTIVE, LOGON32_PROVIDER_DEFAULT, null_mut());
    // SAFETY: the texts are terminated, and on success `token` is a new handle.
    unsafe {
        check(LogonUserW(
            name.as_ptr(),
            this_machine.as_ptr(),
            password.as_ptr(),
            kind,
            provider,
            &mut token,
        ))?;
        owned(token)
    }
}
