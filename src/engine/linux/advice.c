/* madvise and its kin. Some advice changes what memory holds, at once or in a forked child. */
#include "engine/linux/filters.h"
#include "engine/linux/maps.h"
#include "engine/linux/memory.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>
#include <sys/uio.h>

/* Advice that the engine has never heard of may do anything. */
static bool is_harmless(uint64_t advice) {
    enum { POPULATE_READ = 22, COLLAPSE = 25 };
    const uint64_t harmless = 1 << MADV_NORMAL | 1 << MADV_RANDOM | 1 << MADV_SEQUENTIAL | 1 << MADV_WILLNEED |
                              1 << MADV_DOFORK | 1 << MADV_MERGEABLE | 1 << MADV_UNMERGEABLE | 1 << MADV_HUGEPAGE |
                              1 << MADV_NOHUGEPAGE | 1 << MADV_DONTDUMP | 1 << MADV_DODUMP | 1 << MADV_KEEPONFORK |
                              1 << MADV_COLD | 1 << MADV_PAGEOUT | 1 << POPULATE_READ | 1 << COLLAPSE;
    return (uint32_t)advice < 64 && (harmless >> (uint32_t)advice & 1);
}

static bool concerns_fork(uint64_t advice) {
    return (int)advice == MADV_DONTFORK || (int)advice == MADV_WIPEONFORK;
}

static void note_advice(uint64_t start, uint64_t size, uint64_t advice) {
    uint64_t end = start + page_up(size);
    if (end <= start || start != page_down(start)) {
        return;
    }
    memory_prepare(start, end);
    if (concerns_fork(advice)) {
        maps_mark(start, end, AREA_NOT_COPIED, true);
        process.has_uncopied_areas = true;
    } else {
        maps_retire_code(start, end);
    }
}

static void note_ranges(const struct syscall *call) {
    const uint64_t *a = call->arguments;
    if (call->number == SYS_madvise) {
        note_advice(a[0], a[1], a[2]);
        return;
    }
    struct iovec part;
    for (uint64_t i = 0; i < a[2] && i < UIO_MAXIOV && guest_read(&part, a[1] + i * sizeof part, sizeof part); i++) {
        note_advice((uintptr_t)part.iov_base, part.iov_len, a[3]);
    }
}

/* process_madvise gives other processes only harmless advice. */
long filter_madvise(struct syscall *call) {
    if (is_harmless(call->arguments[call->number == SYS_madvise ? 2 : 3])) {
        return syscall_forward(call);
    }
    engine_lock();
    note_ranges(call);
    long result = memory_change(call);
    if (process.changes_may_wait) { /* other threads may have read code meanwhile */
        note_ranges(call);
    }
    engine_unlock();
    return result;
}

void advice_forked(void) {
    for (uint64_t at = 0; process.has_uncopied_areas && at != UINT64_MAX;) {
        struct area area = *maps_from(at);
        if (area.flags & AREA_NOT_COPIED) {
            (maps_is_mapped(area.start) ? maps_retire_code : maps_remove)(area.start, area.end);
        }
        at = area.end;
    }
}
