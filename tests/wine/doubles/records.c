/* The folder of records, and getting between the program and its imports. */

#include "doubles.h"

#include <sddl.h>

Text format(const char *pattern, ...) {
    Text made = {""};
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(made.text, sizeof made.text, pattern, arguments);
    va_end(arguments);
    return made;
}

static Text taken(char *allocated) {
    Text copy = format("%s", allocated ? allocated : "malformed");
    LocalFree(allocated);
    return copy;
}

Text sid_text(PSID sid) {
    char *text = NULL;
    ConvertSidToStringSidA(sid, &text);
    return taken(text);
}

Text dacl_text(PSECURITY_DESCRIPTOR descriptor) {
    char *text = NULL;
    ConvertSecurityDescriptorToStringSecurityDescriptorA(
        descriptor, SDDL_REVISION_1, DACL_SECURITY_INFORMATION, &text, NULL);
    return taken(text);
}

Text guid_text(const GUID *guid) {
    const BYTE *last = guid->Data4;
    return format("%08lx-%04x-%04x-%02x%02x-%02x%02x%02x%02x%02x%02x", guid->Data1, guid->Data2,
                  guid->Data3, last[0], last[1], last[2], last[3], last[4], last[5], last[6],
                  last[7]);
}

Text machine_path(const char *relative) {
    Text folder;
    if (!GetEnvironmentVariableA(MACHINE_VARIABLE, folder.text, sizeof folder.text)) abort();
    return format("%s\\%s", folder.text, relative);
}

static void write_file(const char *relative, DWORD access, DWORD creation, const char *content) {
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE, written;
    HANDLE file = CreateFileA(machine_path(relative).text, access, sharing, NULL, creation, 0, NULL);
    WriteFile(file, content, strlen(content), &written, NULL);
    CloseHandle(file);
}

static Text read_file(const char *relative) {
    Text content = {""};
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE, count;
    HANDLE file = CreateFileA(machine_path(relative).text, GENERIC_READ, sharing, NULL,
                              OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return content;
    ReadFile(file, content.text, sizeof content.text - 1, &count, NULL);
    CloseHandle(file);
    return content;
}

void record_call(const char *pattern, ...) {
    Text line = {""};
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(line.text, sizeof line.text - 1, pattern, arguments);
    va_end(arguments);
    write_file("calls", FILE_APPEND_DATA, OPEN_ALWAYS, format("%s\n", line.text).text);
}

DWORD planned_failure(const char *function) {
    return strtoul(read_file(format("fail\\%s", function).text).text, NULL, 0);
}

static Text item_path(const char *kind, const char *name) {
    return machine_path(format("%s\\%s", kind, name).text);
}

bool exists(const char *kind, const char *name) {
    return GetFileAttributesA(item_path(kind, name).text) != INVALID_FILE_ATTRIBUTES;
}

Text nth(const char *kind, int index) {
    Text name = {""};
    WIN32_FIND_DATAA found;
    HANDLE search = FindFirstFileA(item_path(kind, "*").text, &found);
    if (search == INVALID_HANDLE_VALUE) return name;
    do {
        if (found.cFileName[0] != '.' && index-- == 0) name = format("%s", found.cFileName);
    } while (FindNextFileA(search, &found));
    FindClose(search);
    return name;
}

void put(const char *kind, const char *name, const char *field, const char *value) {
    CreateDirectoryA(machine_path(kind).text, NULL);
    CreateDirectoryA(item_path(kind, name).text, NULL);
    write_file(format("%s\\%s\\%s", kind, name, field).text, GENERIC_WRITE, CREATE_ALWAYS, value);
}

Text get(const char *kind, const char *name, const char *field) {
    return read_file(format("%s\\%s\\%s", kind, name, field).text);
}

void forget(const char *kind, const char *name, const char *field) {
    DeleteFileA(format("%s\\%s", item_path(kind, name).text, field).text);
}

bool erase(const char *kind, const char *name) {
    Text item = format("%s\\%s", kind, name), field;
    while (field = nth(item.text, 0), field.text[0]) forget(kind, name, field.text);
    return RemoveDirectoryA(item_path(kind, name).text);
}

bool is_runner(void) {
    Text program;
    GetModuleFileNameA(NULL, program.text, sizeof program.text);
    return strstr(program.text, "hedgerow-runner.exe");
}

BOOL finish(DWORD error) {
    SetLastError(error);
    return error == 0;
}

/* Only the executable's own imports change, so a double can still call the real function. */
void redirect(const char *function, void *replacement) {
    BYTE *image = (BYTE *)GetModuleHandleW(NULL);
    const IMAGE_NT_HEADERS *headers = (void *)(image + ((IMAGE_DOS_HEADER *)image)->e_lfanew);
    DWORD imports =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (IMAGE_IMPORT_DESCRIPTOR *library = (void *)(image + imports); library->Name; library++) {
        const IMAGE_THUNK_DATA *entry = (void *)(image + library->OriginalFirstThunk);
        for (void **slot = (void *)(image + library->FirstThunk); entry->u1.Ordinal;
             entry++, slot++) {
            if (IMAGE_SNAP_BY_ORDINAL(entry->u1.Ordinal)) continue;
            const IMAGE_IMPORT_BY_NAME *named = (void *)(image + entry->u1.AddressOfData);
            if (strcmp((const char *)named->Name, function) != 0) continue;
            DWORD before;
            VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &before);
            *slot = replacement;
            VirtualProtect(slot, sizeof *slot, before, &before);
        }
    }
}
