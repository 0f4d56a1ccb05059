#include "engine/tools/cycles/kernel.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/linux/maps.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/cycles/model.h"

#include <linux/mman.h>

/* ---- Pages ---- */

/* Only first-level misses reach the model. A page that is given back soon after its fault may still have its lines
 * there, so that the next touch goes unseen. If the very same range is then given back again, the program is taken
 * to have done the same with it. */
enum page_state { PAGE_ABSENT, PAGE_PRESENT, PAGE_CACHED };
enum { CACHED_MISSES = 512, GROUP_PAGES = 512 };

struct page {
    uint32_t state : 2;
    uint32_t misses : 30; /* of the thread, at its fault */
    uint32_t range;       /* of a PAGE_CACHED: a hash of the range that it was given back with */
};

struct page_group {
    uint64_t first;
    struct page pages[GROUP_PAGES];
};

static struct {
    struct array groups;
    struct map groups_by_number;
} kernel;

static struct page *page_of(uint64_t number) {
    uint32_t *row = map_place(&kernel.groups_by_number, number / GROUP_PAGES);
    if (*row == NONE) {
        *row = kernel.groups.count;
        ARRAY_PUSH(&kernel.groups, struct page_group)->first = number - number % GROUP_PAGES;
    }
    return &ARRAY_AT(&kernel.groups, struct page_group, *row)->pages[number % GROUP_PAGES];
}

unsigned kernel_touch_page(struct model *model, uint64_t number) {
    unsigned cycles = 0;
    batch_lock(model->batch);
    struct page *page = page_of(number);
    if (page->state != PAGE_PRESENT) {
        *page = (struct page){PAGE_PRESENT, model->memory.misses};
        const struct area *area = maps_find(number << PAGE_BITS);
        cycles = area == NULL || (area->protection & PROT_WRITE) ? PAGE_FAULT : FILE_PAGE_FAULT;
    }
    batch_unlock(model->batch);
    return cycles;
}

/* Pages from `first` up to `end` are given back; or moved, by `distance`. */
struct change {
    uint64_t first, end, distance;
    uint64_t misses;
    uint64_t unseen_faults;
};

static void change_group(uint32_t row, struct change *change) {
    struct page_group *group = ARRAY_AT(&kernel.groups, struct page_group, row);
    uint64_t end = change->end < group->first + GROUP_PAGES ? change->end : group->first + GROUP_PAGES;
    uint32_t range = hash_words(0, (uint64_t[]){change->first, change->end}, 2) >> 32;
    for (uint64_t number = change->first > group->first ? change->first : group->first; number < end; number++) {
        struct page *page = &group->pages[number - group->first];
        if (page->state == PAGE_PRESENT && change->distance != 0) {
            *page_of(number + change->distance) = *page;
        }
        bool is_cached = page->state != PAGE_ABSENT && (change->misses - page->misses) % (1U << 30) < CACHED_MISSES;
        is_cached &= page->state == PAGE_PRESENT || page->range == range;
        change->unseen_faults += is_cached && page->state == PAGE_CACHED;
        page->range = range;
        page->state = is_cached && change->distance == 0 ? PAGE_CACHED : PAGE_ABSENT;
    }
}

/* Returns the cycles of faults that must have gone unseen. All logs have been read. */
static uint64_t change_pages(struct thread *thread, uint64_t start, uint64_t end, uint64_t distance) {
    struct change change = {start >> PAGE_BITS, (end + (1 << PAGE_BITS) - 1) >> PAGE_BITS,
                            (uint64_t)((int64_t)distance >> PAGE_BITS),
                            ((struct model *)tool_state(&cycles_tool, thread))->memory.misses};
    if (change.end <= change.first) {
        return 0;
    }
    uint64_t first = change.first / GROUP_PAGES, count = (change.end - 1) / GROUP_PAGES - first + 1;
    bool is_short = count < kernel.groups.count;
    for (uint64_t i = 0, stop = is_short ? count : kernel.groups.count; i < stop; i++) {
        uint32_t row = is_short ? map_get(&kernel.groups_by_number, first + i) : i;
        if (row != NONE) {
            change_group(row, &change);
        }
    }
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other->live && other->pid == thread->pid) {
            memory_forget(&((struct model *)tool_state(&cycles_tool, other))->memory, change.first, change.end);
        }
    }
    return change.unseen_faults * PAGE_FAULT;
}

