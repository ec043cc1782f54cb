/* The learning-mode trace, and reading it back. Its file is a copy of `events`. */

#include "processmodel.h"

#include <evntcons.h>
#include <evntrace.h>
#include <tdh.h>

#define TRACE ((HANDLE)0x70)
#define READING ((TRACEHANDLE)0x80)

static const GUID KERNEL_GENERAL = {
    0xa68ca8b7, 0x004f, 0xd7b6, {0xa6, 0x98, 0x07, 0xe2, 0xde, 0x0f, 0x1f, 0x5d}};

typedef struct {
    const WCHAR *type;
    WCHAR name[1024];
    ULONG mask;
} Refusal;

static EVENT_TRACE_LOGFILEW reading;
static FILE *file;
static DWORD stops;

HRESULT WINAPI StartLearningModeTrace(HANDLE environment, HANDLE *trace) {
    record_call("StartLearningModeTrace");
    if (environment != ENVIRONMENT) return E_HANDLE;
    CloseHandle(CreateFileA(machine_path("events").text, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL));
    stops = 0;
    *trace = TRACE;
    return planned_result("StartLearningModeTrace");
}

/* `fail\busy` says how many times it is busy first. */
HRESULT WINAPI StopLearningModeTrace(HANDLE trace, LPCWSTR path) {
    record_call("StopLearningModeTrace");
    if (trace != TRACE) return E_HANDLE;
    if (stops++ < planned_failure("busy")) return HRESULT_FROM_WIN32(ERROR_BUSY);
    if (!CopyFileA(machine_path("events").text, format("%ls", path).text, TRUE)) return E_FAIL;
    return planned_result("StopLearningModeTrace");
}

void WINAPI CloseLearningModeTrace(HANDLE trace) {
    record_call("CloseLearningModeTrace%s", trace == TRACE ? "" : " unknown");
}

DOUBLE(OpenTraceW)
static TRACEHANDLE WINAPI double_OpenTraceW(PEVENT_TRACE_LOGFILEW log) {
    bool is_sound = log->ProcessTraceMode == PROCESS_TRACE_MODE_EVENT_RECORD;
    DWORD error = is_sound ? planned_failure("OpenTraceW") : ERROR_INVALID_PARAMETER;
    reading = *log;
    file = finish(error) ? _wfopen(log->LogFileName, L"rb") : NULL;
    return file ? READING : (TRACEHANDLE)-1;
}

/* Each refusal comes with three events like it that are not about a file. */
DOUBLE(ProcessTrace)
static ULONG WINAPI double_ProcessTrace(PTRACEHANDLE traces, ULONG count, LPFILETIME from,
                                        LPFILETIME until) {
    if (count != 1 || *traces != READING || from || until) return ERROR_INVALID_PARAMETER;
    Refusal check;
    for (Text name; fscanf(file, "%lx %1000[^\n]", &check.mask, name.text) == 2;) {
        MultiByteToWideChar(CP_ACP, 0, name.text, -1, check.name, ARRAYSIZE(check.name));
        for (int kind = 0; kind < 4; kind++) {
            EVENT_RECORD event = {.UserData = &check, .UserContext = reading.Context};
            check.type = kind == 1 ? L"Key" : L"File";
            event.EventHeader.EventDescriptor.Id = kind == 2 ? 27 : 14;
            if (kind != 3) event.EventHeader.ProviderId = KERNEL_GENERAL;
            reading.EventRecordCallback(&event);
        }
    }
    return ERROR_SUCCESS;
}

DOUBLE(CloseTrace)
static ULONG WINAPI double_CloseTrace(TRACEHANDLE trace) {
    return trace == READING && fclose(file) == 0 ? ERROR_SUCCESS : ERROR_INVALID_HANDLE;
}

static const void *property(PEVENT_RECORD event, ULONG count, PPROPERTY_DATA_DESCRIPTOR wanted,
                            ULONG *size) {
    const Refusal *check = event->UserData;
    const WCHAR *name = (const WCHAR *)wanted->PropertyName;
    if (count != 1 || wanted->ArrayIndex != ULONG_MAX) return NULL;
    if (!wcscmp(name, L"AccessMask")) {
        *size = sizeof check->mask;
        return &check->mask;
    }
    const WCHAR *text = !wcscmp(name, L"ObjectType") ? check->type : NULL;
    if (!wcscmp(name, L"ObjectName")) text = check->name;
    if (text) *size = (wcslen(text) + 1) * sizeof *text;
    return text;
}

ULONG WINAPI TdhGetPropertySize(PEVENT_RECORD event, ULONG context_count, PTDH_CONTEXT context,
                                ULONG count, PPROPERTY_DATA_DESCRIPTOR wanted, ULONG *size) {
    return property(event, count, wanted, size) ? ERROR_SUCCESS : ERROR_NOT_FOUND;
}

ULONG WINAPI TdhGetProperty(PEVENT_RECORD event, ULONG context_count, PTDH_CONTEXT context,
                            ULONG count, PPROPERTY_DATA_DESCRIPTOR wanted, ULONG room, PBYTE place) {
    ULONG size = 0;
    const void *value = property(event, count, wanted, &size);
    if (!value) return ERROR_NOT_FOUND;
    if (room < size) return ERROR_INSUFFICIENT_BUFFER;
    memcpy(place, value, size);
    return ERROR_SUCCESS;
}
