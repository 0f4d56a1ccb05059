#include "engine/regions.h"

#include "engine/block.h"
#include "engine/hooks.h"
#include "engine/linux/guest.h"
#include "engine/linux/maps.h"
#include "engine/observe/log.h"
#include "engine/thread.h"
#include "engine/util/lock.h"
#include "engine/util/map.h"

#include <string.h>

enum request {
    RUNNING_ON_VALGRIND = 0x1001,
    CALLGRIND_DUMP = 0x43540000,
    CALLGRIND_ZERO,
    CALLGRIND_TOGGLE,
    CALLGRIND_DUMP_NAMED,
    CALLGRIND_START,
    CALLGRIND_STOP,
    CACHEGRIND_START = 0x43470000,
    CACHEGRIND_STOP,
    TALLY_BEGIN = 0x54410001,
    TALLY_END,
    TALLY_READ,
};

enum { MAX_NAME = 1024 };

struct sums {
    uint64_t all[EVENT_COUNT_WITH_CACHES];
    uint64_t collected[EVENT_COUNT_WITH_CACHES]; /* while a thread had toggled collection on */
};

/* What Callgrind would have counted. Instrumentation is for the whole process; collection is for each thread.
 * A harness that starts either one is taken to have begun with it off, as Callgrind's options would have it. */
static struct {
    struct sums last, since_zero, at_start;
    bool started, stopped, toggled;
} callgrind;

static struct map rows_by_name, watched_addresses;
static uint32_t function_row = NONE;

static struct counts_region *region_at(uint32_t row) {
    return &LEDGER_ROWS(REGIONS, region)[row];
}

static uint32_t region_named(enum counts_region_kind kind, uint32_t parent, const char *name) {
    for (uint64_t key = hash_bytes((uint64_t)parent << 8 | kind, name, strlen(name));; key++) {
        uint32_t *row = map_place(&rows_by_name, key);
        if (*row == NONE) {
            *row =
                ledger_append(TABLE_REGIONS, &(struct counts_region){kind, parent, .name = ledger_add_string(name)}, 1);
        }
        const struct counts_region *found = region_at(*row);
        if (found->kind == kind && found->parent == parent && strcmp(ledger_text(found->name), name) == 0) {
            return *row;
        }
    }
}

static void warn_once(bool *warned, const char *text) {
    if (!*warned) {
        ledger_note(NOTE_WARNING, true, ledger_add_string(text));
    }
    *warned = true;
}

static void move(struct thread *thread, uint32_t marker, unsigned toggled_flags) {
    uint32_t region = thread->bank->region;
    thread_switch_bank(thread, counts_bank_region(marker, counts_bank_flags(region) ^ toggled_flags));
}

static void toggle(struct thread *thread, enum counts_bank_flag flag) {
    move(thread, counts_bank_marker(thread->bank->region), flag);
}

/* ---- Markers ---- */

static const char *read_name(char name[MAX_NAME], uint64_t address) {
    name[0] = '\0';
    guest_read_string(name, address, MAX_NAME - 1);
    name[MAX_NAME - 1] = '\0';
    return name[0] != '\0' ? name : "(unnamed)";
}

/* A region that is open already stays the one it is, so that recursion needs no more banks. */
static void begin(struct thread *thread, const char *name) {
    static bool warned;
    uint32_t outer = counts_bank_marker(thread->bank->region);
    uint32_t row = outer;
    while (row != NONE && strcmp(ledger_text(region_at(row)->name), name) != 0) {
        row = region_at(row)->parent;
    }
    bool open = row != NONE;
    row = open ? row : region_named(REGION_MARKED, outer, name);
    region_at(row)->entries++;
    if (thread->regions.depth < MAX_REGION_DEPTH) {
        thread->regions.outer[thread->regions.depth] = outer;
        move(thread, open ? outer : row, 0);
    } else if (!open) {
        warn_once(&warned, "regions nest more than 256 deep; the cost of deeper ones went to those around them");
    }
    thread->regions.depth++;
}

static void end(struct thread *thread) {
    static bool warned;
    if (thread->regions.depth == 0) {
        warn_once(&warned, "the program called tally_end() with no region open in that thread");
    } else if (--thread->regions.depth < MAX_REGION_DEPTH) {
        move(thread, thread->regions.outer[thread->regions.depth], 0);
    }
}

