#include "engine/util/array.h"

#include "engine/ledger.h"
#include "engine/linux/layout.h"
#include "engine/linux/limit.h"
#include "engine/linux/sys.h"

#include <sys/mman.h>

enum { FIRST_SIZE = 16 * PAGE, LARGEST_STEP = 64 * PAGE, HUGE_PAGE = 2 << 20 };
#define ROOM (UINT64_C(1) << 32)

static _Noreturn void out_of_memory(long result) {
    ledger_fail(125, (int)-result, "the engine needs more memory; raise `ulimit -v` if it is set, or vm.max_map_count");
}

void *array_next_address(void) {
    static uint64_t used;
    return (void *)(LAYOUT_ARRAYS + ROOM * __atomic_fetch_add(&used, 1, __ATOMIC_RELAXED));
}

void array_grow(struct array *array, size_t bytes) {
    if (bytes >= ROOM / 2) {
        ledger_fail(125, 0, "the program ran more distinct code than the engine can record");
    }
    size_t size = array->mapped != 0 ? array->mapped : FIRST_SIZE;
    while (size < bytes) {
        size += size < LARGEST_STEP ? size : LARGEST_STEP;
    }
    limit_charge((int64_t)(size - array->mapped));
    long result = 0;
    if (array->rows == NULL) {
        array->rows = array_next_address();
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        result = sys(SYS_mmap, array->rows, size, PROT_READ | PROT_WRITE, flags, -1);
    } else {
        result = sys(SYS_mremap, array->rows, array->mapped, size);
    }
    if (result != (long)array->rows) {
        out_of_memory(result);
    }
    if (array->mapped >= FIRST_SIZE) { /* far cheaper than a fault for each page */
        sys(SYS_madvise, (char *)array->rows + array->mapped, size - array->mapped, MADV_POPULATE_WRITE);
    }
    array->mapped = size;
}

/* Only a hint: once the range has been gone through, a part may still be in use. */
static uint64_t next_place(size_t bytes) {
    static uint64_t used;
    uint64_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : PAGE;
    uint64_t start = __atomic_fetch_add(&used, page_up(bytes) + alignment - PAGE, __ATOMIC_RELAXED);
    return LAYOUT_PAGES + ((start + alignment - PAGE) & -alignment) % (LAYOUT_PAGES_END - LAYOUT_PAGES);
}

void *allocate_pages(size_t bytes) {
    limit_charge((int64_t)bytes);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    long result = sys(SYS_mmap, next_place(bytes), bytes, PROT_READ | PROT_WRITE, flags, -1);
    if (sys_failed(result)) {
        out_of_memory(result);
    }
    if (bytes >= HUGE_PAGE) {
        sys(SYS_madvise, result, bytes, MADV_HUGEPAGE);
    }
    return (void *)result;
}

void free_pages(void *pages, size_t bytes) {
    if (pages != NULL) {
        sys(SYS_munmap, pages, bytes);
        limit_charge(-(int64_t)bytes);
    }
}
