//! Keeping commands out of Hedgerow's own processes.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_PARAMETER, ERROR_NO_MORE_FILES, FILETIME, HANDLE,
};
use windows_sys::Win32::Security::TOKEN_ADJUST_DEFAULT;
use windows_sys::Win32::Storage::FileSystem::{SYNCHRONIZE, WRITE_DAC};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
    TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::LibraryLoader::{
    LOAD_LIBRARY_SEARCH_SYSTEM32, SetDefaultDllDirectories,
};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenThread, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_TERMINATE,
    ProcessExtensionPointDisablePolicy, SetProcessMitigationPolicy,
};
use windows_sys::core::BOOL;

use super::process::{Process, this_process};
use super::token::Token;
use super::{check, objects, owned, text_in, unless};
use crate::plan::Principals;
use crate::plan::token::{runner_dacl, runner_default_dacl};
use crate::security::{Ace, Sid, inherit};

/// Every right that a process has, as Windows stores it.
const ALL_OF_A_PROCESS: u32 = 0x1F_FFFF;

/// Stops this helper loading libraries from anywhere but Windows, or waiting on a dialog.
pub(crate) fn restrict_loading() -> io::Result<()> {
    let no_hooks: u32 = 1;
    // SAFETY: the policy is one word of flags, in a live local; the other calls take numbers.
    unsafe {
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX);
        let (place, size) = ((&raw const no_hooks).cast(), size_of_val(&no_hooks));
        let set = SetProcessMitigationPolicy(ProcessExtensionPointDisablePolicy, place, size);
        // It is refused where the machine's own settings have decided already.
        unless(&[ERROR_ACCESS_DENIED], check(set))?;
        check(SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_SYSTEM32))
    }
}

/// Denies the sandbox accounts this process, whatever logon SID they hold.
pub(crate) fn shut_out(group: &Sid) -> io::Result<()> {
    let entry = Ace::deny(group, ALL_OF_A_PROCESS, inherit::NONE);
    objects::edit(this_process(), |descriptor| descriptor.add(&[entry]))
}

/// Closes the runner to the account that owns it. A command that could so much as read an
/// unrestricted token of its account could derive one with restricting SIDs of its own choice.
pub(crate) fn close_runner(who: &Principals) -> io::Result<()> {
    close(this_process(), std::process::id(), who)
}

/// Does the same for the process that Windows has just started to host the runner's console.
pub(crate) fn close_console_host(who: &Principals) -> io::Result<()> {
    let hosts = own_children(WRITE_DAC)?;
    if hosts.is_empty() {
        return Err(io::Error::other("its console's host cannot be found"));
    }
    hosts.iter().try_for_each(|host| close(host, host.id(), who))
}

/// Sees that the host of the console that the runner has left is gone, and its token with it.
pub(crate) fn end_console_host() -> io::Result<()> {
    own_children(PROCESS_TERMINATE | SYNCHRONIZE)?.iter().try_for_each(|host| {
        host.kill();
        host.wait(Some(Duration::from_secs(10)))?.map(drop).ok_or(io::ErrorKind::TimedOut.into())
    })
}

/// Those that open for `access`, which one that has been closed does not.
fn own_children(access: u32) -> io::Result<Vec<Process>> {
    let mut children = Vec::new();
    for id in children_of(std::process::id())? {
        // An older process's parent may have had this number.
        if let Ok(child) = Process::open(id, access | PROCESS_QUERY_LIMITED_INFORMATION)
            && birth(&child)? >= birth(this_process())?
        {
            children.push(child);
        }
    }
    Ok(children)
}

fn close(process: impl AsHandle, id: u32, who: &Principals) -> io::Result<()> {
    Token::of(&process, TOKEN_ADJUST_DEFAULT)?.set_default_dacl(&runner_default_dacl(who))?;
    objects::set_dacl(&process, &runner_dacl(who))?;
    for thread in threads_of(id)? {
        // SAFETY: the result is a new handle.
        let opened = unsafe { owned(OpenThread(WRITE_DAC, 0, thread)) };
        // One that has ended is no longer known, and one that cannot be opened is closed.
        if let Some(thread) = unless(&[ERROR_INVALID_PARAMETER, ERROR_ACCESS_DENIED], opened)? {
            objects::set_dacl(thread, &runner_dacl(who))?;
        }
    }
    Ok(())
}

fn birth(process: impl AsHandle) -> io::Result<(u32, u32)> {
    let [mut born, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    let process = process.as_handle().as_raw_handle();
    // SAFETY: the argument keeps the handle open, and the pointers are to live locals.
    check(unsafe { GetProcessTimes(process, &mut born, &mut ended, &mut kernel, &mut user) })?;
    Ok((born.dwHighDateTime, born.dwLowDateTime))
}

pub(crate) fn parent_id() -> io::Result<u32> {
    let own = processes()?.into_iter().find(|entry| entry.th32ProcessID == std::process::id());
    own.map(|entry| entry.th32ParentProcessID).ok_or_else(|| io::ErrorKind::NotFound.into())
}

pub(crate) fn children_of(process: u32) -> io::Result<Vec<u32>> {
    Ok(processes()?
        .into_iter()
        .filter(|entry| entry.th32ParentProcessID == process)
        .map(|entry| entry.th32ProcessID)
        .collect())
}

/// The file names of the programs that the processes `ids` run.
pub(crate) fn programs_of(ids: &[u32]) -> io::Result<Vec<String>> {
    let wanted = processes()?.into_iter().filter(|entry| ids.contains(&entry.th32ProcessID));
    Ok(wanted.map(|entry| text_in(&entry.szExeFile).to_string_lossy().into_owned()).collect())
}

fn processes() -> io::Result<Vec<PROCESSENTRY32W>> {
    let blank =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    listed(&snapshot(TH32CS_SNAPPROCESS)?, blank, [Process32FirstW, Process32NextW])
}

fn threads_of(process: u32) -> io::Result<Vec<u32>> {
    let blank = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    let entries = listed(&snapshot(TH32CS_SNAPTHREAD)?, blank, [Thread32First, Thread32Next])?;
    let own = entries.iter().filter(|entry| entry.th32OwnerProcessID == process);
    Ok(own.map(|entry| entry.th32ThreadID).collect())
}

fn snapshot(kind: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the result is a new handle.
    unsafe { owned(CreateToolhelp32Snapshot(kind, 0)) }
}

type Step<T> = unsafe extern "system" fn(HANDLE, *mut T) -> BOOL;

fn listed<T: Copy>(
    snapshot: &OwnedHandle,
    blank: T,
    [first, next]: [Step<T>; 2],
) -> io::Result<Vec<T>> {
    let mut entries = Vec::new();
    loop {
        let (mut entry, step) = (blank, if entries.is_empty() { first } else { next });
        // SAFETY: the snapshot is open, and `entry` is a live local that states its own size.
        let stepped = check(unsafe { step(snapshot.as_raw_handle(), &mut entry) });
        match unless(&[ERROR_NO_MORE_FILES], stepped)? {
            Some(()) => entries.push(entry),
            None => return Ok(entries),
        }
    }
}
