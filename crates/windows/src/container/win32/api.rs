//! `processmodel.dll`: security environments and their traces.

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fmt, io};

use hedgerow_policy::{Error, Result};
use windows_sys::Win32::Foundation::{
    E_NOTIMPL, ERROR_BUSY, ERROR_CALL_NOT_IMPLEMENTED, ERROR_LOCK_VIOLATION, ERROR_RETRY,
    ERROR_SHARING_VIOLATION, HANDLE,
};
use windows_sys::core::{BOOL, HRESULT, PCSTR, PCWSTR};

use super::Library;
use crate::container::USE_ELEVATED;
use crate::container::specification::VERSION;
use crate::win32::startup::Attribute;
use crate::win32::{check_result, is_any_of, wide};

const ENVIRONMENTS: &CStr = c"api-win-appmodel-processmodel~securityenvironment";
const TRACES: &CStr = c"api-win-appmodel-processmodel~learningmodetrace";
const PROC_THREAD_ATTRIBUTE_SECURITY_ENVIRONMENT: u32 = 0x2_0023;
/// The support bits for the lists `deny` and `enumerate`.
const NEEDED_SUPPORT: u64 = 0x1 | 0x4;

type IsImplemented = unsafe extern "system" fn(PCSTR) -> BOOL;
type QueryVersion = unsafe extern "system" fn(u32, *mut u8, *mut u32) -> HRESULT;
type QuerySupport = unsafe extern "system" fn(*mut u64) -> HRESULT;
type Create = unsafe extern "system" fn(*const c_void, u32, u32, *mut HANDLE) -> HRESULT;
type StartTrace = unsafe extern "system" fn(HANDLE, *mut HANDLE) -> HRESULT;
type StopTrace = unsafe extern "system" fn(HANDLE, PCWSTR) -> HRESULT;
type Close = unsafe extern "system" fn(HANDLE);

pub(in crate::container) struct Api {
    minor_version: u32,
    support: u64,
    create: Create,
    close: Close,
    tracing: Option<Tracing>,
}

#[derive(Clone, Copy)]
struct Tracing {
    start: StartTrace,
    stop: StopTrace,
    close: Close,
}

impl Api {
    /// Refuses a Windows that lacks any part of what a specification uses.
    pub(in crate::container) fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        API.get_or_init(|| Self::load().map_err(unavailable)).as_ref().map_err(Error::clone)
    }

    fn load() -> io::Result<Self> {
        if !is_implemented(ENVIRONMENTS) {
            return Err(io::Error::other("it came with an update of Windows 11"));
        }
        let of = |name: &'static str| move |error| io::Error::other(format!("{name}: {error}"));
        let library = Library::load("processmodel.dll").map_err(of("processmodel.dll"))?;
        let [major, needed_minor] = VERSION.map(u32::from);
        // Version 1.0 came without the query.
        let (mut is_available, mut minor_version, mut support) = (1, 0, 0);
        // SAFETY: each type is the export's signature in processmodel.h, and each pointer is to a
        // live local.
        let api = unsafe {
            let query = c"IsProcessSecurityEnvironmentVersionSupported";
            if let Ok(query) = library.function::<QueryVersion>(query) {
                check_result(query(major, &mut is_available, &mut minor_version))
                    .map_err(of("its version is unknown"))?;
            }
            let query: QuerySupport =
                library.function(c"QueryProcessSecurityEnvironmentSupport")?;
            check_result(query(&mut support)).map_err(of("what it supports is unknown"))?;
            Self {
                minor_version,
                support,
                create: library.function(c"CreateProcessSecurityEnvironment")?,
                close: library.function(c"CloseProcessSecurityEnvironment")?,
                tracing: is_implemented(TRACES).then(|| Tracing::load(&library).ok()).flatten(),
            }
        };
        if is_available == 0 || minor_version < needed_minor {
            return Err(io::Error::other(format!("it lacks version {major}.{needed_minor}")));
        }
        if support & NEEDED_SUPPORT != NEEDED_SUPPORT {
            return Err(io::Error::other("it cannot deny or enumerate paths"));
        }
        Ok(api)
    }

    pub(in crate::container) fn has_trace(&self) -> bool {
        self.tracing.is_some()
    }

    pub(in crate::container) fn create(
        &'static self,
        specification: &[u8],
    ) -> Result<SecurityEnvironment> {
        let (bytes, mut handle) = (specification.as_ptr().cast(), null_mut());
        // SAFETY: the length is at most that of the bytes, and `handle` is a live local.
        let result = unsafe { (self.create)(bytes, specification.len() as u32, 0, &mut handle) };
        match made(result, handle) {
            Ok(handle) => Ok(SecurityEnvironment { handle, api: self }),
            Err(error)
                if is_any_of(&error, &[E_NOTIMPL.cast_unsigned(), ERROR_CALL_NOT_IMPLEMENTED]) =>
            {
                Err(unavailable(io::Error::other("it is switched off in this build")))
            }
            Err(error) => Err(Error::system("create the process security environment", error)
                .with_remedy(format!(
                    "`hedgerow plan` lists the paths, which must be local and readable; or {USE_ELEVATED}"
                ))),
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { minor_version, support, .. }, [major, _]) = (self, VERSION);
        let trace = if self.has_trace() { "with" } else { "without" };
        write!(f, "{major}.{minor_version}, support {support:#x}, {trace} a trace of refusals")
    }
}

