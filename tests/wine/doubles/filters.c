/* The Windows Filtering Platform. These are exported, since the library stands in for fwpuclnt. */

#include "doubles.h"

#include <fwpmu.h>

#define EXPORT __declspec(dllexport)
#define ENGINE ((HANDLE)0xE61)

/* MinGW's headers lack these keys. */
static const struct {
    const char *key, *name;
} KEYS[] = {
    {"c38d57d1-05a7-4c33-904f-7fbceee60e82", "connect4"},
    {"4a72393b-319f-44bc-84c3-ba54dcb3b6b4", "connect6"},
    {"e1cd9fe7-f4b5-4273-96c0-592e487b8650", "accept4"},
    {"a3b42c97-9f04-4672-b87e-cee9c483257f", "accept6"},
    {"1247d66d-0b60-4a15-8d44-7155d0f53a0c", "bind4"},
    {"55a650e1-5f0a-4eca-a653-88f53b26aa8c", "bind6"},
    {"af043a0a-b34d-4f86-979c-c90371af6e66", "user"},
    {"3971ef2b-623e-4f9a-8cb1-6e79b806b9a7", "protocol"},
    {"632ce23b-5167-435c-86d7-e903684aa80c", "flags"},
    {"c35a604d-d22b-4e1a-91b4-68f674ee674b", "remote-port"},
    {"0c1ba1af-5765-453f-af22-a8f791ac775b", "local-port"},
};

static bool is_in_transaction;

static Text key_name(const GUID *key) {
    Text text = guid_text(key);
    for (size_t index = 0; index < ARRAYSIZE(KEYS); index++) {
        if (strcmp(text.text, KEYS[index].key) == 0) return format("%s", KEYS[index].name);
    }
    return text;
}

static Text condition_text(const FWPM_FILTER_CONDITION0 *condition) {
    const FWP_CONDITION_VALUE0 *value = &condition->conditionValue;
    Text field = key_name(&condition->fieldKey);
    FWP_MATCH_TYPE match = condition->matchType;
    if (match == FWP_MATCH_EQUAL && value->type == FWP_SECURITY_DESCRIPTOR_TYPE &&
        GetSecurityDescriptorLength(value->sd->data) == value->sd->size) {
        return format("%s=%s", field.text, dacl_text(value->sd->data).text);
    }
    if (match == FWP_MATCH_EQUAL && value->type == FWP_UINT8) {
        return format("%s=%u", field.text, value->uint8);
    }
    if (match == FWP_MATCH_FLAGS_ALL_SET && value->type == FWP_UINT32 &&
        value->uint32 == FWP_CONDITION_FLAG_IS_LOOPBACK) {
        return format("%s=loopback", field.text);
    }
    if (match == FWP_MATCH_RANGE && value->type == FWP_RANGE_TYPE) {
        const FWP_VALUE0 *low = &value->rangeValue->valueLow, *high = &value->rangeValue->valueHigh;
        if (low->type == FWP_UINT16 && high->type == FWP_UINT16) {
            return format("%s=%u-%u", field.text, low->uint16, high->uint16);
        }
    }
    return format("%s=malformed", field.text);
}

static DWORD begin_change(HANDLE engine, const char *function) {
    record_call("%s", function);
    if (engine != ENGINE) return ERROR_INVALID_HANDLE;
    return is_in_transaction ? planned_failure(function) : (DWORD)FWP_E_NO_TXN_IN_PROGRESS;
}

EXPORT DWORD WINAPI FwpmEngineOpen0(const wchar_t *server, UINT32 service,
                                    SEC_WINNT_AUTH_IDENTITY_W *identity,
                                    const FWPM_SESSION0 *session, HANDLE *engine) {
    if (server || service != RPC_C_AUTHN_WINNT) return ERROR_NOT_SUPPORTED;
    /* What a dynamic session adds ends with it. */
    if (session && session->flags) return FWP_E_DYNAMIC_SESSION_IN_PROGRESS;
    *engine = ENGINE;
    return 0;
}

EXPORT DWORD WINAPI FwpmEngineClose0(HANDLE engine) {
    if (is_in_transaction) record_call("aborted");
    is_in_transaction = false;
    return 0;
}

EXPORT DWORD WINAPI FwpmTransactionBegin0(HANDLE engine, UINT32 flags) {
    is_in_transaction = flags == 0;
    return begin_change(engine, __func__);
}

EXPORT DWORD WINAPI FwpmTransactionCommit0(HANDLE engine) {
    DWORD error = begin_change(engine, __func__);
    is_in_transaction = false;
    return error;
}

