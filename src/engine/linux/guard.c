#include "engine/linux/guard.h"

#include "engine/jit/block.h"
#include "engine/jit/link.h"
#include "engine/linux/maps.h"
#include "engine/linux/outputs.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/map.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>

enum { MAX_DOUBLINGS = 12 };

/* A page of code, or of a view that writes to one. */
struct page {
    uint16_t wait; /* hot blocks to come before the next guard */
    uint8_t releases;
    bool guarded;
    bool forbidden;
};

struct guard {
    uint64_t code;
    uint64_t view; /* the page that is protected, or 0 if none can write */
    int protection;
    uint32_t file; /* or NONE for private memory */
};

static struct page *page_at(uint64_t address) {
    uint32_t *row = map_place(&process.guarded_pages_by_address, address);
    if (*row == NONE) {
        *row = process.guarded_pages.count;
        ARRAY_PUSH(&process.guarded_pages, struct page);
    }
    return (struct page *)process.guarded_pages.rows + *row;
}

/* Finds the one view that can write to a page of a file. False if there are more, or another one can execute it. */
static bool find_view(const struct area *code, struct guard *guard) {
    if (maps_file(code->file)->unwatchable ||
        (process.sharers != NULL && __atomic_load_n(process.sharers, __ATOMIC_ACQUIRE) != 0)) {
        return false;
    }
    for (const struct area *other = maps_from(0); other->start != UINT64_MAX; other = other->next) {
        uint64_t view = other->base + (guard->code - code->base);
        if (other == code || other->file != code->file || view < other->start || view >= other->end) {
            continue;
        }
        bool writes = (other->protection & PROT_WRITE) && (other->flags & AREA_SHARED);
        if ((other->protection & PROT_EXEC) || (writes && guard->view != 0)) {
            return false;
        }
        if (writes) {
            guard->view = view;
            guard->protection = other->protection;
        }
    }
    return true;
}

static bool place_guard(uint64_t address) {
    const struct area *area = maps_find(address);
    if (area == NULL || (area->flags & AREA_STACK) || !maps_protection_is_trusted() || process.changes_waiting != 0) {
        return false;
    }
    struct guard guard = {address, area->protection & PROT_WRITE ? address : 0, area->protection, NONE};
    if (area->file != NONE && ((area->flags & AREA_SHARED) || maps_file(area->file)->nameless)) {
        guard.file = area->file;
        if (!find_view(area, &guard)) {
            return false;
        }
    }
    if (guard.view != 0 &&
        (page_at(guard.view)->forbidden || outputs_may_reach(guard.view) ||
         sys(SYS_mprotect, guard.view, runtime.page_size, (guard.protection & ~PROT_WRITE) | PROT_READ) < 0)) {
        return false;
    }
    *ARRAY_PUSH(&process.guards, struct guard) = guard;
    return true;
}

static void back_off(struct page *page) {
    page->releases += page->releases < MAX_DOUBLINGS;
    page->wait = 1 << page->releases;
}

static bool guard_page(uint64_t address, bool hot) {
    struct page *page = page_at(address);
    if (!page->guarded && page->wait > 0) {
        page->wait -= hot;
    } else if (!page->guarded) {
        page->guarded = place_guard(address);
        if (!page->guarded) {
            back_off(page);
        }
    }
    return page->guarded;
}

bool guard_range(struct range range, bool hot) {
    uint64_t first = page_down(range.start);
    uint64_t last = page_down(range.end - 1);
    return guard_page(first, hot) && (last == first || guard_page(last, hot));
}

/* The last guard takes this one's place. */
static void lift(struct guard *guard) {
    struct page *page = page_at(guard->code);
    page->guarded = false;
    back_off(page);
    block_visit_range(guard->code, guard->code + runtime.page_size, link_drop_traces);
    long result = guard->view != 0 ? sys(SYS_mprotect, guard->view, runtime.page_size, guard->protection) : 0;
    if (result < 0 && maps_is_mapped(guard->view)) {
        engine_fail((int)-result, "the engine cannot make the code at 0x%lx writable again", guard->view);
    }
    *guard = ((struct guard *)process.guards.rows)[--process.guards.count];
}

void guard_release(struct range range) {
    uint64_t start = page_down(range.start), end = range.end;
    for (uint32_t i = process.guards.count; i-- > 0;) {
        struct guard *guard = (struct guard *)process.guards.rows + i;
        if ((guard->code >= start && guard->code < end) ||
            (guard->view != 0 && guard->view >= start && guard->view < end)) {
            lift(guard);
        }
    }
}

static bool was_ever_guarded(uint64_t address) {
    return map_get(&process.guarded_pages_by_address, page_down(address)) != NONE;
}

void guard_release_if_any(uint64_t start, uint64_t end) {
    if (was_ever_guarded(start) || was_ever_guarded(end)) {
        guard_release((struct range){start, end});
    }
}

void guard_release_shared(uint32_t file) {
    for (uint32_t i = process.guards.count; i-- > 0;) {
        struct guard *guard = (struct guard *)process.guards.rows + i;
        if (guard->file != NONE && (file == NONE || guard->file == file)) {
            lift(guard);
        }
    }
}

/* The guard may be gone already, lifted by another thread. */
bool guard_explains_fault(uint64_t address) {
    const struct area *area = maps_find(address);
    if (area == NULL || !(area->protection & PROT_WRITE) || !was_ever_guarded(address)) {
        return false;
    }
    guard_release((struct range){address, address + 1});
    return true;
}

void guard_forbid(uint64_t start, uint64_t end) {
    for (const struct area *area = maps_from(start); area->start < end; area = area->next) {
        if (!(area->protection & PROT_WRITE) || !((area->protection & PROT_EXEC) || (area->flags & AREA_SHARED))) {
            continue;
        }
        uint64_t from = page_down(start > area->start ? start : area->start);
        uint64_t to = end < area->end ? end : area->end;
        guard_release((struct range){from, to});
        for (uint64_t page = from; page < to; page += runtime.page_size) {
            page_at(page)->forbidden = true;
        }
    }
}

void guard_forbid_file(int fd) {
    uint32_t file = maps_known_file(fd);
    if (file != NONE && !maps_file(file)->unwatchable) {
        maps_file(file)->unwatchable = true;
        guard_release_shared(file);
    }
}

static void add_sharers(int change) {
    if (process.sharers != NULL) {
        __atomic_add_fetch(process.sharers, change, __ATOMIC_SEQ_CST);
    }
}

void guard_before_fork(void) {
    if (process.sharers == NULL) {
        long page = sys(SYS_mmap, 0, runtime.page_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
        process.unshared = 1;
        process.sharers = sys_failed(page) ? &process.unshared : (int *)page;
    }
    add_sharers(1);
    guard_release_shared(NONE);
}

void guard_after_fork(long result) {
    process.is_sharer |= result == 0;
    if (result < 0) {
        add_sharers(-1);
    }
}

void guard_leave(bool leaving) {
    if (process.is_sharer) {
        add_sharers(leaving ? -1 : 1);
    }
}