static uint64_t read_own_counts(const struct thread *thread, uint64_t address, uint64_t capacity) {
    uint64_t events[EVENT_COUNT_WITH_CACHES];
    uint64_t count = capacity <= EVENT_REP_ITERATIONS ? capacity : EVENT_REP_ITERATIONS + 1;
    thread_events(thread, events);
    return guest_write_locked(address, events, count * sizeof *events) ? count : 0;
}

/* ---- Valgrind's requests ---- */

/* Takes in what has run since the last request. Its cache misses are not counted until the logs are read. */
static void catch_up(const struct thread *thread) {
    if (ledger.settings.caches[CACHE_D1].sets != 0) {
        log_drain_process(thread);
    }
    struct sums now;
    thread_process_events(now.all, BANK_COLLECTING, now.collected);
    for (int i = 0; i < EVENT_COUNT_WITH_CACHES && !callgrind.stopped; i++) {
        callgrind.since_zero.all[i] += now.all[i] - callgrind.last.all[i];
        callgrind.since_zero.collected[i] += now.collected[i] - callgrind.last.collected[i];
    }
    callgrind.last = now;
}

static void add_to_sum(const char *name, const uint64_t *events, const uint64_t *less) {
    struct counts_region *region = region_at(region_named(REGION_SUMMED, NONE, name));
    region->entries++;
    for (int i = 0; i < EVENT_COUNT_WITH_CACHES; i++) {
        region->events[i] += events[i] - (less != NULL ? less[i] : 0);
    }
}

static void dump(const struct thread *thread, const char *name) {
    catch_up(thread);
    if (name != NULL) {
        add_to_sum(name, callgrind.toggled ? callgrind.since_zero.collected : callgrind.since_zero.all, NULL);
    }
    callgrind.since_zero = (struct sums){0};
}

static void set_instrumenting(const struct thread *thread, bool on) {
    catch_up(thread);
    bool first = !callgrind.started && !callgrind.stopped;
    if (!first && callgrind.stopped != on) {
        return;
    }
    if (on) {
        callgrind.at_start = callgrind.last;
        callgrind.since_zero = first ? (struct sums){0} : callgrind.since_zero;
    } else if (callgrind.started) {
        add_to_sum("valgrind:instrumented", callgrind.last.all, callgrind.at_start.all);
    }
    callgrind.started |= on;
    callgrind.stopped = !on;
}

static void toggle_collecting(struct thread *thread) {
    callgrind.toggled = true;
    toggle(thread, BANK_COLLECTING);
    region_at(region_named(REGION_COLLECTED, NONE, "valgrind:collected"))->entries +=
        (counts_bank_flags(thread->bank->region) & BANK_COLLECTING) != 0;
}

/* A harness asks in order to measure. System libraries ask in order to help Memcheck, and would then run otherwise. */
static bool deserves_yes(uint32_t block) {
    const struct counts_mapping *mapping = &LEDGER_ROWS(MAPPINGS, mapping)[block_row(block)->mapping];
    const char *path = mapping->kind == MAPPING_FILE ? ledger_text(mapping->path) : "";
    return !starts_with(path, "/usr/lib") && !starts_with(path, "/usr/bin/") && !starts_with(path, "/lib");
}

void regions_request(struct thread *thread, uint64_t address) {
    uint64_t *result = &thread->registers.r[RDX];
    uint64_t words[3];
    char name[MAX_NAME];
    switch (guest_read(words, thread->registers.r[RAX], sizeof words) ? words[0] : 0) {
    case TALLY_BEGIN:
        begin(thread, read_name(name, words[1]));
        *result = 1;
        break;
    case TALLY_END:
        end(thread);
        *result = 1;
        break;
    case TALLY_READ:
        *result = read_own_counts(thread, words[1], words[2]);
        break;
    case RUNNING_ON_VALGRIND:
        *result = deserves_yes(block_find(address)) ? 1 : *result;
        break;
    case CALLGRIND_DUMP:
        dump(thread, "valgrind:dump");
        break;
    case CALLGRIND_DUMP_NAMED:
        dump(thread, read_name(name, words[1]));
        break;
    case CALLGRIND_ZERO:
        dump(thread, NULL);
        break;
    case CALLGRIND_TOGGLE:
        toggle_collecting(thread);
        break;
    case CALLGRIND_START:
    case CACHEGRIND_START:
        set_instrumenting(thread, true);
        break;
    case CALLGRIND_STOP:
    case CACHEGRIND_STOP:
        set_instrumenting(thread, false);
        break;
    default:
        break;
    }
}

