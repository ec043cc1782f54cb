/* Local accounts, their profiles, and groups, whose members are listed by SID. */

#include "filters.h"

#include <lm.h>
#include <sddl.h>
#include <userenv.h>

#define NAME(wide) (format("%ls", wide).text)
#define MOST_MEMBERS 8

/* Not in English, so that nothing works by an assumed name. */
static const struct {
    const char *sid, *name;
} BUILT_IN[] = {{"S-1-5-32-544", "Administratoren"}, {"S-1-5-32-545", "Benutzer"}};

static bool is_group(const char *name) {
    for (size_t index = 0; index < ARRAYSIZE(BUILT_IN); index++) {
        if (strcmp(name, BUILT_IN[index].name) == 0) return true;
    }
    return exists("groups", name);
}

static void create(const char *kind, const char *name, LPCWSTR comment) {
    int number = atoi(get("counters", "sids", "last").text) + 1;
    put("counters", "sids", "last", format("%d", number).text);
    put(kind, name, "sid", format("S-1-5-21-7-8-9-%d", 2000 + number).text);
    put(kind, name, "comment", NAME(comment));
}

static void copy_sid(const char *text, BYTE *place) {
    PSID sid;
    if (!ConvertStringSidToSidA(text, &sid)) abort();
    CopySid(SECURITY_MAX_SID_SIZE, place, sid);
    LocalFree(sid);
}

/* What a query hands out: one allocation, which is scrambled when it is freed. */
typedef struct {
    union {
        USER_INFO_23 account;
        LOCALGROUP_INFO_1 group;
        LOCALGROUP_MEMBERS_INFO_0 members[MOST_MEMBERS];
    };
    WCHAR comment[MAXCOMMENTSZ + 1];
    BYTE sids[MOST_MEMBERS][SECURITY_MAX_SID_SIZE];
} Answer;

static Answer *new_answer(const char *kind, const char *name, LPBYTE *result) {
    Answer *answer = calloc(1, sizeof *answer);
    if (!answer) abort();
    MultiByteToWideChar(CP_ACP, 0, get(kind, name, "comment").text, -1, answer->comment,
                        ARRAYSIZE(answer->comment));
    *result = (LPBYTE)answer;
    return answer;
}

DOUBLE(NetApiBufferFree)
static NET_API_STATUS WINAPI double_NetApiBufferFree(LPVOID answer) {
    SecureZeroMemory(answer, sizeof(Answer));
    free(answer);
    return NERR_Success;
}

DOUBLE(NetUserAdd)
static NET_API_STATUS WINAPI double_NetUserAdd(LPCWSTR server, DWORD level, LPBYTE buffer,
                                               LPDWORD culprit) {
    const USER_INFO_1 *account = (void *)buffer;
    if (server || level != 1) return ERROR_INVALID_LEVEL;
    Text name = format("%ls", account->usri1_name);
    record_call("NetUserAdd %s", name.text);
    if (planned_failure("NetUserAdd")) return planned_failure("NetUserAdd");
    if (strlen(name.text) > LM20_UNLEN) return NERR_BadUsername;
    if (exists("accounts", name.text)) return NERR_UserExists;
    if (account->usri1_priv != USER_PRIV_USER) return ERROR_INVALID_PARAMETER;
    create("accounts", name.text, account->usri1_comment);
    put("accounts", name.text, "password", NAME(account->usri1_password));
    put("accounts", name.text, "flags", format("%#lx", account->usri1_flags).text);
    return NERR_Success;
}

DOUBLE(NetUserGetInfo)
static NET_API_STATUS WINAPI double_NetUserGetInfo(LPCWSTR server, LPCWSTR name, DWORD level,
                                                   LPBYTE *result) {
    if (server || level != 23) return ERROR_INVALID_LEVEL;
    if (!exists("accounts", NAME(name))) return NERR_UserNotFound;
    Answer *answer = new_answer("accounts", NAME(name), result);
    copy_sid(get("accounts", NAME(name), "sid").text, answer->sids[0]);
    answer->account.usri23_user_sid = answer->sids[0];
    answer->account.usri23_comment = answer->comment;
    answer->account.usri23_flags = strtoul(get("accounts", NAME(name), "flags").text, NULL, 0);
    return NERR_Success;
}

