//! A job: the whole of a command's process tree.

use std::collections::HashSet;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, HANDLE, NTSTATUS, STATUS_PROCESS_IS_TERMINATING,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_BASIC_PROCESS_ID_LIST,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{PROCESS_QUERY_INFORMATION, PROCESS_SUSPEND_RESUME};

use super::process::{KILLED, Process};
use super::{Buffer, check, check_status, owned, unless};

/// A process in a driver's hands may never end, and the run must.
const TIME_TO_DIE: Duration = Duration::from_secs(10);
const MOST_TO_FREEZE: usize = 8192;

// Undocumented, but exported since Windows XP, and the only way to stop a process whole.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> NTSTATUS;
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// Kills its processes when it is dropped, or when this process dies.
pub(crate) struct Job(OwnedHandle);

/// Runs again when it is dropped.
pub(crate) struct Frozen(Process);

impl Drop for Frozen {
    fn drop(&mut self) {
        // SAFETY: the handle is open. The call fails only if the process has ended.
        unsafe { NtResumeProcess(self.0.as_handle().as_raw_handle()) };
    }
}

impl AsHandle for Job {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

impl Job {
    /// Nobody could dismiss a crash dialog on a private desktop.
    pub(super) const USUAL_FLAGS: u32 =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;

    pub(crate) fn new() -> io::Result<Self> {
        Self::with(0)
    }

    /// One whose processes may start others outside it. Never for a command.
    pub(crate) fn leavable() -> io::Result<Self> {
        Self::with(JOB_OBJECT_LIMIT_BREAKAWAY_OK)
    }

    fn with(flags: u32) -> io::Result<Self> {
        // SAFETY: both pointers are optional, and the result is a new handle.
        let job = Self(unsafe { owned(CreateJobObjectW(null(), null())) }?);
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags | Self::USUAL_FLAGS;
        job.set(JobObjectExtendedLimitInformation, &limits)?;
        Ok(job)
    }

    pub(super) fn adopt(&self, process: &Process) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe {
            AssignProcessToJobObject(self.0.as_raw_handle(), process.0.as_raw_handle())
        })
    }

    pub(crate) fn kill(&self) {
        // SAFETY: the handle is open, with every right, so the call cannot fail.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED) };
    }

    /// Kills every process, and waits until they are gone.
    pub(crate) fn end(&self) -> io::Result<()> {
        let started = Instant::now();
        while self.population()? > 0 && started.elapsed() < TIME_TO_DIE {
            self.kill();
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn population(&self) -> io::Result<u32> {
        // SAFETY: that is the structure of this class.
        let counts: JOBOBJECT_BASIC_ACCOUNTING_INFORMATION =
            unsafe { self.query(JobObjectBasicAccountingInformation) }?;
        Ok(counts.ActiveProcesses)
    }

    pub(crate) fn members(&self) -> io::Result<Vec<u32>> {
        let size =
            size_of::<JOBOBJECT_BASIC_PROCESS_ID_LIST>() + MOST_TO_FREEZE * size_of::<usize>();
        let mut buffer = Buffer::zeroed(size);
        let (job, list) =
            (self.0.as_raw_handle(), buffer.pointer::<JOBOBJECT_BASIC_PROCESS_ID_LIST>());
        // SAFETY: the buffer has the size that is passed, and on success holds as many
        // identifiers as its count says.
        let ids: &[usize] = unsafe {
            check(QueryInformationJobObject(
                job,
                JobObjectBasicProcessIdList,
                list.cast(),
                size as u32,
                null_mut(),
            ))?;
            let count = (*list).NumberOfProcessIdsInList as usize;
            std::slice::from_raw_parts((&raw const (*list).ProcessIdList).cast(), count)
        };
        Ok(ids.iter().map(|&id| id as u32).collect())
    }

    /// Suspends every process, including those that start meanwhile.
    pub(crate) fn freeze(&self) -> io::Result<Vec<Frozen>> {
        let (mut frozen, mut seen) = (Vec::new(), HashSet::new());
        while seen.len() < MOST_TO_FREEZE {
            let new: Vec<u32> = self.members()?.into_iter().filter(|&id| seen.insert(id)).collect();
            if new.is_empty() {
                return Ok(frozen);
            }
            for id in new {
                frozen.extend(self.freeze_member(id)?);
            }
        }
        Err(io::Error::other("it keeps starting processes"))
    }

    /// `None` if the process has ended, whether or not a stranger now has its number.
    fn freeze_member(&self, id: u32) -> io::Result<Option<Frozen>> {
        let opened = Process::open(id, PROCESS_SUSPEND_RESUME | PROCESS_QUERY_INFORMATION);
        let Some(process) = unless(&[ERROR_INVALID_PARAMETER], opened)? else { return Ok(None) };
        let mut is_member = 0;
        // SAFETY: both handles are open, and `is_member` is a live local.
        check(unsafe {
            IsProcessInJob(process.0.as_raw_handle(), self.0.as_raw_handle(), &mut is_member)
        })?;
        if is_member == 0 {
            return Ok(None);
        }
        // SAFETY: the handle is open.
        match unsafe { NtSuspendProcess(process.0.as_raw_handle()) } {
            STATUS_PROCESS_IS_TERMINATING => Ok(None),
            status => check_status(status).map(|()| Some(Frozen(process))),
        }
    }
}