EXPORT DWORD WINAPI FwpmSubLayerAdd0(HANDLE engine, const FWPM_SUBLAYER0 *sublayer,
                                     PSECURITY_DESCRIPTOR descriptor) {
    DWORD error = begin_change(engine, __func__);
    Text key = guid_text(&sublayer->subLayerKey);
    if (error) return error;
    if (!sublayer->displayData.name) return FWP_E_NULL_DISPLAY_NAME;
    if (exists("sublayers", key.text)) return FWP_E_ALREADY_EXISTS;
    put("sublayers", key.text, "settings",
        format("flags=%u weight=%#x provider=%d", sublayer->flags, sublayer->weight,
               sublayer->providerKey != NULL).text);
    return 0;
}

EXPORT DWORD WINAPI FwpmSubLayerDeleteByKey0(HANDLE engine, const GUID *key) {
    DWORD error = begin_change(engine, __func__);
    Text name = guid_text(key), filter;
    if (error) return error;
    for (int index = 0; filter = nth("filters", index), filter.text[0]; index++) {
        if (!strcmp(get("filters", filter.text, "sublayer").text, name.text)) return FWP_E_IN_USE;
    }
    return erase("sublayers", name.text) ? 0 : FWP_E_SUBLAYER_NOT_FOUND;
}

EXPORT DWORD WINAPI FwpmFilterAdd0(HANDLE engine, const FWPM_FILTER0 *filter,
                                   PSECURITY_DESCRIPTOR descriptor, UINT64 *id) {
    DWORD error = begin_change(engine, __func__);
    Text key = guid_text(&filter->filterKey), sublayer = guid_text(&filter->subLayerKey);
    if (error) return error;
    if (!filter->displayData.name) return FWP_E_NULL_DISPLAY_NAME;
    if (!exists("sublayers", sublayer.text)) return FWP_E_SUBLAYER_NOT_FOUND;
    if (exists("filters", key.text)) return FWP_E_ALREADY_EXISTS;
    if (filter->weight.type != FWP_UINT8 || filter->weight.uint8 > 15) return FWP_E_INVALID_WEIGHT;
    FWP_ACTION_TYPE action = filter->action.type;
    if (action != FWP_ACTION_BLOCK && action != FWP_ACTION_PERMIT) return FWP_E_INVALID_ACTION_TYPE;

    Text rule = format("%s %s weight=%u", key_name(&filter->layerKey).text,
                       action == FWP_ACTION_BLOCK ? "block" : "permit", filter->weight.uint8);
    for (UINT32 index = 0; index < filter->numFilterConditions; index++) {
        rule = format("%s %s", rule.text, condition_text(&filter->filterCondition[index]).text);
    }
    put("filters", key.text, "rule", rule.text);
    put("filters", key.text, "flags", format("%u", filter->flags).text);
    put("filters", key.text, "sublayer", sublayer.text);
    put("filters", key.text, "description", format("%ls", filter->displayData.description).text);
    return 0;
}

EXPORT DWORD WINAPI FwpmFilterDeleteByKey0(HANDLE engine, const GUID *key) {
    DWORD error = begin_change(engine, __func__);
    if (error) return error;
    return erase("filters", guid_text(key).text) ? 0 : FWP_E_FILTER_NOT_FOUND;
}

typedef struct {
    FWPM_FILTER0 filter;
    WCHAR description[1024];
} Found;

EXPORT DWORD WINAPI FwpmFilterGetByKey0(HANDLE engine, const GUID *key, FWPM_FILTER0 **result) {
    if (!exists("filters", guid_text(key).text)) return FWP_E_FILTER_NOT_FOUND;
    Found *found = calloc(1, sizeof *found);
    if (!found) abort();
    MultiByteToWideChar(CP_ACP, 0, get("filters", guid_text(key).text, "description").text, -1,
                        found->description, ARRAYSIZE(found->description));
    found->filter.displayData.description = found->description;
    *result = (FWPM_FILTER0 *)found;
    return 0;
}

EXPORT void WINAPI FwpmFreeMemory0(void **memory) {
    SecureZeroMemory(*memory, sizeof(Found));
    free(*memory);
    *memory = NULL;
}

/* The runner connects only to see that the filters are there. */
DOUBLE(connect)
static int WSAAPI double_connect(SOCKET socket, const struct sockaddr *address, int size) {
    if (!is_runner()) return connect(socket, address, size);
    record_call("connect %u", ntohs(((const struct sockaddr_in *)address)->sin_port));
    if (!nth("filters", 0).text[0]) return connect(socket, address, size);
    WSASetLastError(WSAEACCES);
    return SOCKET_ERROR;
}