DOUBLE(NetUserSetInfo)
static NET_API_STATUS WINAPI double_NetUserSetInfo(LPCWSTR server, LPCWSTR name, DWORD level,
                                                   LPBYTE buffer, LPDWORD culprit) {
    record_call("NetUserSetInfo %ls %lu", name, level);
    if (server || !exists("accounts", NAME(name))) return NERR_UserNotFound;
    if (level == 1003) {
        put("accounts", NAME(name), "password", NAME(((USER_INFO_1003 *)buffer)->usri1003_password));
    } else if (level == 1008) {
        put("accounts", NAME(name), "flags",
            format("%#lx", ((USER_INFO_1008 *)buffer)->usri1008_flags).text);
    } else {
        return ERROR_INVALID_LEVEL;
    }
    return NERR_Success;
}

DOUBLE(NetUserDel)
static NET_API_STATUS WINAPI double_NetUserDel(LPCWSTR server, LPCWSTR name) {
    record_call("NetUserDel %ls", name);
    if (planned_failure("NetUserDel")) return planned_failure("NetUserDel");
    Text sid = get("accounts", NAME(name), "sid"), group;
    if (server || !erase("accounts", NAME(name))) return NERR_UserNotFound;
    for (int index = 0; group = nth("members", index), group.text[0]; index++) {
        forget("members", group.text, sid.text);
    }
    return NERR_Success;
}

DOUBLE(NetLocalGroupAdd)
static NET_API_STATUS WINAPI double_NetLocalGroupAdd(LPCWSTR server, DWORD level, LPBYTE buffer,
                                                     LPDWORD culprit) {
    const LOCALGROUP_INFO_1 *group = (void *)buffer;
    if (server || level != 1) return ERROR_INVALID_LEVEL;
    record_call("NetLocalGroupAdd %ls", group->lgrpi1_name);
    if (planned_failure("NetLocalGroupAdd")) return planned_failure("NetLocalGroupAdd");
    if (is_group(NAME(group->lgrpi1_name))) return ERROR_ALIAS_EXISTS;
    create("groups", NAME(group->lgrpi1_name), group->lgrpi1_comment);
    return NERR_Success;
}

DOUBLE(NetLocalGroupGetInfo)
static NET_API_STATUS WINAPI double_NetLocalGroupGetInfo(LPCWSTR server, LPCWSTR name, DWORD level,
                                                         LPBYTE *result) {
    if (server || level != 1) return ERROR_INVALID_LEVEL;
    if (!is_group(NAME(name))) return NERR_GroupNotFound;
    Answer *answer = new_answer("groups", NAME(name), result);
    answer->group.lgrpi1_comment = answer->comment;
    return NERR_Success;
}

DOUBLE(NetLocalGroupDel)
static NET_API_STATUS WINAPI double_NetLocalGroupDel(LPCWSTR server, LPCWSTR name) {
    record_call("NetLocalGroupDel %ls", name);
    if (planned_failure("NetLocalGroupDel")) return planned_failure("NetLocalGroupDel");
    erase("members", NAME(name));
    return !server && erase("groups", NAME(name)) ? NERR_Success : NERR_GroupNotFound;
}

DOUBLE(NetLocalGroupGetMembers)
static NET_API_STATUS WINAPI double_NetLocalGroupGetMembers(LPCWSTR server, LPCWSTR name,
                                                            DWORD level, LPBYTE *result, DWORD most,
                                                            LPDWORD count, LPDWORD total,
                                                            PDWORD_PTR resume) {
    if (server || level != 0 || most != MAX_PREFERRED_LENGTH) return ERROR_INVALID_LEVEL;
    if (!is_group(NAME(name))) return NERR_GroupNotFound;
    Answer *answer = new_answer("groups", NAME(name), result);
    for (*count = 0; *count < MOST_MEMBERS; ++*count) {
        Text sid = nth(format("members\\%ls", name).text, *count);
        if (!sid.text[0]) break;
        copy_sid(sid.text, answer->sids[*count]);
        answer->members[*count].lgrmi0_sid = answer->sids[*count];
    }
    *total = *count;
    return NERR_Success;
}

static NET_API_STATUS set_member(LPCWSTR group, DWORD level, const void *buffer, DWORD count,
                                 bool is_member) {
    if (level != 0 || count != 1) return ERROR_INVALID_LEVEL;
    Text sid = sid_text(((const LOCALGROUP_MEMBERS_INFO_0 *)buffer)->lgrmi0_sid);
    record_call("NetLocalGroup%sMembers %ls %s", is_member ? "Add" : "Del", group, sid.text);
    if (!is_group(NAME(group))) return NERR_GroupNotFound;
    if (is_member) {
        put("members", NAME(group), sid.text, "");
    } else {
        forget("members", NAME(group), sid.text);
    }
    return NERR_Success;
}

