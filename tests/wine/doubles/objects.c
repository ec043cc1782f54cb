/* Security descriptors, which Wine accepts and does not keep. */

#include "doubles.h"

#include <winternl.h>

#define STATUS_ACCESS_DENIED ((NTSTATUS)0xC0000022)

static Text name_of(HANDLE object) {
    if (GetProcessId(object)) return format("process %lu", GetProcessId(object));
    Text name;
    bool is_file = GetFileType(object) == FILE_TYPE_DISK &&
                   GetFinalPathNameByHandleA(object, name.text, sizeof name.text, 0);
    return is_file ? name : format("other");
}

DOUBLE(SetKernelObjectSecurity)
static BOOL WINAPI double_SetKernelObjectSecurity(HANDLE object, SECURITY_INFORMATION parts,
                                                  PSECURITY_DESCRIPTOR descriptor) {
    Text name = name_of(object);
    PSID owner = NULL;
    BOOL is_default;
    if (parts == DACL_SECURITY_INFORMATION) {
        record_call("SetKernelObjectSecurity %s %s", name.text, dacl_text(descriptor).text);
        if (is_runner() && strstr(name.text, "locked")) put("unlocked", "file", "name", name.text);
    } else if (parts == (OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION) &&
               GetSecurityDescriptorOwner(descriptor, &owner, &is_default)) {
        record_call("owner %s %s", name.text, sid_text(owner).text);
    }
    return SetKernelObjectSecurity(object, parts, descriptor);
}

/* A file called `locked` cannot be taken over until a runner has given it a new list. */
DOUBLE(NtOpenFile)
static NTSTATUS NTAPI double_NtOpenFile(PHANDLE handle, ACCESS_MASK access,
                                        POBJECT_ATTRIBUTES attributes, PIO_STATUS_BLOCK outcome,
                                        ULONG sharing, ULONG options) {
    if (access & WRITE_OWNER) {
        const UNICODE_STRING *name = attributes->ObjectName;
        Text path = format("%.*ls", (int)(name->Length / sizeof(WCHAR)), name->Buffer);
        if (strstr(path.text, "locked") && !exists("unlocked", "file")) return STATUS_ACCESS_DENIED;
    }
    return NtOpenFile(handle, access, attributes, outcome, sharing, options);
}
