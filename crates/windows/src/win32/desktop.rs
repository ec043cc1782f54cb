//! What a command needs of the session: a desktop, a window station and named objects.

use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_policy::{Error, Result};
use windows_sys::Wdk::Storage::FileSystem::NtOpenDirectoryObject;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetUserObjectSecurity, SECURITY_ATTRIBUTES, SetUserObjectSecurity,
};
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC};
use windows_sys::Win32::System::RemoteDesktop::ProcessIdToSessionId;
use windows_sys::Win32::System::StationsAndDesktops::{
    CloseDesktop, CreateDesktopW, DESKTOP_READOBJECTS, DESKTOP_WRITEOBJECTS,
    GetProcessWindowStation, GetUserObjectInformationW, HDESK, OpenDesktopW, UOI_NAME,
};

use super::{Buffer, check, check_status, objects, owned, text_in, units, wide};
use crate::plan::Principals;
use crate::plan::departures::RUNNER_DESKTOP;
use crate::plan::session_objects::{
    ALL_OF_A_DESKTOP, USE_OBJECT_FOLDER, closes_users_desktop, set_closed, set_rights,
    station_rights,
};
use crate::security::Descriptor;

/// The exit code of a program that has no access to its window station or desktop.
pub(crate) const FAILED_TO_INITIALISE: u32 = 0xC000_0142;
pub(crate) const NO_DESKTOP: &str =
    "run Hedgerow in a session at the screen, not over SSH or as a service";

/// A desktop of a run's own, from which no message reaches the user's windows. A command that
/// runs as the user could move to theirs.
pub(crate) struct Desktop {
    handle: HDESK,
    /// With its station's, as a new process takes it.
    pub(crate) name: String,
}

// SAFETY: a desktop's handle belongs to the process, and this one is only ever closed.
unsafe impl Send for Desktop {}
// SAFETY: a shared one gives access only to its name.
unsafe impl Sync for Desktop {}

impl Desktop {
    pub(crate) fn new(name: &str, descriptor: &Descriptor) -> io::Result<Self> {
        // SAFETY: the attributes point to a whole descriptor while they are lent.
        objects::with_attributes(descriptor, |lent| unsafe { Self::with_attributes(name, lent) })
    }

    /// # Safety
    /// `attributes` point to a whole security descriptor.
    pub(crate) unsafe fn with_attributes(
        name: &str,
        attributes: &SECURITY_ATTRIBUTES,
    ) -> io::Result<Self> {
        let (full_name, name) = (format!(r"{}\{name}", station_name()?), wide(name)?);
        // SAFETY: the name is terminated, the reserved pointers are null, and the caller answers
        // for `attributes`.
        let handle = unsafe {
            CreateDesktopW(name.as_ptr(), null(), null(), 0, ALL_OF_A_DESKTOP, attributes)
        };
        check((!handle.is_null()).into())?;
        Ok(Self { handle, name: full_name })
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and no thread of this process is on that desktop.
        unsafe { CloseDesktop(self.handle) };
    }
}

fn station() -> io::Result<BorrowedHandle<'static>> {
    // SAFETY: the call takes nothing.
    let station = unsafe { GetProcessWindowStation() };
    check((!station.is_null()).into())?;
    // SAFETY: Windows refuses to close the handle of a process's own station.
    Ok(unsafe { BorrowedHandle::borrow_raw(station) })
}

fn station_name() -> io::Result<String> {
    let station = station()?.as_raw_handle();
    let mut name = [0_u16; 260];
    let (place, size) = (name.as_mut_ptr().cast(), size_of_val(&name) as u32);
    // SAFETY: the handle is open, and the buffer has the size in bytes that is passed.
    check(unsafe { GetUserObjectInformationW(station, UOI_NAME, place, size, null_mut()) })?;
    Ok(text_in(&name).to_string_lossy().into_owned())
}

/// The folder of this session's named objects, open for editing its list. Session 0 has none: it
/// uses the global one, in which everyone may create objects.
fn named_objects() -> io::Result<Option<OwnedHandle>> {
    let mut session = 0;
    // SAFETY: `session` is a live local.
    check(unsafe { ProcessIdToSessionId(std::process::id(), &mut session) })?;
    if session == 0 {
        return Ok(None);
    }
    let (path, mut folder) = (units(format!(r"\Sessions\{session}\BaseNamedObjects")), null_mut());
    // SAFETY: `name` is borrowed for the call, and on success `folder` is a new handle.
    objects::with_name(path, |name| unsafe {
        check_status(NtOpenDirectoryObject(&mut folder, READ_CONTROL | WRITE_DAC, name))?;
        owned(folder).map(Some)
    })?
}

