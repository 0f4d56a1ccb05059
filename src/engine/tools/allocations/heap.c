#include "engine/tools/allocations/heap.h"

#include "contract/allocations.h"
#include "engine/core/log.h"
#include "engine/core/other_threads.h"
#include "engine/core/state.h"
#include "engine/record/region.h"

/* One thread's call from one place, or one calling context. */
struct holder {
    uint64_t bytes;
    uint32_t amount;              /* the row of AMOUNTS that has its part of the peak; or NONE, and then */
    struct held_context *context; /* this has */
    bool has_changed;             /* since the peak */
};

struct taken {
    uint64_t size;
    uint32_t site, context; /* holders, or NONE; the first also links the rows that are free */
    uint32_t region;        /* the innermost */
    uint32_t meanwhile;     /* or NONE */
    uint32_t mark;          /* from a tool's `block_taken`, or NONE */
};

/* A list of the regions that other threads had open as a block was taken. Equal lists share their rows. */
struct meanwhile {
    uint32_t name, rest;
};

/* What is held by the blocks of a region's name. */
struct region_bytes {
    uint64_t inside, of_other_threads;
};

static struct {
    unsigned allocations, allocated_bytes, peak; /* events */
    uint64_t bytes, most_bytes;
    struct array taken, holders, changed, bytes_of_regions, meanwhiles;
    struct map taken_by_address, holders_by_site, meanwhiles_by_content;
    uint32_t first_free;
} heap;

void heap_start(void) {
    heap.allocations = ledger_add_event("allocations");
    heap.allocated_bytes = ledger_add_event("allocated_bytes");
    heap.peak = ledger_add_event(COUNTS_PEAK_HEAP);
    heap.first_free = NONE;
}

/* ---- Holders ---- */

static struct holder *holder_at(uint32_t row) {
    return ARRAY_AT(&heap.holders, struct holder, row);
}

static uint32_t add_holder(struct holder holder) {
    *ARRAY_PUSH(&heap.holders, struct holder) = holder;
    return heap.holders.count - 1;
}

/* Its part can change long after the thread has left the bank, or has ended. So it is a deposit of its own. */
static uint32_t holder_of_site(const struct thread *thread, uint32_t block, unsigned index) {
    uint32_t counter = instruction_counter(block, index, heap.peak);
    uint32_t *row = map_place(&heap.holders_by_site, (uint64_t)thread->row << 32 | counter);
    if (*row == NONE) {
        uint32_t amount = ledger_append(TABLE_AMOUNTS, &(struct counts_amount){counter}, 1);
        uint32_t region = counts_bank_region(NONE, counts_bank_flags(thread->bank->region) & BANK_IN_FUNCTION);
        ledger_append(TABLE_BANKS, &(struct counts_bank){thread->row, region, amount, 1}, 1);
        *row = add_holder((struct holder){.amount = amount});
    }
    return *row;
}

/* NONE unless calls are followed. */
static uint32_t charge_context(struct thread *thread, uint64_t size) {
    struct held_context *context = NULL;
    EACH_TOOL(tool, hold_context) {
        log_drain(thread);
        context = tool->hold_context(thread);
    }
    if (context == NULL) {
        return NONE;
    }
    context->events[heap.allocations]++;
    context->events[heap.allocated_bytes] += size;
    if (context->mark == NONE) {
        context->level_event = heap.peak;
        context->mark = add_holder((struct holder){.amount = NONE, .context = context});
    }
    return context->mark;
}

static void change_holder(uint32_t row, uint64_t change) {
    if (row != NONE && !holder_at(row)->has_changed) {
        holder_at(row)->has_changed = true;
        *ARRAY_PUSH(&heap.changed, uint32_t) = row;
    }
    if (row != NONE) {
        holder_at(row)->bytes += change;
    }
}

static void record_peak(void) {
    heap.most_bytes = heap.bytes;
    while (heap.changed.count > 0) {
        struct holder *holder = holder_at(*ARRAY_AT(&heap.changed, uint32_t, --heap.changed.count));
        struct held_context *context = holder->context;
        holder->has_changed = false;
        if (context != NULL) {
            context->events[heap.peak] += holder->bytes - context->level;
            context->level = holder->bytes;
        } else {
            LEDGER_ROWS(AMOUNTS, amount)[holder->amount].amount = holder->bytes;
        }
    }
}

/* ---- Regions ---- */