DOUBLE(NetLocalGroupAddMembers)
static NET_API_STATUS WINAPI double_NetLocalGroupAddMembers(LPCWSTR server, LPCWSTR group,
                                                            DWORD level, LPBYTE buffer,
                                                            DWORD count) {
    return set_member(group, level, buffer, count, true);
}

DOUBLE(NetLocalGroupDelMembers)
static NET_API_STATUS WINAPI double_NetLocalGroupDelMembers(LPCWSTR server, LPCWSTR group,
                                                            DWORD level, LPBYTE buffer,
                                                            DWORD count) {
    return set_member(group, level, buffer, count, false);
}

DOUBLE(LookupAccountNameW)
static BOOL WINAPI double_LookupAccountNameW(LPCWSTR system, LPCWSTR name, PSID sid, LPDWORD size,
                                             LPWSTR domain, LPDWORD domain_size,
                                             PSID_NAME_USE use) {
    bool is_alias = exists("groups", NAME(name));
    Text found = get(is_alias ? "groups" : "accounts", NAME(name), "sid");
    if (!found.text[0]) return finish(ERROR_NONE_MAPPED);
    /* All that the caller claims to have room for. */
    memset(sid, 0xAA, *size);
    wmemset(domain, 0, *domain_size);
    copy_sid(found.text, sid);
    *use = is_alias ? SidTypeAlias : SidTypeUser;
    return TRUE;
}

DOUBLE(LookupAccountSidW)
static BOOL WINAPI double_LookupAccountSidW(LPCWSTR system, PSID sid, LPWSTR name, LPDWORD size,
                                            LPWSTR domain, LPDWORD domain_size, PSID_NAME_USE use) {
    Text wanted = sid_text(sid), found;
    for (int index = 0; found = nth("groups", index), found.text[0]; index++) {
        if (strcmp(get("groups", found.text, "sid").text, wanted.text) == 0) break;
    }
    for (size_t index = 0; index < ARRAYSIZE(BUILT_IN); index++) {
        if (strcmp(wanted.text, BUILT_IN[index].sid) == 0) found = format("%s", BUILT_IN[index].name);
    }
    if (!found.text[0]) return finish(ERROR_NONE_MAPPED);
    wmemset(domain, 0, *domain_size);
    *use = SidTypeAlias;
    return MultiByteToWideChar(CP_ACP, 0, found.text, -1, name, *size) != 0;
}

DWORD check_logon(LPCWSTR name, LPCWSTR domain, LPCWSTR password) {
    Text stored = get("accounts", NAME(name), "password");
    bool is_right = wcscmp(domain, L".") == 0 && strcmp(stored.text, NAME(password)) == 0;
    return stored.text[0] && is_right ? planned_failure("logon") : ERROR_LOGON_FAILURE;
}

DOUBLE(LogonUserW)
static BOOL WINAPI double_LogonUserW(LPCWSTR name, LPCWSTR domain, LPCWSTR password, DWORD type,
                                     DWORD provider, PHANDLE token) {
    DWORD error = check_logon(name, domain, password);
    if (error || type != LOGON32_LOGON_INTERACTIVE) return finish(error ?: ERROR_BAD_ARGUMENTS);
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, token)) return FALSE;
    note_logon(*token, get("accounts", NAME(name), "sid").text);
    return TRUE;
}

/* Refuses the first time, as Windows does while it is still unloading the profile. */
DOUBLE(DeleteProfileW)
static BOOL WINAPI double_DeleteProfileW(LPCWSTR sid, LPCWSTR path, LPCWSTR computer) {
    record_call("DeleteProfileW %ls", sid);
    if (!exists("profiles", NAME(sid))) return finish(ERROR_FILE_NOT_FOUND);
    if (planned_failure("DeleteProfileW")) return finish(planned_failure("DeleteProfileW"));
    if (get("profiles", NAME(sid), "loaded").text[0]) {
        forget("profiles", NAME(sid), "loaded");
        return finish(ERROR_SHARING_VIOLATION);
    }
    return erase("profiles", NAME(sid));
}

/* How hedgerow.exe knows that it hears the setup program. */
DOUBLE(GetNamedPipeClientProcessId)
static BOOL WINAPI double_GetNamedPipeClientProcessId(HANDLE pipe, PULONG id) {
    DWORD error = planned_failure("report-pipe");
    return error ? finish(error) : GetNamedPipeClientProcessId(pipe, id);
}