/* ---- Chosen functions ----
 *
 * A thread leaves one when rsp rises above where it was on entry. That needs testing in few places: at addresses that
 * such a function was to return to, after a block that has loaded rsp, as longjmp and unwinders do, and after a
 * sigreturn. */

void regions_init(void) {
    if (ledger.settings.only_in_functions) {
        function_row = region_named(REGION_FUNCTIONS, NONE, "");
        hooks_want(1 << HOOK_CHOSEN_FUNCTION);
    }
}

static void watch(uint64_t address) {
    if (map_get(&watched_addresses, address) == NONE) {
        *map_place(&watched_addresses, address) = true;
        if (block_find(address) != NONE) {
            block_retire(block_find(address));
        }
    }
}

/* Returns the flag that a block needs if it cannot be known where it leads. */
static unsigned watch_successors(uint32_t block) {
    struct instruction last = block_last_instruction(block);
    enum counts_ending ending = block_row(block)->ending;
    if (ending == ENDING_INDIRECT_JUMP || ending == ENDING_RETURN) {
        return BLOCK_UNWINDS;
    }
    if (ending == ENDING_JUMP || ending == ENDING_CONDITIONAL) {
        watch(instruction_target(&last));
    }
    watch(instruction_end(&last));
    return 0;
}

unsigned regions_block_flags(uint32_t block, bool loads_rsp) {
    if (function_row == NONE) {
        return 0;
    }
    unsigned flags = loads_rsp ? watch_successors(block) : 0;
    return flags | (map_get(&watched_addresses, block_row(block)->address) != NONE ? BLOCK_AFTER_CHOSEN : 0);
}

/* On another stack, such as a signal handler's or a coroutine's, the thread is still inside. But nothing comes back to
 * a frame on the signal stack once the thread is off it. */
static bool has_left(const struct thread *thread) {
    uint64_t frame = thread->bank->region_frame;
    uint64_t sp = thread->registers.r[RSP];
    bool entered_in_handler = signals_on_stack(&thread->signals.stack, frame);
    if (entered_in_handler != signals_on_stack(&thread->signals.stack, sp)) {
        return entered_in_handler;
    }
    return sp > frame && maps_find(sp) == maps_find(frame);
}

static bool enters(const struct thread *thread, uint32_t block) {
    return (block_get(block)->flags & BLOCK_CHOSEN) && thread->bank->region_frame == OUTSIDE_FUNCTION;
}

bool regions_at_boundary(const struct thread *thread, uint32_t block) {
    return enters(thread, block) || has_left(thread);
}

void regions_check_unwound(struct thread *thread) {
    if (has_left(thread)) {
        thread->bank->region_frame = OUTSIDE_FUNCTION;
        toggle(thread, BANK_IN_FUNCTION);
    }
}

void regions_after_sigreturn(struct thread *thread) {
    if (thread->bank->region_frame != OUTSIDE_FUNCTION) {
        engine_lock();
        regions_check_unwound(thread);
        engine_unlock();
    }
}

void regions_cross_boundary(struct thread *thread, uint32_t block) {
    regions_check_unwound(thread);
    if (!enters(thread, block)) {
        return;
    }
    thread->bank->region_frame = thread->registers.r[RSP];
    toggle(thread, BANK_IN_FUNCTION);
    region_at(function_row)->entries++;
    uint64_t address = 0;
    if (guest_read(&address, thread->registers.r[RSP], sizeof address)) {
        watch(address);
    }
}

void regions_forked(void) {
    for (uint32_t row = 0; row < ledger.tables[TABLE_REGIONS].count; row++) {
        region_at(row)->entries = 0;
        memset(region_at(row)->events, 0, sizeof region_at(row)->events);
    }
    callgrind.last = callgrind.since_zero = callgrind.at_start = (struct sums){0};
}
