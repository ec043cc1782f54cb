/* Recording doubles for the calls that Wine lacks or ignores.
 *
 * They decode their arguments through MinGW's headers, which owe nothing to the Rust bindings,
 * and keep what they find in the folder that HEDGEROW_TEST_MACHINE names:
 *
 *   KIND\NAME\FIELD   what exists now: accounts, groups, rights, filters, sublayers and rules
 *   calls             one line for each call that changes or starts something
 *   fail\FUNCTION     written by a test: the error that this function is to give
 *
 * They enforce nothing of their own accord. All text is ASCII. */

#pragma once

#include <winsock2.h>
#include <windows.h>

#include <stdbool.h>
#include <stdio.h>
#include <wchar.h>

#define MACHINE_VARIABLE "HEDGEROW_TEST_MACHINE"

/* Returned by value, and so good until the end of the expression or variable that holds it. */
typedef struct {
    char text[2048];
} Text;

__attribute__((format(printf, 1, 2))) Text format(const char *pattern, ...);
Text sid_text(PSID sid);
Text guid_text(const GUID *guid);
Text dacl_text(PSECURITY_DESCRIPTOR descriptor);
Text machine_path(const char *relative);

__attribute__((format(printf, 1, 2))) void record_call(const char *pattern, ...);
DWORD planned_failure(const char *function);

bool exists(const char *kind, const char *name);
/* The name of the item at `index`, or an empty one past the last. */
Text nth(const char *kind, int index);
void put(const char *kind, const char *name, const char *field, const char *value);
/* Empty where there is none. */
Text get(const char *kind, const char *name, const char *field);
void forget(const char *kind, const char *name, const char *field);
bool erase(const char *kind, const char *name);

/* 0, or the error that a logon would give. */
DWORD check_logon(LPCWSTR name, LPCWSTR domain, LPCWSTR password);

bool is_runner(void);

/* Ends a process that has not yet run, as Windows does when it cannot reach its desktop. */
void fail_to_initialise(const PROCESS_INFORMATION *made);

/* Sets the last error, for a function that returns whether there was none. */
BOOL finish(DWORD error);

void redirect(const char *function, void *replacement);

/* Declares double_NAME with the header's own type for NAME, and has the program call it. */
#define DOUBLE(name)                                                                             \
    static __typeof__(name) double_##name;                                                       \
    __attribute__((constructor)) static void redirect_##name(void) {                             \
        redirect(#name, double_##name);                                                          \
    }
