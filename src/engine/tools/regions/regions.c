/* Marked regions: the requests behind tally_begin, tally_end and tally_read. */
#include "engine/core/tool.h"
#include "engine/record/region.h"
#include "engine/runtime/guest.h"

#include <string.h>

enum request { TALLY_BEGIN = 0x54410001, TALLY_END, TALLY_READ };

enum { MAX_DEPTH = 256 };

/* The regions that a thread has open. */
struct nesting {
    uint32_t depth;
    uint32_t outer[MAX_DEPTH]; /* the marker to go back to at each end */
};

extern struct tool regions_tool;

static struct { bool too_deep, unmatched; } warned;

/* A region that is open already stays the one it is, so that recursion needs no more banks. */
static void begin(struct thread *thread, const char *name) {
    struct nesting *nesting = tool_state(&regions_tool, thread);
    uint32_t outer = counts_bank_marker(thread->bank->region);
    uint32_t row = outer;
    while (row != NONE && strcmp(ledger_text(region_row(row)->name), name) != 0) {
        row = region_row(row)->parent;
    }
    bool open = row != NONE;
    row = open ? row : region_named(REGION_MARKED, outer, name);
    region_row(row)->entries++;
    if (nesting->depth < MAX_DEPTH) {
        nesting->outer[nesting->depth] = outer;
        thread_set_marker(thread, open ? outer : row);
    } else if (!open) {
        ledger_warn_once(&warned.too_deep,
                         "regions nest more than 256 deep; the cost of deeper ones went to those around them");
    }
    nesting->depth++;
}

static void end(struct thread *thread) {
    struct nesting *nesting = tool_state(&regions_tool, thread);
    if (nesting->depth == 0) {
        ledger_warn_once(&warned.unmatched, "the program called tally_end() with no region open in that thread");
    } else if (--nesting->depth < MAX_DEPTH) {
        thread_set_marker(thread, nesting->outer[nesting->depth]);
    }
}

static uint64_t read_own_counts(const struct thread *thread, uint64_t address, uint64_t capacity) {
    uint64_t events[EVENT_LIMIT];
    uint64_t count = capacity < EVENT_COUNT ? capacity : EVENT_COUNT;
    thread_events(thread, events);
    return guest_write_locked(address, events, count * sizeof *events) ? count : 0;
}

static void serve(struct thread *thread, uint32_t block, const uint64_t words[3], uint64_t *result) {
    (void)block;
    char name[MAX_REGION_NAME];
    if (words[0] == TALLY_BEGIN) {
        begin(thread, region_read_name(name, words[1]));
        *result = 1;
    } else if (words[0] == TALLY_END) {
        end(thread);
        *result = 1;
    } else if (words[0] == TALLY_READ) {
        *result = read_own_counts(thread, words[1], words[2]);
    }
}

static void inherit(struct thread *child, const struct thread *parent) {
    (void)parent;
    ((struct nesting *)tool_state(&regions_tool, child))->depth = 0;
}

struct tool regions_tool = {"regions", .state_size = sizeof(struct nesting), .inherit = inherit, .request = serve};