impl Tracing {
    fn load(library: &Library) -> io::Result<Self> {
        // SAFETY: each type is the export's signature. An older pair with other signatures came
        // without the third, and so is never kept.
        unsafe {
            Ok(Self {
                start: library.function(c"StartLearningModeTrace")?,
                stop: library.function(c"StopLearningModeTrace")?,
                close: library.function(c"CloseLearningModeTrace")?,
            })
        }
    }
}

fn unavailable(cause: io::Error) -> Error {
    Error::refused(
        format!("this Windows has no usable process security environment: {cause}"),
        format!("update Windows 11, or {USE_ELEVATED}"),
    )
}

fn is_implemented(api_set: &CStr) -> bool {
    // SAFETY: the type is the export's signature in apiquery2.h, and the name is terminated.
    Library::load("api-ms-win-core-apiquery-l2-1-0.dll").is_ok_and(|library| unsafe {
        let ask = library.function::<IsImplemented>(c"IsApiSetImplemented");
        ask.is_ok_and(|ask| ask(api_set.as_ptr().cast()) != 0)
    })
}

/// A null handle would start the command with no limits.
fn made(result: HRESULT, handle: HANDLE) -> io::Result<HANDLE> {
    check_result(result)?;
    if handle.is_null() { Err(io::Error::other("Windows gave no handle")) } else { Ok(handle) }
}

/// Its rules last until it is dropped, which must come after its processes have ended.
pub(in crate::container) struct SecurityEnvironment {
    handle: HANDLE,
    api: &'static Api,
}

// SAFETY: the handle belongs to the process, and not to the thread that made it.
unsafe impl Send for SecurityEnvironment {}

impl SecurityEnvironment {
    /// What puts a new process into it.
    pub(in crate::container) fn attribute(&self) -> Attribute<'_> {
        // SAFETY: this attribute's value is a pointer to the environment's handle.
        unsafe { Attribute::new(PROC_THREAD_ATTRIBUTE_SECURITY_ENVIRONMENT, &self.handle) }
    }

    /// Starts recording what it refuses. Drop the trace first.
    pub(in crate::container) fn trace(&self) -> io::Result<Trace> {
        let (calls, mut handle) = (self.api.tracing.ok_or(io::ErrorKind::Unsupported)?, null_mut());
        // SAFETY: the environment is open, and `handle` is a live local.
        let result = unsafe { (calls.start)(self.handle, &mut handle) };
        made(result, handle).map(|handle| Trace { handle, calls })
    }
}

impl Drop for SecurityEnvironment {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and nothing uses it afterwards.
        unsafe { (self.api.close)(self.handle) }
    }
}

/// Dropping it discards what it has recorded.
pub(in crate::container) struct Trace {
    handle: HANDLE,
    calls: Tracing,
}

// SAFETY: the handle belongs to the process, and not to the thread that made it.
unsafe impl Send for Trace {}

impl Trace {
    /// Stops it, and has Windows write its events to `file`.
    pub(in crate::container) fn deliver(self, file: &Path) -> io::Result<()> {
        const BUSY: [u32; 4] =
            [ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_BUSY, ERROR_RETRY];
        let (file, mut pauses) = (wide(file)?, [25, 75].into_iter());
        loop {
            // SAFETY: the trace stays open whatever the call gives, and the path is terminated.
            let stopped = check_result(unsafe { (self.calls.stop)(self.handle, file.as_ptr()) });
            match (stopped, pauses.next()) {
                (Err(error), Some(pause)) if is_any_of(&error, &BUSY) => {
                    std::thread::sleep(Duration::from_millis(pause));
                }
                (stopped, _) => return stopped,
            }
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and nothing uses it afterwards.
        unsafe { (self.calls.close)(self.handle) }
    }
}