/// Whether this is the station of someone at the screen, which admits their logon SID.
pub(crate) fn is_interactive() -> bool {
    station_name().is_ok_and(|name| name.eq_ignore_ascii_case("WinSta0"))
}

/// Whether the user may grant access in this session, as one whom `runas` started may not.
pub(crate) fn is_own_session() -> bool {
    named_objects().is_ok()
}

/// Lets `who`'s commands use this session's station and named objects until the user signs out.
pub(crate) fn admit(who: &Principals, fallbacks: &Fallbacks) -> Result<()> {
    let on_station = set_on_station(who, Some(station_rights(fallbacks)));
    let on_objects = set_on_named_objects(who, Some(USE_OBJECT_FOLDER));
    let explain = |object| {
        move |error| {
            Error::system(format_args!("let commands use this session's {object}"), error)
                .with_remedy("use a session that you signed in to yourself, or run `hedgerow doctor` to choose a form that needs no such grant")
        }
    };
    on_station.map_err(explain("window station")).and(on_objects.map_err(explain("named objects")))
}

/// Undoes [`admit`]. Where that is refused so was the grant, and signing out ends it anyway.
pub(crate) fn withdraw(who: &Principals) {
    let _ = (
        set_on_station(who, None),
        set_on_named_objects(who, None),
        set_on_users_desktop(who, false),
    );
}

/// Keeps the accounts off the user's desktop where nothing else does, unless the runner needs it.
pub(crate) fn guard_users_desktop(who: &Principals, fallbacks: &Fallbacks) -> io::Result<()> {
    if fallbacks.has(&RUNNER_DESKTOP) {
        // Where this is refused, so was closing it.
        let _ = set_on_users_desktop(who, false);
    }
    if closes_users_desktop(fallbacks) { set_on_users_desktop(who, true) } else { Ok(()) }
}

fn set_on_users_desktop(who: &Principals, is_closed: bool) -> io::Result<()> {
    if !is_interactive() {
        return Ok(());
    }
    // Windows gives the first two only with the others.
    let access = READ_CONTROL | WRITE_DAC | DESKTOP_READOBJECTS | DESKTOP_WRITEOBJECTS;
    let name = wide("Default")?;
    // SAFETY: the name is terminated.
    let handle = unsafe { OpenDesktopW(name.as_ptr(), 0, 0, access) };
    check((!handle.is_null()).into())?;
    let desktop = Desktop { handle, name: String::new() };
    // SAFETY: `desktop` keeps the handle open.
    unsafe { edit(desktop.handle, |list| set_closed(list, who, is_closed)) }
}

fn set_on_station(who: &Principals, rights: Option<u32>) -> io::Result<()> {
    // SAFETY: a process's own station stays open.
    unsafe { edit(station()?.as_raw_handle(), |list| set_rights(list, who, rights)) }
}

/// # Safety
/// `object` is an open window station or desktop.
unsafe fn edit(object: HANDLE, change: impl FnOnce(&mut Descriptor)) -> io::Result<()> {
    let part = DACL_SECURITY_INFORMATION;
    // SAFETY: the handle is open, and the buffer has the size that is passed.
    let before = Buffer::filled(|buffer, size, needed| unsafe {
        GetUserObjectSecurity(object, &part, buffer, size, needed)
    })?;
    let before = Descriptor::from_bytes(before.bytes())?;
    let mut after = before.clone();
    change(&mut after);
    if after == before {
        return Ok(());
    }
    let mut bytes = Buffer::of(&after.to_bytes()?);
    // SAFETY: the handle is open, and the buffer is a whole self-relative descriptor.
    check(unsafe { SetUserObjectSecurity(object, &part, bytes.pointer()) })
}

fn set_on_named_objects(who: &Principals, rights: Option<u32>) -> io::Result<()> {
    let Some(folder) = named_objects()? else { return Ok(()) };
    objects::edit(folder, |descriptor| set_rights(descriptor, who, rights))
}
