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
    bool is_filling = array->mapped >= FIRST_SIZE && bytes - array->mapped <= LARGEST_STEP && array->has_grown;
    while (size < bytes) {
        size += size < LARGEST_STEP ? size : LARGEST_STEP;
    }
    bool is_huge = array->wants_huge_pages && size > HUGE_PAGE;
    size = is_huge ? (size + HUGE_PAGE - 1) & -(size_t)HUGE_PAGE : size;
    limit_charge((int64_t)(size - array->mapped));
    array->rows = array->rows != NULL ? array->rows : array_next_address();
    char *end = (char *)array->rows + array->mapped;
    size_t more = size - array->mapped, page = runtime.page_size;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    bool extends = array->mapped != 0 && !array->is_loaded;
    long result = extends ? sys(SYS_mremap, end - page, page, page + more)
                          : sys(SYS_mmap, end, more, PROT_READ | PROT_WRITE, flags, -1);
    if (result != (long)(extends ? end - page : end)) {
        out_of_memory(result);
    }
    if (is_huge) {
        sys(SYS_madvise, array->rows, size, MADV_HUGEPAGE);
    }
    if (is_filling) { /* far cheaper than a fault for each page */
        sys(SYS_madvise, end, more, MADV_POPULATE_WRITE);
    }
    array->mapped = size;
    array->has_grown = true;
    array->is_loaded = false;
}

/* Once the range has been gone through, a part may still be in use. */
void *pages_next_address(size_t bytes) {
    uint64_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE - runtime.page_size : 0;
    uint64_t used = __atomic_fetch_add(&runtime.pages_used, page_up(bytes) + slack, __ATOMIC_RELAXED);
    return (void *)(runtime.pages.start + ((used + slack) & ~slack) % (runtime.pages.end - runtime.pages.start));
}

static void *map_pages(size_t bytes, int advice_if_huge) {
    limit_charge((int64_t)bytes);
    void *place = pages_next_address(bytes);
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