/* The bytes that a call gives back, if it succeeds. */
static struct range range_given_back(const struct syscall *call) {
    const uint64_t *arguments = call->arguments;
    bool discards = call->number == SYS_munmap || (call->number == SYS_madvise && arguments[2] == MADV_DONTNEED) ||
                    (call->number == SYS_mmap && (arguments[3] & MAP_FIXED));
    if (call->number == SYS_brk && arguments[0] >= process.heap.start) {
        return (struct range){page_up(arguments[0]), process.heap.end};
    }
    return (struct range){arguments[0], arguments[0] + (discards ? arguments[1] : 0)};
}

/* ---- System calls ---- */

/* Beyond the SYSCALL that each costs. */
static const struct syscall_price {
    uint16_t number;
    bool moves_bytes; /* as many as it returns */
    uint32_t cycles;
} syscall_prices[] = {
    {SYS_read, true, 200},     {SYS_write, true, 200},        {SYS_pread64, true, 200},     {SYS_pwrite64, true, 200},
    {SYS_readv, true, 300},    {SYS_writev, true, 300},       {SYS_recvfrom, true, 800},    {SYS_sendto, true, 1500},
    {SYS_recvmsg, true, 800},  {SYS_sendmsg, true, 1500},     {SYS_getdents64, true, 2000}, {SYS_openat, false, 2000},
    {SYS_close, false, 400},   {SYS_newfstatat, false, 1000}, {SYS_statx, false, 1000},     {SYS_mmap, false, 1500},
    {SYS_munmap, false, 2500}, {SYS_mprotect, false, 1500},   {SYS_mremap, false, 2500},    {SYS_madvise, false, 1000},
    {SYS_brk, false, 1000},    {SYS_clone, false, 50000},     {SYS_clone3, false, 50000},   {SYS_execve, false, 500000},
};

/* Has the log read, so that its last record, which is the call's own, takes the charge. */
static void charge(struct thread *thread, uint64_t cycles) {
    struct model *model = tool_state(&cycles_tool, thread);
    model->syscall_cycles += cycles;
    log_drain(thread);
}

static void note_remap(struct syscall *call, uint64_t start) {
    const uint64_t *arguments = call->arguments;
    uint64_t kept = arguments[1] < arguments[2] ? arguments[1] : arguments[2];
    engine_lock();
    log_drain_process(call->thread, false);
    change_pages(call->thread, page_up(arguments[0] + kept), arguments[0] + arguments[1], 0);
    if (start != arguments[0]) {
        change_pages(call->thread, arguments[0], arguments[0] + kept, start - arguments[0]);
    }
    engine_unlock();
}

long kernel_filter(struct syscall *call) {
    const struct syscall_price *price = syscall_prices;
    while (price->number != call->number) {
        price++;
    }
    struct model *model = tool_state(&cycles_tool, call->thread);
    if (price->moves_bytes) {
        long result = syscall_pass(call);
        if (result != SYS_RESTART) {
            engine_lock();
            charge(call->thread, price->cycles + (result > 0 ? result / SYSCALL_BYTES : 0));
            engine_unlock();
        }
        return result;
    }
    engine_lock();
    charge(call->thread, price->cycles);
    struct range range = range_given_back(call);
    if (range.end > range.start) {
        log_drain_process(call->thread, false);
        model->fault_cycles += change_pages(call->thread, range.start, range.end, 0);
    }
    engine_unlock();
    long result = syscall_pass(call);
    if (call->number == SYS_mremap && !sys_failed(result)) {
        note_remap(call, result);
    }
    return result;
}

void kernel_start(void) {
    for (size_t i = 0; i < COUNT_OF(syscall_prices); i++) {
        syscall_watch(&cycles_tool, syscall_prices[i].number);
    }
}
