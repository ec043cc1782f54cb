/* Detecting the API, and an environment from its creation to its end. */

#include "processmodel.h"

#define SECURITY_ENVIRONMENT_ATTRIBUTE 0x20023

extern IMAGE_DOS_HEADER __ImageBase;

static bool is_open;
static void *attributes;
static const HANDLE *attribute_value;
static HANDLE command;
static DWORD command_thread;

BOOL WINAPI IsApiSetImplemented(PCSTR name) {
    record_call("IsApiSetImplemented %s", name);
    const char *prefix = "api-win-appmodel-processmodel~";
    if (strncmp(name, prefix, strlen(prefix)) != 0) return FALSE;
    return !planned_failure(name + strlen(prefix));
}

HRESULT WINAPI IsProcessSecurityEnvironmentVersionSupported(DWORD major, BOOLEAN *is_available,
                                                            DWORD *minor) {
    record_call("IsProcessSecurityEnvironmentVersionSupported %lu", major);
    *is_available = major == 1;
    *minor = !planned_failure("version-1.1");
    return planned_result("IsProcessSecurityEnvironmentVersionSupported");
}

HRESULT WINAPI QueryProcessSecurityEnvironmentSupport(UINT64 *support) {
    record_call("QueryProcessSecurityEnvironmentSupport");
    *support = 0xF & ~planned_failure("support");
    return planned_result("QueryProcessSecurityEnvironmentSupport");
}

HRESULT WINAPI CreateProcessSecurityEnvironment(LPCVOID buffer, DWORD size, DWORD flags,
                                                HANDLE *environment) {
    record_call("CreateProcessSecurityEnvironment flags=%lu", flags);
    if (!record_specification(buffer, size)) return E_INVALIDARG;
    HRESULT result = planned_result("CreateProcessSecurityEnvironment");
    is_open = SUCCEEDED(result) && !planned_failure("handle");
    *environment = is_open ? ENVIRONMENT : NULL;
    return result;
}

void WINAPI CloseProcessSecurityEnvironment(HANDLE environment) {
    bool is_early = command && WaitForSingleObject(command, 0) == WAIT_TIMEOUT;
    record_call("CloseProcessSecurityEnvironment %s",
                !is_open || environment != ENVIRONMENT ? "unknown" : is_early ? "early" : "idle");
    is_open = false;
}

/* Wine 8 cannot put a label into words. */
static bool has_low_label(PSECURITY_DESCRIPTOR descriptor) {
    BOOL is_present = FALSE, is_default;
    PACL list = NULL;
    SYSTEM_MANDATORY_LABEL_ACE *label;
    GetSecurityDescriptorSacl(descriptor, &is_present, &list, &is_default);
    return is_present && list && GetAce(list, 0, (void **)&label) &&
           label->Header.AceType == SYSTEM_MANDATORY_LABEL_ACE_TYPE &&
           label->Mask == SYSTEM_MANDATORY_LABEL_NO_WRITE_UP &&
           !strcmp(sid_text(&label->SidStart).text, "S-1-16-4096");
}

DOUBLE(CreateDesktopW)
static HDESK WINAPI double_CreateDesktopW(LPCWSTR name, LPCWSTR device, DEVMODEW *mode, DWORD flags,
                                          ACCESS_MASK access, LPSECURITY_ATTRIBUTES security) {
    PSECURITY_DESCRIPTOR descriptor = security->lpSecurityDescriptor;
    record_call("CreateDesktopW %s%s", dacl_text(descriptor).text,
                has_low_label(descriptor) ? "S:(ML;;NW;;;LW)" : "");
    return CreateDesktopW(name, device, mode, flags, access, security);
}

