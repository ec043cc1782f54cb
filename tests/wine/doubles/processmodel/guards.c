/* In a confined program: refuses some calls as the last specification says, so that the
 * self-check can pass and a trace has events. Any other way to the same files stays open. */

#include "processmodel.h"

#define CHANGING (GENERIC_WRITE | FILE_WRITE_DATA | FILE_APPEND_DATA | DELETE)

static bool is_guarded(void) {
    return GetEnvironmentVariableA("HEDGEROW", NULL, 0) && planned_failure("outside");
}

static bool next_line(FILE *file, Text *line) {
    if (!fgets(line->text, sizeof line->text, file)) return false;
    line->text[strcspn(line->text, "\n")] = '\0';
    return true;
}

static FILE *open_specification(void) {
    FILE *file = fopen(machine_path("specification").text, "rb");
    if (!file) abort();
    return file;
}

/* The first letter of the deepest list that holds `path`. */
static char list_for(const char *path) {
    FILE *file = open_specification();
    char list = 'd';
    size_t deepest = 0;
    for (Text line; next_line(file, &line);) {
        const char *listed = strchr(line.text, ' ') + 1;
        size_t depth = strlen(listed);
        if (depth > deepest && !_strnicmp(path, listed, depth) && strchr("\\", path[depth])) {
            list = line.text[0];
            deepest = depth;
        }
    }
    fclose(file);
    return list;
}

static bool refuses(LPCWSTR name, DWORD access) {
    WCHAR full[1024];
    if (!is_guarded() || !GetFullPathNameW(name, ARRAYSIZE(full), full, NULL)) return false;
    Text path = format("%ls", wcsncmp(full, L"\\\\?\\", 4) ? full : full + 4);
    if (path.text[1] != ':' || !(access & (CHANGING | GENERIC_READ))) return false;
    char list = list_for(path.text);
    if (list == 'w' || (list == 'r' && !(access & CHANGING))) return false;
    Text device;
    QueryDosDeviceA(format("%.2s", path.text).text, device.text, sizeof device.text);
    FILE *events = fopen(machine_path("events").text, "ab");
    if (!events) abort();
    fprintf(events, "%lx %s%s\n", access, device.text, path.text + 2);
    fclose(events);
    SetLastError(ERROR_ACCESS_DENIED);
    return true;
}

DOUBLE(CreateFileW)
static HANDLE WINAPI double_CreateFileW(LPCWSTR path, DWORD access, DWORD sharing,
                                        LPSECURITY_ATTRIBUTES attributes, DWORD creation,
                                        DWORD flags, HANDLE pattern) {
    if (refuses(path, access)) return INVALID_HANDLE_VALUE;
    return CreateFileW(path, access, sharing, attributes, creation, flags, pattern);
}

DOUBLE(DeleteFileW)
static BOOL WINAPI double_DeleteFileW(LPCWSTR path) {
    return !refuses(path, DELETE) && DeleteFileW(path);
}

/* With `fail\listed-ports`, any rule opens all of loopback, as is reported of Windows. */
static bool is_open_port(unsigned port) {
    FILE *file = open_specification();
    bool is_open = false;
    for (Text line; next_line(file, &line);) {
        unsigned first, last;
        if (sscanf(line.text, "ports %u-%u", &first, &last) == 2) {
            is_open |= (first <= port && port <= last) || planned_failure("listed-ports");
        }
        is_open |= !strcmp(line.text, "egress allow") ||
                   !strcmp(line.text, format("proxy http://127.0.0.1:%u", port).text);
    }
    fclose(file);
    return is_open;
}

DOUBLE(connect)
static int WSAAPI double_connect(SOCKET socket, const struct sockaddr *address, int size) {
    if (!is_guarded() || is_open_port(ntohs(((const struct sockaddr_in *)address)->sin_port))) {
        return connect(socket, address, size);
    }
    WSASetLastError(WSAEACCES);
    return SOCKET_ERROR;
}
