/* Windows Defender Firewall's COM objects. Any method that is not here is null, and so crashes. */

#include "doubles.h"

#include <initguid.h>
#include <netfw.h>

/* One rule is in hand at a time, and is stored under this kind until it is added. */
#define DRAFT "draft", "rule"

static HRESULT WINAPI query(void *self, REFIID wanted, void **result) {
    *result = self;
    return S_OK;
}

static ULONG WINAPI count_nothing(void *self) { return 1; }

#define UNKNOWN                                                                                  \
    .QueryInterface = (void *)query, .AddRef = (void *)count_nothing,                            \
    .Release = (void *)count_nothing

#define NUMBER(name, type)                                                                       \
    static HRESULT WINAPI put_##name(INetFwRule3 *self, type value) {                            \
        put(DRAFT, #name, format("%d", (int)value).text);                                        \
        return S_OK;                                                                             \
    }                                                                                            \
    static HRESULT WINAPI get_##name(INetFwRule3 *self, type *value) {                           \
        *value = atoi(get(DRAFT, #name).text);                                                   \
        return S_OK;                                                                             \
    }

#define STRING(name)                                                                             \
    static HRESULT WINAPI put_##name(INetFwRule3 *self, BSTR value) {                            \
        put(DRAFT, #name, format("%.*ls", (int)SysStringLen(value), value).text);                \
        return S_OK;                                                                             \
    }                                                                                            \
    static HRESULT WINAPI get_##name(INetFwRule3 *self, BSTR *value) {                           \
        WCHAR wide[sizeof(Text)];                                                                \
        MultiByteToWideChar(CP_ACP, 0, get(DRAFT, #name).text, -1, wide, ARRAYSIZE(wide));       \
        *value = SysAllocString(wide);                                                           \
        return S_OK;                                                                             \
    }

STRING(Name)
STRING(Description)
STRING(RemoteAddresses)
STRING(LocalUserAuthorizedList)
NUMBER(Direction, NET_FW_RULE_DIRECTION)
NUMBER(Action, NET_FW_ACTION)
NUMBER(Protocol, LONG)
NUMBER(Profiles, LONG)
NUMBER(Enabled, VARIANT_BOOL)

#define PROPERTY(name) .put_##name = put_##name, .get_##name = get_##name

static INetFwRule3 rule = {&(INetFwRule3Vtbl){
    UNKNOWN, PROPERTY(Name), PROPERTY(Description), PROPERTY(RemoteAddresses),
    PROPERTY(LocalUserAuthorizedList), PROPERTY(Direction), PROPERTY(Action), PROPERTY(Protocol),
    PROPERTY(Profiles), PROPERTY(Enabled)}};

static void copy_rule(const char *from_kind, const char *from, const char *kind, const char *name) {
    Text source = format("%s\\%s", from_kind, from), field;
    erase(kind, name);
    for (int index = 0; field = nth(source.text, index), field.text[0]; index++) {
        put(kind, name, field.text, get(from_kind, from, field.text).text);
    }
}

static HRESULT WINAPI add_rule(INetFwRules *self, INetFwRule *added) {
    Text name = get(DRAFT, "Name");
    record_call("INetFwRules::Add %s", name.text);
    if ((void *)added != &rule) return E_INVALIDARG;
    copy_rule(DRAFT, "rules", name.text);
    return S_OK;
}

static HRESULT WINAPI remove_rule(INetFwRules *self, BSTR name) {
    record_call("INetFwRules::Remove %ls", name);
    erase("rules", format("%ls", name).text);
    return S_OK;
}

static HRESULT WINAPI find_rule(INetFwRules *self, BSTR wide_name, INetFwRule **found) {
    Text name = format("%ls", wide_name);
    if (!exists("rules", name.text)) return HRESULT_FROM_WIN32(ERROR_FILE_NOT_FOUND);
    copy_rule("rules", name.text, DRAFT);
    *found = (INetFwRule *)&rule;
    return S_OK;
}

static INetFwRules rules = {
    &(INetFwRulesVtbl){UNKNOWN, .Add = add_rule, .Remove = remove_rule, .Item = find_rule}};

static HRESULT WINAPI get_rules(INetFwPolicy2 *self, INetFwRules **result) {
    *result = &rules;
    return planned_failure("firewall");
}

static HRESULT WINAPI is_enabled(INetFwPolicy2 *self, NET_FW_PROFILE_TYPE2 profile,
                                 VARIANT_BOOL *result) {
    *result = VARIANT_TRUE;
    return S_OK;
}

static HRESULT WINAPI modify_state(INetFwPolicy2 *self, NET_FW_MODIFY_STATE *result) {
    *result = planned_failure("local-rules") ? NET_FW_MODIFY_STATE_GP_OVERRIDE
                                             : NET_FW_MODIFY_STATE_OK;
    return S_OK;
}

static INetFwPolicy2 policy = {&(INetFwPolicy2Vtbl){UNKNOWN, .get_Rules = get_rules,
                                                    .get_FirewallEnabled = is_enabled,
                                                    .get_LocalPolicyModifyState = modify_state}};

DOUBLE(CoCreateInstance)
static HRESULT WINAPI double_CoCreateInstance(REFCLSID class, LPUNKNOWN outer, DWORD context,
                                              REFIID wanted, LPVOID *result) {
    APTTYPE apartment;
    APTTYPEQUALIFIER qualifier;
    if (FAILED(CoGetApartmentType(&apartment, &qualifier))) return CO_E_NOTINITIALIZED;
    if (IsEqualGUID(class, &CLSID_NetFwPolicy2) && IsEqualGUID(wanted, &IID_INetFwPolicy2)) {
        *result = &policy;
    } else if (IsEqualGUID(class, &CLSID_NetFwRule) && IsEqualGUID(wanted, &IID_INetFwRule3)) {
        erase(DRAFT);
        *result = &rule;
    } else {
        return REGDB_E_CLASSNOTREG;
    }
    return S_OK;
}
