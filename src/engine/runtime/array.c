#include "engine/runtime/array.h"

#include "engine/runtime/fail.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>

/* Whole pages of any size. */
enum { FIRST_SIZE = 64 << 10, LARGEST_STEP = 256 << 10 };
enum { HUGE_PAGE = 2 << 20 };
#define ROOM (UINT64_C(1) << 32)

struct runtime runtime;

static _Noreturn void out_of_memory(long result) {
    engine_fail((int)-result, "the engine needs more memory; raise `ulimit -v` if it is set, or vm.max_map_count");
}

void *array_next_address(void) {
    return (void *)(runtime.arrays_start + __atomic_fetch_add(&runtime.arrays_used, ROOM, __ATOMIC_RELAXED));
}

void array_grow(struct array *array, size_t bytes) {
    if (bytes >= ROOM / 2) {
        engine_fail(0, "one of the engine's tables has outgrown its 2 GiB");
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

/* The place is only a hint: once the range has been gone through, a part may still be in use. */
static void *map_pages(size_t bytes, int advice_if_huge) {
    limit_charge((int64_t)bytes);
    uint64_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE - runtime.page_size : 0;
    uint64_t used = __atomic_fetch_add(&runtime.pages_used, page_up(bytes) + slack, __ATOMIC_RELAXED);
    uint64_t place = runtime.pages.start + ((used + slack) & ~slack) % (runtime.pages.end - runtime.pages.start);
    long result = sys(SYS_mmap, place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (sys_failed(result)) {
        out_of_memory(result);
    }
    if (bytes >= HUGE_PAGE) {
        sys(SYS_madvise, result, bytes, advice_if_huge);
    }
    return (void *)result;
}

void *allocate_pages(size_t bytes) {
    return map_pages(bytes, MADV_HUGEPAGE);
}

void *allocate_sparse_pages(size_t bytes) {
    return map_pages(bytes, MADV_NOHUGEPAGE);
}

void free_pages(void *pages, size_t bytes) {
    if (pages != NULL) {
        sys(SYS_munmap, pages, bytes);
        limit_charge(-(int64_t)bytes);
    }
}