/* Wine would refuse the attribute. As on Windows, only the pointer is kept. */
DOUBLE(UpdateProcThreadAttribute)
static BOOL WINAPI double_UpdateProcThreadAttribute(LPPROC_THREAD_ATTRIBUTE_LIST list, DWORD flags,
                                                    DWORD_PTR attribute, PVOID value, SIZE_T size,
                                                    PVOID previous, PSIZE_T returned) {
    if (attribute != SECURITY_ENVIRONMENT_ATTRIBUTE) {
        return UpdateProcThreadAttribute(list, flags, attribute, value, size, previous, returned);
    }
    attributes = list;
    attribute_value = value;
    return finish(size == sizeof(HANDLE) ? planned_failure("attribute") : ERROR_BAD_LENGTH);
}

static bool has_variable(const WCHAR *block, const WCHAR *start) {
    for (; *block; block += wcslen(block) + 1) {
        if (!_wcsnicmp(block, start, wcslen(start))) return true;
    }
    return false;
}

/* Has a process that has not yet run load this library, whose guards then apply to it. */
static void follow_into(const PROCESS_INFORMATION *made) {
    WCHAR path[MAX_PATH] = {0};
    GetModuleFileNameW((HMODULE)&__ImageBase, path, ARRAYSIZE(path));
    void *there = VirtualAllocEx(made->hProcess, NULL, sizeof path, MEM_COMMIT, PAGE_READWRITE);
    WriteProcessMemory(made->hProcess, there, path, sizeof path, NULL);
    void *load = GetProcAddress(GetModuleHandleW(L"kernel32"), "LoadLibraryW");
    QueueUserAPC(load, made->hThread, (ULONG_PTR)there);
}

DOUBLE(CreateProcessW)
static BOOL WINAPI double_CreateProcessW(LPCWSTR program, LPWSTR line,
                                         LPSECURITY_ATTRIBUTES process,
                                         LPSECURITY_ATTRIBUTES thread, BOOL inherit, DWORD flags,
                                         LPVOID block, LPCWSTR folder, LPSTARTUPINFOW startup,
                                         LPPROCESS_INFORMATION made) {
    bool is_confined = flags & EXTENDED_STARTUPINFO_PRESENT && attributes &&
                       ((STARTUPINFOEXW *)startup)->lpAttributeList == attributes;
    attributes = NULL;
    record_call("CreateProcessW %s%s", is_confined ? "confined" : "unconfined",
                flags & CREATE_SUSPENDED ? " suspended" : "");
    if (!is_confined) {
        return CreateProcessW(program, line, process, thread, inherit, flags, block, folder,
                              startup, made);
    }
    if (!is_open || *attribute_value != ENVIRONMENT) return finish(ERROR_INVALID_HANDLE);
    if (!has_variable(block, L"SystemRoot=") || !has_variable(block, L"LOCALAPPDATA=")) {
        return finish(ERROR_ENVVAR_NOT_FOUND);
    }
    if (planned_failure("CreateProcessW")) return finish(planned_failure("CreateProcessW"));
    if (startup->lpDesktop && planned_failure("private-desktop")) return finish(ERROR_ACCESS_DENIED);
    /* Wine would start a shell for that desktop, which takes seconds. */
    STARTUPINFOEXW plain = *(STARTUPINFOEXW *)startup;
    plain.StartupInfo.lpDesktop = NULL;
    if (!CreateProcessW(program, line, process, thread, inherit, flags, block, folder,
                        &plain.StartupInfo, made)) {
        return FALSE;
    }
    command = OpenProcess(SYNCHRONIZE, FALSE, made->dwProcessId);
    command_thread = made->dwThreadId;
    if (planned_failure("outside")) follow_into(made);
    return TRUE;
}

DOUBLE(AssignProcessToJobObject)
static BOOL WINAPI double_AssignProcessToJobObject(HANDLE job, HANDLE process) {
    record_call("AssignProcessToJobObject");
    DWORD error = planned_failure("AssignProcessToJobObject");
    return error ? finish(error) : AssignProcessToJobObject(job, process);
}

DOUBLE(ResumeThread)
static DWORD WINAPI double_ResumeThread(HANDLE thread) {
    if (GetThreadId(thread) == command_thread) record_call("ResumeThread");
    return ResumeThread(thread);
}
