/* Logons, tokens, elevation and the facts about the machine. Everything runs as Wine's one user. */

#include "doubles.h"

#include <initguid.h>
#include <knownfolders.h>
#include <shellapi.h>
#include <shlobj.h>

#define LONGEST_LOGON_LINE 1024

extern IMAGE_DOS_HEADER __ImageBase;

/* A helper's own variables, and the one that names this machine. The caller frees it. */
static WCHAR *with_machine(const WCHAR *block) {
    size_t length = 0;
    while (block[length]) length += wcslen(block + length) + 1;
    WCHAR *longer = calloc(length + sizeof(Text) + 1, sizeof *longer);
    if (!longer) abort();
    wmemcpy(longer, block, length);
    Text variable = format(MACHINE_VARIABLE "=%s", machine_path(".").text);
    MultiByteToWideChar(CP_ACP, 0, variable.text, -1, longer + length, sizeof(Text));
    return longer;
}

/* Has a process that has not yet run load this library first. */
static void follow_into(const PROCESS_INFORMATION *made) {
    WCHAR path[MAX_PATH] = {0};
    GetModuleFileNameW((HMODULE)&__ImageBase, path, ARRAYSIZE(path));
    void *there = VirtualAllocEx(made->hProcess, NULL, sizeof path, MEM_COMMIT, PAGE_READWRITE);
    WriteProcessMemory(made->hProcess, there, path, sizeof path, NULL);
    void *load = GetProcAddress(GetModuleHandleW(L"kernel32"), "LoadLibraryW");
    QueueUserAPC(load, made->hThread, (ULONG_PTR)there);
}

/* As on Windows, only the three standard handles cross over. */
DOUBLE(CreateProcessWithLogonW)
static BOOL WINAPI double_CreateProcessWithLogonW(LPCWSTR name, LPCWSTR domain, LPCWSTR password,
                                                  DWORD logon, LPCWSTR program, LPWSTR line,
                                                  DWORD flags, LPVOID block, LPCWSTR folder,
                                                  LPSTARTUPINFOW startup,
                                                  LPPROCESS_INFORMATION made) {
    record_call("CreateProcessWithLogonW %ls profile=%d %ls", name, logon == LOGON_WITH_PROFILE,
                program);
    DWORD error = check_logon(name, domain, password);
    if (error) return finish(error);
    record_call("desktop %ls", startup->lpDesktop ? startup->lpDesktop : L"inherited");
    if (block) record_call("variables given");
    DWORD needed = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT;
    if ((flags & needed) != needed || startup->cb != sizeof *startup ||
        wcslen(line) >= LONGEST_LOGON_LINE) {
        return finish(ERROR_INVALID_PARAMETER);
    }
    if (logon == LOGON_WITH_PROFILE) {
        put("profiles", get("accounts", format("%ls", name).text, "sid").text, "loaded", "yes");
    }
    put("session", "runner", "profile", logon == LOGON_WITH_PROFILE ? "yes" : "no");
    put("session", "runner", "pseudo-console", "no");

    HANDLE streams[] = {startup->hStdInput, startup->hStdOutput, startup->hStdError};
    UINT64 list[64];
    SIZE_T size = sizeof list;
    STARTUPINFOEXW extended = {*startup, (void *)list};
    extended.StartupInfo.cb = sizeof extended;
    /* Wine would start a shell for that desktop, and hand it the pseudo-console's pipes. */
    extended.StartupInfo.lpDesktop = NULL;
    InitializeProcThreadAttributeList(extended.lpAttributeList, 1, 0, &size);
    UpdateProcThreadAttribute(extended.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                              streams, sizeof streams, NULL, NULL);
    WCHAR *variables = with_machine(block ? block : L"SystemRoot=C:\\windows\0");
    flags |= EXTENDED_STARTUPINFO_PRESENT | CREATE_NEW_PROCESS_GROUP;
    if (CreateProcessW(program, line, NULL, NULL, TRUE, flags, variables, folder,
                       &extended.StartupInfo, made)) {
        record_call("runner %lu", made->dwProcessId);
        follow_into(made);
        if (startup->lpDesktop && planned_failure("runner-desktop")) fail_to_initialise(made);
    } else {
        error = GetLastError();
    }
    free(variables);
    return finish(error);
}

