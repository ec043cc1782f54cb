/* A job's limits, which Wine takes and then ignores, and the counters that it does not keep. */

#include "doubles.h"

static JOBOBJECT_ASSOCIATE_COMPLETION_PORT listener;

/* With `fail\job-message`, the job sends that message as soon as it has its limits. */
DOUBLE(SetInformationJobObject)
static BOOL WINAPI double_SetInformationJobObject(HANDLE job, JOBOBJECTINFOCLASS class, LPVOID value,
                                                  DWORD size) {
    if (class == JobObjectAssociateCompletionPortInformation && size == sizeof listener) {
        listener = *(JOBOBJECT_ASSOCIATE_COMPLETION_PORT *)value;
    }
    const JOBOBJECT_EXTENDED_LIMIT_INFORMATION *limits = value;
    if (class == JobObjectExtendedLimitInformation && size == sizeof *limits) {
        DWORD flags = limits->BasicLimitInformation.LimitFlags;
        if (flags & (JOB_OBJECT_LIMIT_JOB_MEMORY | JOB_OBJECT_LIMIT_ACTIVE_PROCESS)) {
            if (planned_failure("job-limits")) return finish(planned_failure("job-limits"));
            record_call("SetInformationJobObject flags=%#lx memory=%lu processes=%lu", flags,
                        (DWORD)(limits->JobMemoryLimit >> 20),
                        limits->BasicLimitInformation.ActiveProcessLimit);
            if (planned_failure("job-message")) {
                PostQueuedCompletionStatus(listener.CompletionPort, planned_failure("job-message"),
                                           (ULONG_PTR)listener.CompletionKey, NULL);
            }
        }
    }
    return SetInformationJobObject(job, class, value, size);
}

/* Every job has had 7 MiB and three seconds, and has written `fail\written` MiB. */
DOUBLE(QueryInformationJobObject)
static BOOL WINAPI double_QueryInformationJobObject(HANDLE job, JOBOBJECTINFOCLASS class,
                                                    LPVOID value, DWORD size, LPDWORD length) {
    JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION *counters = value;
    if (class == JobObjectBasicAndIoAccountingInformation && size == sizeof *counters) {
        counters->BasicInfo.TotalUserTime.QuadPart = 20000000;
        counters->BasicInfo.TotalKernelTime.QuadPart = 10000000;
        counters->IoInfo.WriteTransferCount = (ULONGLONG)planned_failure("written") << 20;
        return TRUE;
    }
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION *limits = value;
    if (class == JobObjectExtendedLimitInformation && size == sizeof *limits) {
        limits->PeakJobMemoryUsed = 7 << 20;
        return TRUE;
    }
    return QueryInformationJobObject(job, class, value, size, length);
}

/* Every disk has 100 GiB, and loses what is written to it. */
DOUBLE(GetDiskFreeSpaceExW)
static BOOL WINAPI double_GetDiskFreeSpaceExW(LPCWSTR folder, PULARGE_INTEGER free,
                                              PULARGE_INTEGER total, PULARGE_INTEGER all_free) {
    if (!GetDiskFreeSpaceExW(folder, free, total, all_free)) return FALSE;
    if (total) total->QuadPart = 100ULL << 30;
    if (free) free->QuadPart = (100ULL << 30) - ((ULONGLONG)planned_failure("written") << 20);
    return TRUE;
}
