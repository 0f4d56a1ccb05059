/* Marked regions: the requests behind tally_begin, tally_end and tally_read. */
#include "engine/core/other_threads.h"
#include "engine/core/scope.h"
#include "engine/core/state.h"
#include "engine/record/region.h"
#include "engine/runtime/guest.h"

enum request { TALLY_BEGIN = 0x54410001, TALLY_END, TALLY_READ };

enum { MAX_DEPTH = 256 };

extern struct tool regions_tool;

static struct { bool too_deep, unmatched; } warned;

/* How many regions the thread has open beyond MAX_DEPTH. */
static uint32_t *excess_of(const struct thread *thread) {
    return tool_state(&regions_tool, thread);
}

static void begin(struct thread *thread, const char *text) {
    tools_notice(thread, MARKER_MET);
    uint32_t name = region_named(REGION_MARKED, text);
    region_row(name)->entries++;
    if (thread->stack->markers < MAX_DEPTH) {
        scope_enter_marker(thread, name);
        return;
    }
    ++*excess_of(thread);
    if (!region_lies_in(counts_bank_marker(thread->bank->region), name)) {
        ledger_warn_once(&warned.too_deep,
                         "regions nest more than 256 deep; the cost of deeper ones went to those around them");
    }
}

static void end(struct thread *thread) {
    tools_notice(thread, MARKER_MET);
    if (*excess_of(thread) != 0 && thread->stack->markers == MAX_DEPTH) {
        --*excess_of(thread);
    } else if (!scope_leave_marker(thread)) {
        ledger_warn_once(&warned.unmatched, "the program called tally_end() with no region open in that thread");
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
    *excess_of(child) = 0;
}

static void notice(struct thread *thread, enum happening happening) {
    if (happening == PROCESS_ENDING && core.open_regions.count != 0) {
        other_threads_catch_up(thread, NONE, true);
    }
}

struct tool regions_tool = {"regions", .state_size = sizeof(uint32_t), .inherit = inherit, .notice = notice,
                            .request = serve};
