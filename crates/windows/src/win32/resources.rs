//! A job's limits and counters, and what the machine has left.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;

use hedgerow_backend::budget::{Amounts, Pool};
use hedgerow_policy::Resource;
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;
use windows_sys::Win32::System::IO::{CreateIoCompletionPort, GetQueuedCompletionStatus};
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_ACTIVE_PROCESS, JOB_OBJECT_LIMIT_JOB_MEMORY,
    JOBOBJECT_ASSOCIATE_COMPLETION_PORT, JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectAssociateCompletionPortInformation, JobObjectBasicAndIoAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::SystemServices::{
    JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT, JOB_OBJECT_MSG_JOB_MEMORY_LIMIT,
};

use super::job::Job;
use super::{check, owned, wide};

/// What a job's processes have used, those that have ended included.
pub(crate) struct Counters {
    pub(crate) processes: u64,
    pub(crate) written: u64,
    pub(crate) processor_time: Duration,
}

/// Hears of what a job's limits refuse. To the command that is only a call that failed.
pub(crate) struct Refusals(OwnedHandle);

impl Job {
    /// Adds the limits on memory and processes, if there are any. Call it while the job is empty.
    pub(crate) fn limit(&self, limits: &Amounts) -> io::Result<Option<Refusals>> {
        let (memory, processes) = (limits.get(&Resource::Memory), limits.get(&Resource::Processes));
        if memory.or(processes).is_none() {
            return Ok(None);
        }
        // SAFETY: with no file this makes a new port, and the result is a new handle.
        let port =
            unsafe { owned(CreateIoCompletionPort(INVALID_HANDLE_VALUE, null_mut(), 0, 1)) }?;
        let association = JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
            CompletionKey: null_mut(),
            CompletionPort: port.as_raw_handle(),
        };
        self.set(JobObjectAssociateCompletionPortInformation, &association)?;
        let mut extended = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        extended.BasicLimitInformation.LimitFlags = Self::USUAL_FLAGS;
        if let Some(&most) = memory {
            extended.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
            extended.JobMemoryLimit = most.try_into().unwrap_or(usize::MAX);
        }
        if let Some(&most) = processes {
            extended.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_ACTIVE_PROCESS;
            extended.BasicLimitInformation.ActiveProcessLimit = most.try_into().unwrap_or(u32::MAX);
        }
        self.set(JobObjectExtendedLimitInformation, &extended)?;
        Ok(Some(Refusals(port)))
    }

    /// The most memory that its processes have had committed at once.
    pub(crate) fn peak_memory(&self) -> io::Result<u64> {
        // SAFETY: that is the structure of this class.
        let extended: JOBOBJECT_EXTENDED_LIMIT_INFORMATION =
            unsafe { self.query(JobObjectExtendedLimitInformation) }?;
        Ok(extended.PeakJobMemoryUsed as u64)
    }

    pub(crate) fn counters(&self) -> io::Result<Counters> {
        // SAFETY: that is the structure of this class.
        let JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION { BasicInfo: basic, IoInfo: io } =
            unsafe { self.query(JobObjectBasicAndIoAccountingInformation) }?;
        let tenths_of_microseconds = (basic.TotalUserTime + basic.TotalKernelTime) as u64;
        Ok(Counters {
            processes: basic.ActiveProcesses.into(),
            written: io.WriteTransferCount,
            processor_time: Duration::from_micros(tenths_of_microseconds / 10),
        })
    }

    pub(super) fn set<T>(&self, class: JOBOBJECTINFOCLASS, value: &T) -> io::Result<()> {
        let (job, place) = (self.as_handle().as_raw_handle(), std::ptr::from_ref(value).cast());
        // SAFETY: the handle is open, and the call only reads `value`, whose size it is told.
        check(unsafe { SetInformationJobObject(job, class, place, size_of::<T>() as u32) })
    }

    /// # Safety
    /// `T` is the structure of `class`.
    pub(super) unsafe fn query<T: Default>(&self, class: JOBOBJECTINFOCLASS) -> io::Result<T> {
        let (job, mut value) = (self.as_handle().as_raw_handle(), T::default());
        let (place, size) = ((&raw mut value).cast(), size_of::<T>() as u32);
        // SAFETY: the handle is open, and `value` is what the call writes.
        check(unsafe { QueryInformationJobObject(job, class, place, size, null_mut()) })?;
        Ok(value)
    }
}

impl Refusals {
    /// What the job has refused since the last call, if anything. Never waits.
    pub(crate) fn take(&self) -> Option<Resource> {
        loop {
            let (mut message, mut key, mut detail) = (0, 0, null_mut());
            // SAFETY: the handle is open, and the pointers are to live locals. For a job's
            // message `detail` is only a number.
            check(unsafe {
                GetQueuedCompletionStatus(
                    self.0.as_raw_handle(),
                    &mut message,
                    &mut key,
                    &mut detail,
                    0,
                )
            })
            .ok()?;
            match message {
                JOB_OBJECT_MSG_JOB_MEMORY_LIMIT => return Some(Resource::Memory),
                JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT => return Some(Resource::Processes),
                _ => {}
            }
        }
    }
}

/// The memory that can be committed. While real memory is free, the paging file may yet grow.
pub(crate) fn memory() -> io::Result<Pool> {
    let mut status =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure states its own size.
    check(unsafe { GlobalMemoryStatusEx(&mut status) })?;
    let free = status.ullAvailPageFile.max(status.ullAvailPhys);
    Ok(Pool { total: status.ullTotalPageFile, free })
}

/// The space that this user has on the volume that holds `folder`.
pub(crate) fn disk_space(folder: &Path) -> io::Result<Pool> {
    // A share's name needs its last backslash.
    let (name, mut free, mut total) = (wide(folder.join(""))?, 0, 0);
    // SAFETY: the name is terminated, and the other pointers are to live locals or optional.
    check(unsafe { GetDiskFreeSpaceExW(name.as_ptr(), &mut free, &mut total, null_mut()) })?;
    Ok(Pool { total, free })
}
