/* Gives a machine the libraries of Windows 11, if a test has made its folder `windows\11`. */

#include "doubles.h"

extern IMAGE_DOS_HEADER __ImageBase;

DOUBLE(LoadLibraryExW)
static HMODULE WINAPI double_LoadLibraryExW(LPCWSTR name, HANDLE file, DWORD flags) {
    bool is_doubled = !wcscmp(name, L"processmodel.dll") || !wcscmp(name, L"tdh.dll") ||
                      !wcscmp(name, L"api-ms-win-core-apiquery-l2-1-0.dll");
    if (!is_doubled || !exists("windows", "11")) return LoadLibraryExW(name, file, flags);
    DWORD error = planned_failure(format("%ls", name).text);
    if (flags != LOAD_LIBRARY_SEARCH_SYSTEM32) error = ERROR_INVALID_PARAMETER;
    if (!finish(error)) return NULL;
    Text own;
    GetModuleFileNameA((HMODULE)&__ImageBase, own.text, sizeof own.text);
    *strrchr(own.text, '\\') = '\0';
    return LoadLibraryA(format("%s\\processmodel.dll", own.text).text);
}
