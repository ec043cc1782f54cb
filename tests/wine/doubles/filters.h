/* What the doubles of connections have to hear from those of accounts and filters. */

#pragma once

#include "doubles.h"

void note_logon(HANDLE token, const char *sid);
void note_changed_filters(void);
