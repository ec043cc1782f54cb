/* The rights and logon rules of local security policy, listed by SID. */

#include "doubles.h"

#include <ntsecapi.h>

#define POLICY ((LSA_HANDLE)0x15A)
#define MOST_RIGHTS 8
#define NO_SUCH_ACCOUNT ((NTSTATUS)0xC0000034)
#define BAD_ARGUMENT ((NTSTATUS)0xC000000D)

typedef struct {
    LSA_UNICODE_STRING names[MOST_RIGHTS];
    WCHAR texts[MOST_RIGHTS][64];
} Rights;

static Text right_name(const LSA_UNICODE_STRING *right) {
    return format("%.*ls", (int)(right->Length / sizeof(WCHAR)), right->Buffer);
}

DOUBLE(LsaOpenPolicy)
static NTSTATUS NTAPI double_LsaOpenPolicy(PLSA_UNICODE_STRING system,
                                           PLSA_OBJECT_ATTRIBUTES unused, ACCESS_MASK access,
                                           PLSA_HANDLE policy) {
    if (system || !unused || !(access & POLICY_LOOKUP_NAMES)) return BAD_ARGUMENT;
    *policy = POLICY;
    return 0;
}

DOUBLE(LsaClose)
static NTSTATUS NTAPI double_LsaClose(LSA_HANDLE policy) {
    return policy == POLICY ? 0 : BAD_ARGUMENT;
}

DOUBLE(LsaFreeMemory)
static NTSTATUS NTAPI double_LsaFreeMemory(PVOID rights) {
    SecureZeroMemory(rights, sizeof(Rights));
    free(rights);
    return 0;
}

DOUBLE(LsaEnumerateAccountRights)
static NTSTATUS NTAPI double_LsaEnumerateAccountRights(LSA_HANDLE policy, PSID sid,
                                                       PLSA_UNICODE_STRING *result, PULONG count) {
    Text account = sid_text(sid);
    if (!exists("rights", account.text)) return NO_SUCH_ACCOUNT;
    Rights *rights = calloc(1, sizeof *rights);
    if (!rights) abort();
    for (*count = 0; *count < MOST_RIGHTS; ++*count) {
        Text name = nth(format("rights\\%s", account.text).text, *count);
        if (!name.text[0]) break;
        WCHAR *text = rights->texts[*count];
        /* Counted, and so not terminated. */
        wmemset(text, L'?', ARRAYSIZE(rights->texts[0]));
        USHORT size = sizeof(WCHAR) * MultiByteToWideChar(CP_ACP, 0, name.text, strlen(name.text),
                                                          text, ARRAYSIZE(rights->texts[0]));
        rights->names[*count] = (LSA_UNICODE_STRING){size, size, text};
    }
    *result = rights->names;
    return 0;
}

DOUBLE(LsaAddAccountRights)
static NTSTATUS NTAPI double_LsaAddAccountRights(LSA_HANDLE policy, PSID sid,
                                                 PLSA_UNICODE_STRING rights, ULONG count) {
    record_call("LsaAddAccountRights %s", sid_text(sid).text);
    if (planned_failure("LsaAddAccountRights")) return planned_failure("LsaAddAccountRights");
    for (ULONG index = 0; index < count; index++) {
        put("rights", sid_text(sid).text, right_name(&rights[index]).text, "");
    }
    return 0;
}

DOUBLE(LsaRemoveAccountRights)
static NTSTATUS NTAPI double_LsaRemoveAccountRights(LSA_HANDLE policy, PSID sid, BOOLEAN all,
                                                    PLSA_UNICODE_STRING rights, ULONG count) {
    Text account = sid_text(sid);
    record_call("LsaRemoveAccountRights %s", account.text);
    if (planned_failure("LsaRemoveAccountRights")) return planned_failure("LsaRemoveAccountRights");
    if (!exists("rights", account.text)) return NO_SUCH_ACCOUNT;
    for (ULONG index = 0; index < count; index++) {
        forget("rights", account.text, right_name(&rights[index]).text);
    }
    if (!nth(format("rights\\%s", account.text).text, 0).text[0]) erase("rights", account.text);
    return 0;
}
