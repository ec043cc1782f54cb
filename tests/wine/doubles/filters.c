/* The Windows Filtering Platform. These are exported, since the library stands in for fwpuclnt. */

#include "filters.h"

#include <fwpmu.h>

#define EXPORT __declspec(dllexport)
/* FWPM_SESSION_FLAG_DYNAMIC, which MinGW's headers lack. */
#define DYNAMIC_SESSION 0x1
#define ENGINE ((HANDLE)0xE61)
/* What a dynamic session adds is kept as the kind "trial", and ends with it. */
#define DYNAMIC_ENGINE ((HANDLE)0xE62)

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
    {"b235ae9a-1d64-49b8-a44c-5ff3d9095045", "remote-address"},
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
    if ((match == FWP_MATCH_EQUAL || match == FWP_MATCH_NOT_EQUAL) &&
        value->type == FWP_SECURITY_DESCRIPTOR_TYPE &&
        GetSecurityDescriptorLength(value->sd->data) == value->sd->size) {
        PSID owner;
        BOOL is_default;
        GetSecurityDescriptorOwner(value->sd->data, &owner, &is_default);
        return format("%s%s=%s%s", field.text, match == FWP_MATCH_EQUAL ? "" : "!",
                      owner ? format("O:%s", sid_text(owner).text).text : "",
                      dacl_text(value->sd->data).text);
    }
    if (match == FWP_MATCH_EQUAL && value->type == FWP_V4_ADDR_MASK) {
        return format("%s=%#x/%#x", field.text, value->v4AddrMask->addr, value->v4AddrMask->mask);
    }
    if (match == FWP_MATCH_EQUAL && value->type == FWP_BYTE_ARRAY16_TYPE &&
        memcmp(value->byteArray16, (const BYTE[16]){[15] = 1}, 16) == 0) {
        return format("%s=::1", field.text);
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
    note_changed_filters();
    if (engine == DYNAMIC_ENGINE) return planned_failure("trial");
    if (engine != ENGINE) return ERROR_INVALID_HANDLE;
    return is_in_transaction ? planned_failure(function) : (DWORD)FWP_E_NO_TXN_IN_PROGRESS;
}

EXPORT DWORD WINAPI FwpmEngineOpen0(const wchar_t *server, UINT32 service,
                                    SEC_WINNT_AUTH_IDENTITY_W *identity,
                                    const FWPM_SESSION0 *session, HANDLE *engine) {
    if (server || service != RPC_C_AUTHN_DEFAULT) return ERROR_NOT_SUPPORTED;
    *engine = session && session->flags == DYNAMIC_SESSION ? DYNAMIC_ENGINE : ENGINE;
    return 0;
}

EXPORT DWORD WINAPI FwpmEngineClose0(HANDLE engine) {
    if (engine == DYNAMIC_ENGINE) {
        for (Text key; key = nth("trial", 0), key.text[0];) erase("trial", key.text);
        note_changed_filters();
        record_call("trial ended");
    }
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
    if (filter->weight.type != FWP_UINT64) return FWP_E_INVALID_WEIGHT;
    FWP_ACTION_TYPE action = filter->action.type;
    if (action != FWP_ACTION_BLOCK && action != FWP_ACTION_PERMIT) return FWP_E_INVALID_ACTION_TYPE;

    Text rule = format("%s %s weight=%#x", key_name(&filter->layerKey).text,
                       action == FWP_ACTION_BLOCK ? "block" : "permit",
                       (unsigned)(*filter->weight.uint64 >> 48));
    for (UINT32 index = 0; index < filter->numFilterConditions; index++) {
        rule = format("%s %s", rule.text, condition_text(&filter->filterCondition[index]).text);
    }
    if (engine == DYNAMIC_ENGINE) {
        static int count;
        if (filter->flags) return FWP_E_DYNAMIC_SESSION_IN_PROGRESS;
        record_call("trial of %s", rule.text);
        put("trial", format("%d", count++).text, "rule", rule.text);
        return 0;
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
