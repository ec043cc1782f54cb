//! Starting processes, and waiting for them.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_ACCESS_DENIED, GetHandleInformation, HANDLE,
    WAIT_OBJECT_0, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT,
    CreateProcessAsUserW, CreateProcessW, CreateProcessWithLogonW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, GetCurrentProcess, GetExitCodeProcess, GetProcessId, INFINITE,
    InitializeProcThreadAttributeList, LOGON_WITH_PROFILE, OpenProcess,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST,
    PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROCESS_INFORMATION, ResumeThread, STARTF_USESHOWWINDOW,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, STARTUPINFOW, TerminateProcess,
    UpdateProcThreadAttribute, WaitForSingleObject,
};

use super::console::PseudoConsole;
use super::desktop::Desktop;
use super::job::Job;
use super::token::Token;
use super::{Buffer, check, is_any_of, owned, secrets, terminated, wide};
use crate::runner::protocol::{Invocation, SentHandle};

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
fn duplicate(handle: BorrowedHandle, process: BorrowedHandle, inherit: bool) -> io::Result<HANDLE> {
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

/// Copies, so that none is listed twice and the caller's own stay private.
fn inheritable(streams: [Option<BorrowedHandle>; 3]) -> io::Result<[Option<OwnedHandle>; 3]> {
    // SAFETY: the copy is new, and this process's.
    let copy = |stream| unsafe { owned(duplicate(stream, this_process(), true)?) };
    let [input, output, errors] = streams.map(|stream| stream.map(copy).transpose());
    Ok([input?, output?, errors?])
}

fn startup_with(streams: &[Option<OwnedHandle>; 3]) -> STARTUPINFOW {
    let raw = |index: usize| streams[index].as_ref().map_or(null_mut(), AsRawHandle::as_raw_handle);
    STARTUPINFOW {
        cb: size_of::<STARTUPINFOW>() as u32,
        dwFlags: STARTF_USESTDHANDLES,
        hStdInput: raw(0),
        hStdOutput: raw(1),
        hStdError: raw(2),
        ..Default::default()
    }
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

/// An [`Invocation`] as Windows takes it.
struct Strings {
    application: Vec<u16>,
    /// Windows may write to this one.
    line: Vec<u16>,
    environment: Vec<u16>,
    directory: Vec<u16>,
}

impl Strings {
    fn new(invocation: &Invocation) -> io::Result<Self> {
        if !invocation.environment.ends_with(&[0, 0]) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the environment has no end"));
        }
        Ok(Self {
            application: terminated(&invocation.application)?,
            line: terminated(&invocation.line)?,
            environment: invocation.environment.clone(),
            directory: terminated(&invocation.directory)?,
        })
    }
}

struct Attributes(Buffer);

impl Attributes {
    const MOST: u32 = 3;

    fn new() -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: with a null list the call only gives the size, and fails by design.
        unsafe { InitializeProcThreadAttributeList(null_mut(), Self::MOST, 0, &mut size) };
        let mut list = Buffer::zeroed(size);
        // SAFETY: the buffer has the size that was asked for.
        check(unsafe {
            InitializeProcThreadAttributeList(list.pointer(), Self::MOST, 0, &mut size)
        })?;
        Ok(Self(list))
    }

    /// # Safety
    /// `value` and `size` are what `attribute` calls for, and stay so until the list is dropped.
    unsafe fn set(&mut self, attribute: u32, value: *const c_void, size: usize) -> io::Result<()> {
        let list = self.0.pointer();
        // SAFETY: the list is initialised, and the caller answers for the value.
        check(unsafe {
            UpdateProcThreadAttribute(list, 0, attribute as usize, value, size, null_mut(), null())
        })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list is initialised, and nothing uses it afterwards.
        unsafe { DeleteProcThreadAttributeList(self.0.pointer()) }
    }
}

/// How to start a process. It inherits no handle but its streams.
#[derive(Default)]
pub(crate) struct Startup<'a> {
    pub(crate) token: Option<&'a Token>,
    pub(crate) desktop: Option<&'a str>,
    pub(crate) job: Option<&'a Job>,
    /// An absent one leads to `console`.
    pub(crate) streams: [Option<BorrowedHandle<'a>>; 3],
    pub(crate) console: Option<&'a PseudoConsole>,
    pub(crate) flags: u32,
}