/* The worker that grants reading has to see this machine too. */
DOUBLE(CreateProcessW)
static BOOL WINAPI double_CreateProcessW(LPCWSTR program, LPWSTR line,
                                         LPSECURITY_ATTRIBUTES process,
                                         LPSECURITY_ATTRIBUTES thread, BOOL inherit, DWORD flags,
                                         LPVOID block, LPCWSTR folder, LPSTARTUPINFOW startup,
                                         LPPROCESS_INFORMATION made) {
    if (!line || !wcsstr(line, L"--grant-reading")) {
        return CreateProcessW(program, line, process, thread, inherit, flags, block, folder,
                              startup, made);
    }
    WCHAR *variables = with_machine(block);
    DWORD error = 0;
    if (CreateProcessW(program, line, process, thread, inherit, flags | CREATE_SUSPENDED, variables,
                       folder, startup, made)) {
        record_call("worker %lu", made->dwProcessId);
        follow_into(made);
        ResumeThread(made->hThread);
    } else {
        error = GetLastError();
    }
    free(variables);
    return finish(error);
}

static Text sid_list(const SID_AND_ATTRIBUTES *sids, DWORD count) {
    Text list = {""};
    for (DWORD index = 0; index < count; index++) {
        Text sid = sids[index].Attributes ? format("malformed") : sid_text(sids[index].Sid);
        list = format("%s%s%s", list.text, index ? "," : "", sid.text);
    }
    return list;
}

DOUBLE(CreateRestrictedToken)
static BOOL WINAPI double_CreateRestrictedToken(HANDLE token, DWORD flags, DWORD disabled_count,
                                                PSID_AND_ATTRIBUTES disabled, DWORD privilege_count,
                                                PLUID_AND_ATTRIBUTES privileges, DWORD count,
                                                PSID_AND_ATTRIBUTES restricting, PHANDLE result) {
    record_call("CreateRestrictedToken flags=%#lx deny-only=%s restricting=%s", flags,
                sid_list(disabled, disabled_count).text, sid_list(restricting, count).text);
    put("session", "token", "deny-only", disabled_count ? "yes" : "no");
    return CreateRestrictedToken(token, flags, disabled_count, disabled, privilege_count,
                                 privileges, count, restricting, result);
}

DOUBLE(ShellExecuteExW)
static BOOL WINAPI double_ShellExecuteExW(SHELLEXECUTEINFOW *request) {
    if (request->cbSize != sizeof *request) return finish(ERROR_INVALID_PARAMETER);
    record_call("ShellExecuteExW %ls %ls", request->lpVerb, request->lpParameters);
    DWORD error = planned_failure("ShellExecuteExW");
    return error ? finish(error) : ShellExecuteExW(request);
}

DOUBLE(SHGetKnownFolderPath)
static HRESULT WINAPI double_SHGetKnownFolderPath(REFKNOWNFOLDERID id, DWORD flags, HANDLE token,
                                                  PWSTR *path) {
    const char *name = IsEqualGUID(id, &FOLDERID_Public) ? "Public" : NULL;
    if (IsEqualGUID(id, &FOLDERID_ProgramFiles)) name = "Program Files";
    if (!name) return SHGetKnownFolderPath(id, flags, token, path);
    *path = CoTaskMemAlloc(sizeof(Text) * sizeof(WCHAR));
    MultiByteToWideChar(CP_ACP, 0, machine_path(name).text, -1, *path, sizeof(Text));
    return S_OK;
}

/* Declared only by the driver kit. */
NTSTATUS WINAPI RtlGetVersion(RTL_OSVERSIONINFOEXW *version);

DOUBLE(RtlGetVersion)
static NTSTATUS WINAPI double_RtlGetVersion(RTL_OSVERSIONINFOEXW *version) {
    NTSTATUS status = RtlGetVersion(version);
    if (version->dwOSVersionInfoSize == sizeof *version && planned_failure("workstation")) {
        version->wProductType = VER_NT_DOMAIN_CONTROLLER;
    }
    return status;
}
