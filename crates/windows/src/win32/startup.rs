//! Starting processes: as this one's user, with a restricted token, or as a local account.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, HANDLE};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT,
    CreateProcessAsUserW, CreateProcessW, CreateProcessWithLogonW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList, LOGON_WITH_PROFILE,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST,
    PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROCESS_INFORMATION, ResumeThread, STARTF_USESHOWWINDOW,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, STARTUPINFOW, UpdateProcThreadAttribute,
};

use super::console::PseudoConsole;
use super::desktop::Desktop;
use super::job::Job;
use super::process::{Process, duplicate, this_process};
use super::token::Token;
use super::{Buffer, check, is_any_of, owned, secrets, terminated, wide};
use crate::runner::protocol::Invocation;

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
    const MOST: u32 = 4;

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

/// An attribute of a new process that takes a handle.
#[derive(Clone, Copy)]
pub(crate) struct Attribute<'a> {
    number: u32,
    value: &'a HANDLE,
}

impl<'a> Attribute<'a> {
    /// # Safety
    /// The attribute `number` calls for a pointer to a handle of the kind that `value` is.
    pub(crate) unsafe fn new(number: u32, value: &'a HANDLE) -> Self {
        Self { number, value }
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
    pub(crate) attribute: Option<Attribute<'a>>,
    pub(crate) flags: u32,
}

impl Startup<'_> {
    pub(crate) fn start(&self, invocation: &Invocation) -> io::Result<Process> {
        self.create(invocation, 0).map(|(process, _thread)| process)
    }

    /// Starts it outside this process's jobs if they allow that, and in `job` before it runs.
    pub(crate) fn start_apart(&self, invocation: &Invocation, job: &Job) -> io::Result<Process> {
        match self.create(invocation, CREATE_SUSPENDED | CREATE_BREAKAWAY_FROM_JOB) {
            Err(error) if is_any_of(&error, &[ERROR_ACCESS_DENIED]) => {
                self.start_then_join(invocation, job)
            }
            created => join(created?, job),
        }
    }

    /// Starts it suspended, and puts it in `job` before it runs.
    pub(crate) fn start_then_join(
        &self,
        invocation: &Invocation,
        job: &Job,
    ) -> io::Result<Process> {
        join(self.create(invocation, CREATE_SUSPENDED)?, job)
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
        if let Some(Attribute { number, value }) = self.attribute {
            // SAFETY: its maker answers for the kind of value, and `self` borrows that.
            unsafe {
                attributes.set(number, std::ptr::from_ref(value).cast(), size_of_val(value))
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

fn join((process, thread): (Process, OwnedHandle), job: &Job) -> io::Result<Process> {
    job.adopt(&process).inspect_err(|_| process.kill())?;
    resume(process, &thread)
}

fn resume(process: Process, thread: &OwnedHandle) -> io::Result<Process> {
    // SAFETY: `thread` keeps the handle open.
    let resumed = check((unsafe { ResumeThread(thread.as_raw_handle()) } != u32::MAX).into());
    resumed.inspect_err(|_| process.kill()).map(|()| process)
}

/// How to start a process as a local account.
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
        // A profile's variables are in its registry, where a command could point `SystemRoot` at
        // libraries of its own for this unrestricted process to load.
        let variables = if self.loads_profile { strings.environment.as_ptr() } else { null() };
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
                variables.cast(),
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
