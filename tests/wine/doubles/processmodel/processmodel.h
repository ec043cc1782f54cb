/* A recording processmodel.dll, which also stands in for the API set query and for tdh.dll.
 * Besides what doubles.h lists, it keeps these in the machine's folder:
 *
 *   specification   the last one that it was given, decoded
 *   events          what it has refused since the last trace began, as `MASK NAME`
 *
 * It refuses nothing unless `fail\outside` is set. */

#pragma once

#include "../doubles.h"

#include <stdlib.h>

/* Whether it was well formed. */
bool record_specification(const void *buffer, size_t size);

/* The failure that a test has planned, as an HRESULT. */
static inline HRESULT planned_result(const char *function) {
    DWORD error = planned_failure(function);
    return HRESULT_FROM_WIN32(error);
}

#define ENVIRONMENT ((HANDLE)0xE0)