impl Startup<'_> {
    pub(crate) fn start(&self, invocation: &Invocation) -> io::Result<Process> {
        self.create(invocation, 0).map(|(process, _thread)| process)
    }

    /// Starts it outside this process's jobs if they allow that, and in `job` before it runs.
    pub(crate) fn start_apart(&self, invocation: &Invocation, job: &Job) -> io::Result<Process> {
        let (process, thread) =
            match self.create(invocation, CREATE_SUSPENDED | CREATE_BREAKAWAY_FROM_JOB) {
                Err(error) if is_any_of(&error, &[ERROR_ACCESS_DENIED]) => {
                    self.create(invocation, CREATE_SUSPENDED)?
                }
                created => created?,
            };
        job.adopt(&process).inspect_err(|_| process.kill())?;
        resume(process, &thread)
    }

    /// The process, and its first thread.
    fn create(&self, invocation: &Invocation, flags: u32) -> io::Result<(Process, OwnedHandle)> {
        let mut strings = Strings::new(invocation)?;
        let mut desktop = self.desktop.map(wide).transpose()?;
        let streams = inheritable(self.streams)?;
        let handles: Vec<HANDLE> =
            streams.iter().flatten().map(AsRawHandle::as_raw_handle).collect();
        let jobs: Vec<HANDLE> =
            self.job.iter().map(|job| job.as_handle().as_raw_handle()).collect();

        let mut attributes = Attributes::new()?;
        for (attribute, list) in
            [(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &handles), (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs)]
        {
            if !list.is_empty() {
                // SAFETY: both take an array of handles. Each was declared before `attributes`,
                // and so is dropped after it.
                unsafe { attributes.set(attribute, list.as_ptr().cast(), size_of_val(&**list)) }?;
            }
        }
        if let Some(console) = self.console {
            let value = console.raw() as *const c_void;
            // SAFETY: this one takes the console itself in place of a pointer; `self` borrows it.
            unsafe {
                attributes.set(PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, value, size_of_val(&value))
            }?;
        }
        let startup = STARTUPINFOEXW {
            StartupInfo: STARTUPINFOW {
                cb: size_of::<STARTUPINFOEXW>() as u32,
                lpDesktop: desktop.as_mut().map_or(null_mut(), |name| name.as_mut_ptr()),
                ..startup_with(&streams)
            },
            lpAttributeList: attributes.0.pointer(),
        };
        let flags = flags | self.flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
        let (application, line) = (strings.application.as_ptr(), strings.line.as_mut_ptr());
        let (block, folder) = (strings.environment.as_ptr().cast(), strings.directory.as_ptr());
        let (inherit, startup) = ((!handles.is_empty()).into(), (&raw const startup).cast());
        let mut made = PROCESS_INFORMATION::default();
        // SAFETY: `strings` are terminated and the line is writable; `startup` is the extended
        // structure that `flags` announces, and all that it points to lives past the call.
        check(unsafe {
            match self.token.map(|token| token.as_handle().as_raw_handle()) {
                Some(token) => CreateProcessAsUserW(
                    token,
                    application,
                    line,
                    null(),
                    null(),
                    inherit,
                    flags,
                    block,
                    folder,
                    startup,
                    &mut made,
                ),
                None => CreateProcessW(
                    application,
                    line,
                    null(),
                    null(),
                    inherit,
                    flags,
                    block,
                    folder,
                    startup,
                    &mut made,
                ),
            }
        })?;
        // SAFETY: the call succeeded, so both handles are new.
        unsafe { taken(made) }
    }
}

/// # Safety
/// Both of the handles in `made` are new.
unsafe fn taken(made: PROCESS_INFORMATION) -> io::Result<(Process, OwnedHandle)> {
    // SAFETY: the caller gives them up.
    let (process, thread) = unsafe { (owned(made.hProcess), owned(made.hThread)) };
    Ok((Process(process?), thread?))
}

fn resume(process: Process, thread: &OwnedHandle) -> io::Result<Process> {
    // SAFETY: `thread` keeps the handle open.
    let resumed = check((unsafe { ResumeThread(thread.as_raw_handle()) } != u32::MAX).into());
    resumed.inspect_err(|_| process.kill()).map(|()| process)
}

/// How to start a process as a local account. It gets that account's variables.
pub(crate) struct Logon<'a> {
    pub(crate) name: &'a str,
    pub(crate) password: &'a str,
    pub(crate) loads_profile: bool,
    /// Without one, Windows admits the process to the caller's.
    pub(crate) desktop: Option<&'a Desktop>,
    /// The process joins it where Windows allows that.
    pub(crate) job: &'a Job,
    pub(crate) streams: [BorrowedHandle<'a>; 3],
}

impl Logon<'_> {
    pub(crate) fn start(&self, invocation: &Invocation) -> io::Result<Process> {
        let mut strings = Strings::new(invocation)?;
        let (name, this_machine) = (wide(self.name)?, wide(".")?);
        let password = secrets::wide(self.password);
        let streams = inheritable(self.streams.map(Some))?;
        let mut desktop = self.desktop.map(|desktop| wide(&desktop.name)).transpose()?;
        let mut startup = startup_with(&streams);
        startup.lpDesktop = desktop.as_mut().map_or(null_mut(), |name| name.as_mut_ptr());
        // It gets a console whatever the flags say, and zero in `wShowWindow` hides that.
        startup.dwFlags |= STARTF_USESHOWWINDOW;
        let mut made = PROCESS_INFORMATION::default();
        // SAFETY: every string is terminated, the line is writable, and what `startup` names lives
        // on. If the call succeeds, both handles are new.
        let (process, thread) = unsafe {
            check(CreateProcessWithLogonW(
                name.as_ptr(),
                this_machine.as_ptr(),
                password.as_ptr(),
                if self.loads_profile { LOGON_WITH_PROFILE } else { 0 },
                strings.application.as_ptr(),
                strings.line.as_mut_ptr(),
                CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | CREATE_NO_WINDOW,
                null(),
                strings.directory.as_ptr(),
                &startup,
                &mut made,
            ))?;
            taken(made)?
        };
        // It starts in the logon service's job, with which ours may not nest. It then still ends
        // with its pipe.
        let _ = self.job.adopt(&process);
        resume(process, &thread)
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
