/* The window station, and machines on which one of Hedgerow's departures does not work.
 *
 * A test names such a departure in `fail`. With `fail\outside`, the self-check's confined probes
 * are refused their files and processes, so that it passes and the command runs. */

#include "doubles.h"

#include <sddl.h>
#include <winternl.h>

#define STATUS_ACCESS_DENIED ((NTSTATUS)0xC0000022)

static const char *kind_of(HANDLE object) {
    return object == GetProcessWindowStation() ? "station" : "desktop";
}

DOUBLE(GetUserObjectSecurity)
static BOOL WINAPI double_GetUserObjectSecurity(HANDLE object, PSECURITY_INFORMATION parts,
                                                PSECURITY_DESCRIPTOR buffer, DWORD size,
                                                LPDWORD needed) {
    if (*parts != DACL_SECURITY_INFORMATION) {
        return finish(ERROR_INVALID_PARAMETER);
    }
    Text list = get("session", kind_of(object), "list");
    PSECURITY_DESCRIPTOR stored;
    if (!ConvertStringSecurityDescriptorToSecurityDescriptorA(
            list.text[0] ? list.text : "D:(A;;GA;;;SY)", SDDL_REVISION_1, &stored, needed)) {
        return FALSE;
    }
    *needed = GetSecurityDescriptorLength(stored);
    if (*needed <= size) memcpy(buffer, stored, *needed);
    LocalFree(stored);
    return finish(*needed <= size ? 0 : ERROR_INSUFFICIENT_BUFFER);
}

DOUBLE(SetUserObjectSecurity)
static BOOL WINAPI double_SetUserObjectSecurity(HANDLE object, PSECURITY_INFORMATION parts,
                                                PSECURITY_DESCRIPTOR descriptor) {
    if (*parts != DACL_SECURITY_INFORMATION) {
        return finish(ERROR_INVALID_PARAMETER);
    }
    if (object != GetProcessWindowStation() && planned_failure("own-desktop")) {
        return finish(ERROR_ACCESS_DENIED);
    }
    put("session", kind_of(object), "list", dacl_text(descriptor).text);
    return TRUE;
}

/* Declared only by the driver kit. */
NTSTATUS NTAPI NtOpenDirectoryObject(PHANDLE handle, ACCESS_MASK access, POBJECT_ATTRIBUTES name);

DOUBLE(NtOpenDirectoryObject)
static NTSTATUS NTAPI double_NtOpenDirectoryObject(PHANDLE handle, ACCESS_MASK access,
                                                   POBJECT_ATTRIBUTES name) {
    if (planned_failure("own-session")) return STATUS_ACCESS_DENIED;
    return NtOpenDirectoryObject(handle, access, name);
}

static bool admits_the_logon_sid(HANDLE token) {
    UINT64 buffer[256];
    DWORD size;
    SECURITY_DESCRIPTOR descriptor;
    if (!GetTokenInformation(token, TokenDefaultDacl, buffer, sizeof buffer, &size)) return false;
    InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION);
    SetSecurityDescriptorDacl(&descriptor, TRUE, ((TOKEN_DEFAULT_DACL *)buffer)->DefaultDacl, FALSE);
    Text list = dacl_text(&descriptor);
    return strstr(list.text, "S-1-5-5-");
}

static bool is_so(const char *object, const char *field) {
    return get("session", object, field).text[0] == 'y';
}

static bool cannot_start(HANDLE token, LPCWSTR line) {
    Text station = get("session", "station", "list");
    return (planned_failure("narrow-station") && !strstr(station.text, "0x2037f")) ||
           (planned_failure("no-logon-sid") && is_so("token", "deny-only")) ||
           (planned_failure("private-objects") && !admits_the_logon_sid(token)) ||
           (planned_failure("no-profile") && !is_so("runner", "profile") &&
            wcsstr(line, L"trial.ps1"));
}

void fail_to_initialise(const PROCESS_INFORMATION *made) {
    TerminateProcess(made->hProcess, STATUS_DLL_INIT_FAILED);
}

DOUBLE(CreateProcessAsUserW)
static BOOL WINAPI double_CreateProcessAsUserW(HANDLE token, LPCWSTR program, LPWSTR line,
                                               LPSECURITY_ATTRIBUTES process,
                                               LPSECURITY_ATTRIBUTES thread, BOOL inherit,
                                               DWORD flags, LPVOID block, LPCWSTR folder,
                                               LPSTARTUPINFOW startup, LPPROCESS_INFORMATION made) {
    if (planned_failure("nested-job") && !(flags & CREATE_BREAKAWAY_FROM_JOB)) {
        return finish(ERROR_NOT_SUPPORTED);
    }
    bool dies = cannot_start(token, line) ||
                (planned_failure("runner-console") && !(flags & CREATE_NO_WINDOW) &&
                 !is_so("runner", "pseudo-console")) ||
                (planned_failure("cmd") && wcsstr(program, L"cmd.exe"));
    BOOL is_made = CreateProcessAsUserW(token, program, line, process, thread, inherit,
                                        dies ? flags | CREATE_SUSPENDED : flags, block, folder,
                                        startup, made);
    if (is_made && dies) fail_to_initialise(made);
    return is_made;
}

static bool is_held_in(void) {
    return GetEnvironmentVariableA("HEDGEROW", NULL, 0) && planned_failure("outside");
}

DOUBLE(CreateFileW)
static HANDLE WINAPI double_CreateFileW(LPCWSTR path, DWORD access, DWORD sharing,
                                        LPSECURITY_ATTRIBUTES attributes, DWORD creation,
                                        DWORD flags, HANDLE pattern) {
    if (wcsstr(path, L"outside") && is_held_in()) {
        SetLastError(ERROR_ACCESS_DENIED);
        return INVALID_HANDLE_VALUE;
    }
    return CreateFileW(path, access, sharing, attributes, creation, flags, pattern);
}

DOUBLE(DeleteFileW)
static BOOL WINAPI double_DeleteFileW(LPCWSTR path) {
    bool is_refused = wcsstr(path, L"outside") && is_held_in() && !planned_failure("deletion");
    return is_refused ? finish(ERROR_ACCESS_DENIED) : DeleteFileW(path);
}

DOUBLE(OpenProcess)
static HANDLE WINAPI double_OpenProcess(DWORD access, BOOL inherit, DWORD id) {
    if (!is_held_in()) return OpenProcess(access, inherit, id);
    SetLastError(ERROR_ACCESS_DENIED);
    return NULL;
}

/* With `fail\exception`, the user has let PowerShell run scripts. Wine's registry is shared. */
DOUBLE(RegGetValueW)
static LONG WINAPI double_RegGetValueW(HKEY root, LPCWSTR key, LPCWSTR name, DWORD flags,
                                       LPDWORD type, PVOID value, LPDWORD size) {
    static const WCHAR policy[] = L"RemoteSigned";
    if (root != HKEY_CURRENT_USER || !planned_failure("exception") ||
        _wcsicmp(key, L"Software\\Microsoft\\PowerShell\\1\\ShellIds\\Microsoft.PowerShell") ||
        _wcsicmp(name, L"ExecutionPolicy")) {
        return RegGetValueW(root, key, name, flags, type, value, size);
    }
    if (!(flags & RRF_RT_REG_SZ) || *size < sizeof policy) return ERROR_MORE_DATA;
    memcpy(value, policy, *size = sizeof policy);
    return ERROR_SUCCESS;
}