static struct region_bytes *bytes_of_region(uint32_t name) {
    while (heap.bytes_of_regions.count <= name) {
        *ARRAY_PUSH(&heap.bytes_of_regions, struct region_bytes) = (struct region_bytes){0};
    }
    return ARRAY_AT(&heap.bytes_of_regions, struct region_bytes, name);
}

static uint32_t find_meanwhile(const struct thread *thread) {
    uint32_t list = NONE;
    for (uint32_t place = 0; thread->bank == thread->ground_bank && place < core.open_regions.count; place++) {
        uint32_t name = *ARRAY_AT(&core.open_regions, uint32_t, place);
        if (other_threads_include(thread, name)) {
            uint32_t *row = map_place(&heap.meanwhiles_by_content, (uint64_t)list << 32 | name);
            if (*row == NONE) {
                *row = heap.meanwhiles.count;
                *ARRAY_PUSH(&heap.meanwhiles, struct meanwhile) = (struct meanwhile){name, list};
            }
            list = *row;
        }
    }
    return list;
}

static void raise_peak(uint64_t *peak, uint64_t bytes) {
    *peak = bytes > *peak ? bytes : *peak;
}

static void change_regions(const struct taken *taken, uint64_t change) {
    for (uint32_t row = taken->region; row != NONE; row = region_row(row)->parent) {
        uint32_t name = region_state(row)->name;
        raise_peak(&region_row(name)->peak_heap, bytes_of_region(name)->inside += change);
    }
    for (uint32_t row = taken->meanwhile; row != NONE;) {
        const struct meanwhile *list = ARRAY_AT(&heap.meanwhiles, struct meanwhile, row);
        raise_peak(&region_row(list->name)->events[heap.peak], bytes_of_region(list->name)->of_other_threads += change);
        row = list->rest;
    }
}

/* ---- Blocks ---- */

/* `change` wraps around to take bytes away. */
static void change_bytes(const struct taken *taken, uint64_t change) {
    change_regions(taken, change);
    change_holder(taken->site, change);
    change_holder(taken->context, change);
    heap.bytes += taken->site != NONE ? change : 0;
    if (heap.bytes > heap.most_bytes) {
        record_peak();
    }
}

static struct taken *taken_at(uint32_t row) {
    return ARRAY_AT(&heap.taken, struct taken, row);
}

uint32_t heap_take_out(uint64_t address) {
    return map_remove(&heap.taken_by_address, address);
}

void heap_release(uint32_t taken) {
    if (taken != NONE) {
        change_bytes(taken_at(taken), -taken_at(taken)->size);
        EACH_TOOL(tool, block_freed) {
            if (taken_at(taken)->mark != NONE) {
                tool->block_freed(taken_at(taken)->mark, taken_at(taken)->size);
            }
        }
        taken_at(taken)->site = heap.first_free;
        heap.first_free = taken;
    }
}

/* A block that is still at that address was freed unseen, as with all of its arena. */
void heap_put_back(uint32_t taken, uint64_t address) {
    if (taken != NONE) {
        uint32_t *row = map_place(&heap.taken_by_address, address);
        heap_release(*row);
        *row = taken;
    }
}

void heap_add(struct thread *thread, uint32_t block, unsigned index, uint64_t address, uint64_t size) {
    if (thread->row == NONE) {
        return;
    }
    thread_counters(thread)[instruction_counter(block, index, heap.allocations)]++;
    thread_counters(thread)[instruction_counter(block, index, heap.allocated_bytes)] += size;
    struct taken taken = {size, NONE, NONE, counts_bank_marker(thread->bank->region), find_meanwhile(thread), NONE};
    if (!bank_is_left_out(thread->bank)) {
        taken.site = holder_of_site(thread, block, index);
        taken.context = charge_context(thread, size);
    }
    uint32_t row = heap.first_free;
    if (row != NONE) {
        heap.first_free = taken_at(row)->site;
    } else {
        row = heap.taken.count;
        ARRAY_PUSH(&heap.taken, struct taken);
    }
    *taken_at(row) = taken;
    heap_put_back(row, address);
    change_bytes(&taken, size);
    EACH_TOOL(tool, block_taken) {
        taken_at(row)->mark = tool->block_taken(thread, size);
    }
}

void heap_forget(void) {
    heap.bytes = heap.most_bytes = 0;
    heap.taken.count = heap.holders.count = heap.changed.count = heap.bytes_of_regions.count = 0;
    map_clear(&heap.taken_by_address);
    map_clear(&heap.holders_by_site);
    heap.first_free = NONE;
}
