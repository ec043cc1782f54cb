/* Decodes a PSEC FlatBuffer into the machine's file `specification`, one fact to a line. */

#include "processmodel.h"

#include <setjmp.h>

static const BYTE *bytes;
static size_t size;
static jmp_buf malformed;
static FILE *decoded;

/* Like FlatBuffers' own verifier, this insists on bounds and alignment. */
static UINT64 number_at(size_t place, size_t width) {
    UINT64 number = 0;
    if (place % width || place > size || width > size - place) longjmp(malformed, 1);
    memcpy(&number, bytes + place, width);
    return number;
}

static size_t follow(size_t place) {
    return place ? place + number_at(place, 4) : 0;
}

/* Zero where the table or its field is absent. */
static size_t field(size_t table, size_t index) {
    if (!table) return 0;
    size_t slots = table - (INT32)number_at(table, 4), slot = 4 + 2 * index;
    size_t offset = slot < number_at(slots, 2) ? number_at(slots + slot, 2) : 0;
    return offset ? table + offset : 0;
}

static unsigned scalar(size_t table, size_t index, size_t width) {
    size_t place = field(table, index);
    return place ? number_at(place, width) : 0;
}

static size_t child(size_t table, size_t index) {
    return follow(field(table, index));
}

static size_t length(size_t vector) {
    return vector ? number_at(vector, 4) : 0;
}

static size_t item(size_t vector, size_t index) {
    return follow(vector + 4 + 4 * index);
}

static void put_text(const char *name, size_t text) {
    if (!text) return;
    if (number_at(text + 4 + length(text), 1)) longjmp(malformed, 1);
    fprintf(decoded, "%s %s\n", name, (const char *)bytes + text + 4);
}

static void put_network(size_t network) {
    size_t egress = child(network, 1), rules = child(egress, 1);
    put_text("proxy", child(child(network, 0), 0));
    put_text("peer", child(network, 2));
    if (egress) fprintf(decoded, "egress %s\n", scalar(egress, 0, 1) ? "allow" : "deny");
    for (size_t rule = 0; rule < length(rules); rule++) {
        size_t places = child(item(rules, rule), 0), ports = child(item(rules, rule), 1);
        for (size_t index = 0; index < length(places); index++) {
            size_t subnet = child(item(places, index), 0);
            put_text(format("to /%u", scalar(subnet, 1, 1)).text, child(subnet, 0));
        }
        for (size_t index = 0; index < length(ports); index++) {
            unsigned first = scalar(item(ports, index), 1, 2), last = scalar(item(ports, index), 2, 2);
            fprintf(decoded, "ports %u-%u\n", first, last ? last : first);
        }
        if (!ports) fprintf(decoded, "ports 1-65535\n");
    }
}

static void put_root(void) {
    const char *lists[] = {[4] = "write", [5] = "read", [6] = "deny", [8] = "enumerate"};
    size_t root = number_at(0, 4), version = field(root, 0);
    if (!version || number_at(4, 4) != 0x43455350 /* PSEC */) longjmp(malformed, 1);
    fprintf(decoded, "version %u.%u\n", (unsigned)number_at(version, 2),
            (unsigned)number_at(version + 2, 2));
    put_text("capabilities", child(root, 1));
    fprintf(decoded, "limits win32k=%u ui=%#x\n", scalar(root, 2, 1), scalar(root, 3, 8));
    for (size_t list = 0; list < ARRAYSIZE(lists); list++) {
        size_t paths = lists[list] ? child(root, list) : 0;
        for (size_t index = 0; index < length(paths); index++) put_text(lists[list], item(paths, index));
    }
    put_network(child(root, 7));
}

bool record_specification(const void *buffer, size_t buffer_size) {
    bytes = buffer;
    size = buffer_size;
    decoded = fopen(machine_path("specification").text, "wb");
    if (!decoded) abort();
    if (setjmp(malformed)) {
        fclose(decoded);
        return false;
    }
    put_root();
    return fclose(decoded) == 0;
}
