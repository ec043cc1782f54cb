/* What the recorded filters would make of a loopback connection. */

#include "filters.h"

#define MOST_RULES 32

/* Whose token a thread has. An empty SID stands for the process's own. */
typedef struct {
    char sid[64];
    /* Wine's tokens do not show how, and setup derives only one kind for the offline account. */
    bool is_derived;
} Party;

static Party logged_on, impersonated, listening;
static HANDLE logon_token;
static DWORD impersonating_thread;
static Text rules[MOST_RULES];
static int rule_count = -1;

void note_logon(HANDLE token, const char *sid) {
    logon_token = token;
    snprintf(logged_on.sid, sizeof logged_on.sid, "%s", sid);
    impersonating_thread = 0;
}

void note_changed_filters(void) {
    rule_count = -1;
}

static void load_rules(void) {
    if (rule_count >= 0) return;
    rule_count = 0;
    const char *kinds[] = {"filters", "trial"};
    for (size_t kind = 0; kind < ARRAYSIZE(kinds); kind++) {
        Text key;
        for (int index = 0; key = nth(kinds[kind], index), key.text[0]; index++) {
            if (rule_count == MOST_RULES) abort();
            rules[rule_count++] = get(kinds[kind], key.text, "rule");
        }
    }
}

static Party this_thread(void) {
    return GetCurrentThreadId() == impersonating_thread ? impersonated : (Party){"", false};
}

static bool covers_port(const char *rule, unsigned port) {
    const char *range = strstr(rule, "-port=");
    if (!range) return true;
    for (unsigned low, high; range; range = strstr(range + 1, "-port=")) {
        if (sscanf(range, "-port=%u-%u", &low, &high) == 2 && low <= port && port <= high) return true;
    }
    return false;
}

static bool covers_party(const char *rule, const Party *party) {
    bool is_named = party->sid[0] && strstr(rule, format(";%s)", party->sid).text);
    if (strstr(rule, "user=")) return is_named && !party->is_derived;
    if (!strstr(rule, "user!=") || planned_failure("negation-matches-all")) return true;
    return is_named && !planned_failure("negation-matches-none");
}

static bool is_blocked(const char *layer, int version, const Party *party, unsigned port) {
    Text place = format("%s%d ", layer, version);
    bool is_blocked = false;
    load_rules();
    for (int index = 0; index < rule_count; index++) {
        const char *rule = rules[index].text;
        if (strncmp(rule, place.text, strlen(place.text)) != 0 || !covers_port(rule, port) ||
            !covers_party(rule, party) ||
            (strstr(rule, "flags=loopback") && planned_failure("loopback-flag"))) {
            continue;
        }
        if (strstr(rule, " permit ")) return false;
        is_blocked = true;
    }
    return is_blocked;
}

DOUBLE(ImpersonateLoggedOnUser)
static BOOL WINAPI double_ImpersonateLoggedOnUser(HANDLE token) {
    if (!logon_token) return ImpersonateLoggedOnUser(token);
    impersonated = logged_on;
    impersonated.is_derived = token != logon_token;
    impersonating_thread = GetCurrentThreadId();
    return TRUE;
}

DOUBLE(listen)
static int WSAAPI double_listen(SOCKET socket, int backlog) {
    listening = this_thread();
    return listen(socket, backlog);
}

DOUBLE(connect)
static int WSAAPI double_connect(SOCKET socket, const struct sockaddr *address, int size) {
    /* Both families have it in the same place. */
    unsigned port = ntohs(((const struct sockaddr_in *)address)->sin_port);
    int error = 0, version = address->sa_family == AF_INET6 ? 6 : 4;
    if (is_runner()) {
        /* It connects only to see that the filters are there. */
        record_call("connect %u", port);
        error = nth("filters", 0).text[0] ? WSAEACCES : 0;
    } else if (logon_token) {
        Party client = this_thread();
        if (is_blocked("accept", version, &listening, port)) error = WSAETIMEDOUT;
        if (is_blocked("connect", version, &client, port)) error = WSAEACCES;
    }
    if (!error) return connect(socket, address, size);
    WSASetLastError(error);
    return SOCKET_ERROR;
}
