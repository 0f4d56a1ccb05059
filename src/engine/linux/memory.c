/* The system calls that change the memory map. Each holds the engine's lock, so that no thread reads code from a map
 * that is out of date. */
#include "engine/cache.h"
#include "engine/guard.h"
#include "engine/ledger.h"
#include "engine/linux/layout.h"
#include "engine/linux/limit.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/lock.h"

#include <sys/mman.h>
#include <sys/shm.h>

enum { ANY_ACCESS = PROT_READ | PROT_WRITE | PROT_EXEC };

static uint64_t heap_start, heap_end;

/* What mlockall has asked for. A forked child does not inherit it. */
static struct {
    uint32_t pid;
    int flags;
} locking;

/* Unlike syscall_forward this never gives way to a signal, and none of these calls waits for one. */
static long perform(const struct syscall *call) {
    const uint64_t *a = call->arguments;
    return sys(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* Comes before any change to a range. */
static void prepare(uint64_t start, uint64_t end) {
    for (const struct region *region = maps_from(start); region->start < end && start < end; region++) {
        if (region->flags & REGION_ENGINE) {
            ledger_fail(125, 0, "the program maps or protects memory at 0x%lx, which the engine is using",
                        region->start);
        }
        if ((region->flags & REGION_SHARED) && maps_file(region->file)->nameless) {
            guard_release_shared(region->file);
        }
    }
    guard_release(start, end);
}

/* Code goes near the cache. MAP_DENYWRITE is how glibc's loader marks the first mapping of a library. */
static uint64_t choose_address(uint64_t size, int protection, int flags) {
    bool code = (protection & PROT_EXEC) || (flags & MAP_DENYWRITE);
    if ((flags & MAP_HUGETLB) || ((flags & MAP_32BIT) && !repeatable())) {
        return 0;
    }
    bool low = (code && !(flags & MAP_STACK)) || (flags & MAP_32BIT);
    uint64_t address = low ? maps_find_room(size, LAYOUT_IMAGES_BOTTOM, LAYOUT_CACHE_TOP) : 0;
    bool high = address == 0 && repeatable() && !(flags & MAP_32BIT);
    return high ? maps_find_room(size, LAYOUT_MMAP_BOTTOM, LAYOUT_MMAP_TOP) : address;
}

/* The kernel takes a program's hint if there is room at it. */
static uint64_t place(uint64_t hint, uint64_t size, int protection, int flags) {
    if (hint != 0 && !repeatable()) {
        return 0;
    }
    uint64_t start = page_down(hint);
    uint64_t top = flags & MAP_32BIT ? UINT64_C(1) << 31 : LAYOUT_MMAP_TOP;
    bool has_room =
        start >= LAYOUT_LOOKUP && start < top && size <= top - start && maps_from(start)->start >= start + size;
    return has_room ? start : choose_address(size, protection, flags);
}

/* A mere hint would not do: the kernel passes over one that leaves no room to align a large file for huge pages. */
static long map_at(const struct syscall *call, uint64_t address) {
    struct syscall fixed = *call;
    fixed.arguments[0] = address;
    fixed.arguments[3] |= MAP_FIXED_NOREPLACE;
    long start = address != 0 ? perform(&fixed) : -EEXIST;
    return sys_failed(start) ? perform(call) : start;
}

/* As with mlockall, pages that cannot be brought in are no error. */
static long lock_range(uint64_t start, uint64_t end, int flags) {
    long result = sys(SYS_mlock2, start, end - start, MLOCK_ONFAULT);
    if (result == 0 && !(flags & MCL_ONFAULT)) {
        sys(SYS_mlock, start, end - start);
    }
    return result;
}

long memory_map(struct syscall *call) {
    uint64_t address = call->arguments[0];
    uint64_t size = page_up(call->arguments[1]);
    int protection = (int)call->arguments[2];
    int flags = (int)call->arguments[3];
    if (flags & MAP_FIXED) {
        prepare(address, address + size);
    }
    long start = map_at(call, flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) ? 0 : place(address, size, protection, flags));
    if (sys_failed(start)) {
        return start;
    }
    if ((locking.flags & MCL_FUTURE) && locking.pid == ledger.pid &&
        lock_range(start, start + size, locking.flags) < 0) {
        sys(SYS_munmap, start, size);
        maps_remove(start, start + size);
        return -EAGAIN;
    }
    bool shared = (flags & MAP_TYPE) == MAP_SHARED || (flags & MAP_TYPE) == MAP_SHARED_VALIDATE;
    struct region region = {start, start + size, start, NONE, .protection = protection & ANY_ACCESS};
    region.flags = (shared ? REGION_SHARED : 0) | (flags & (MAP_STACK | MAP_GROWSDOWN) ? REGION_STACK : 0);
    if (!(flags & MAP_ANONYMOUS)) {
        region.file = maps_file_for_descriptor((int)call->arguments[4]);
        region.base -= call->arguments[5];
        guard_release_shared(region.file);
        if (protection & PROT_EXEC) {
            maps_note_executable(region.file, (int)call->arguments[4]);
        }
    } else if (shared) {
        region.file = maps_new_shared_memory();
    }
    maps_add(region);
    return start;
}

/* Bare, the engine's ranges would be holes, which munmap passes over. */
static long unmap(struct syscall *call) {
    uint64_t start = call->arguments[0];
    uint64_t end = start + page_up(call->arguments[1]);
    for (const struct region *region = maps_from(start); region->start < end && start % PAGE == 0; region++) {
        if (region->flags & REGION_ENGINE) {
            struct region hole = *region;
            if (hole.start > start) {
                unmap(&(struct syscall){call->thread, SYS_munmap, {start, hole.start - start}});
            }
            return hole.end < end ? unmap(&(struct syscall){call->thread, SYS_munmap, {hole.end, end - hole.end}}) : 0;
        }
    }
    prepare(start, end);
    long result = perform(call);
    if (result == 0) {
        maps_remove(start, end);
    }
    return result;
}

static long protect(struct syscall *call) {
    uint64_t start = call->arguments[0];
    uint64_t end = start + page_up(call->arguments[1]);
    int protection = (int)call->arguments[2];
    prepare(start, end);
    long result = perform(call);
    if (result == -ENOMEM) { /* the kernel has gone as far as the first hole */
        uint64_t reached = start;
        for (const struct region *region = maps_from(start); region->start <= reached && reached < end; region++) {
            reached = region->end;
        }
        end = reached < end ? reached : start;
    }
    if ((result == 0 || result == -ENOMEM) && start < end) {
        const struct region *first = maps_find(start);
        maps_protect((protection & PROT_GROWSDOWN) && first != NULL ? first->start : start, end,
                     protection & ANY_ACCESS);
    }
    return result;
}

/* mremap, to an address that repeats. The room is taken first, since MREMAP_FIXED would replace whatever is there. */
static long move_repeatably(const struct syscall *call, uint64_t size) {
    const uint64_t *a = call->arguments;
    bool may_stay = !(a[3] & MREMAP_DONTUNMAP) && a[1] != 0;
    long start = may_stay ? sys(SYS_mremap, a[0], a[1], a[2], a[3] & ~MREMAP_MAYMOVE) : -ENOMEM;
    if (start != -ENOMEM) {
        return start;
    }
    uint64_t room = choose_address(size, PROT_NONE, 0);
    if (room != 0 && sys(SYS_mmap, room, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) > 0) {
        start = sys(SYS_mremap, a[0], a[1], a[2], a[3] | MREMAP_FIXED, room);
        sys(SYS_munmap, room, sys_failed(start) ? size : 0);
    }
    return sys_failed(start) ? perform(call) : start;
}

/* The last one grows to make up `size`. */
static void copy_regions(uint64_t from, uint64_t end, uint64_t to, uint64_t size) {
    uint64_t distance = to - from;
    while (from < end && maps_from(from)->start < end) {
        struct region region = *maps_from(from);
        uint64_t next = region.end;
        region.base += distance;
        region.start = (region.start > from ? region.start : from) + distance;
        region.end = next < end ? next + distance : to + size;
        maps_add(region);
        from = next;
    }
}

static long remap(struct syscall *call) {
    uint64_t old = call->arguments[0];
    uint64_t old_end = old + page_up(call->arguments[1]);
    uint64_t size = page_up(call->arguments[2]);
    prepare(old, old_end > old ? old_end : old + 1);
    if (call->arguments[3] & MREMAP_FIXED) {
        prepare(call->arguments[4], call->arguments[4] + size);
    }
    bool kernel_chooses = (call->arguments[3] & (MREMAP_MAYMOVE | MREMAP_FIXED)) == MREMAP_MAYMOVE;
    long start = kernel_chooses && repeatable() ? move_repeatably(call, size) : perform(call);
    if (sys_failed(start)) {
        return start;
    }
    uint64_t source_end = old_end == old ? old + PAGE : old_end - old < size ? old_end : old + size;
    copy_regions(old, source_end, start, size);
    uint64_t left = (uint64_t)start == old ? source_end : old;
    (call->arguments[3] & MREMAP_DONTUNMAP ? maps_retire_code : maps_remove)(left, old_end);
    return start;
}

static long advise(struct syscall *call) {
    uint64_t start = call->arguments[0];
    uint64_t end = start + page_up(call->arguments[1]);
    prepare(start, end);
    maps_retire_code(start, end);
    return perform(call);
}

void memory_set_heap(uint64_t start) {
    heap_start = heap_end = start;
}

/* The kernel's own heap is the engine's. */
static long move_heap_end(struct syscall *call) {
    uint64_t wanted = call->arguments[0];
    uint64_t old_top = page_up(heap_end);
    uint64_t new_top = page_up(wanted);
    if (wanted < heap_start || new_top < wanted) {
        return (long)heap_end;
    }
    long result = 0;
    if (new_top > old_top) {
        uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        result = memory_map(
            &(struct syscall){call->thread, SYS_mmap, {old_top, new_top - old_top, PROT_READ | PROT_WRITE, flags, -1}});
    } else if (new_top < old_top) {
        result = unmap(&(struct syscall){call->thread, SYS_munmap, {new_top, old_top - new_top}});
    }
    heap_end = sys_failed(result) ? heap_end : wanted;
    return (long)heap_end;
}

static long attach(struct syscall *call) {
    int id = (int)call->arguments[0];
    int flags = (int)call->arguments[2];
    struct shmid_ds segment;
    bool known = sys(SYS_shmctl, id, IPC_STAT, &segment) == 0;
    long start = -EINVAL;
    if (known && repeatable() && call->arguments[1] == 0 && !(flags & SHM_REMAP)) {
        start = sys(SYS_shmat, id, choose_address(page_up(segment.shm_segsz), PROT_NONE, 0), flags);
    }
    start = sys_failed(start) ? perform(call) : start;
    if (!sys_failed(start) && known) {
        int protection = PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
        maps_add((struct region){start, start + page_up(segment.shm_segsz), start, maps_file_for_segment(id),
                                 .protection = protection, .flags = REGION_SHARED});
    }
    return start;
}

static long detach(struct syscall *call) {
    long result = perform(call);
    const struct region *region = NULL;
    for (uint64_t at = call->arguments[0];
         result == 0 && (region = maps_find(at)) && region->base == call->arguments[0];) {
        at = region->end;
        maps_remove(region->start, at);
    }
    return result;
}

static uint64_t first_mapped_page(const struct region *region) {
    uint64_t start = region->flags & REGION_GROWS ? region->end : region->start;
    while (start > region->start && maps_is_mapped(start - PAGE)) {
        start -= PAGE;
    }
    return start;
}

/* The kernel's mlockall would fill the code cache and every thread's counters, or find them over the limit. */
static long lock_all(struct syscall *call) {
    int flags = (int)call->arguments[0];
    if (!(flags & (MCL_CURRENT | MCL_FUTURE)) || (flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT))) {
        return -EINVAL;
    }
    long result = sys(SYS_mlock, 0, 0); /* tells whether it may lock at all */
    for (const struct region *region = maps_from(0); result == 0 && region->start != UINT64_MAX; region++) {
        if ((flags & MCL_CURRENT) && !(region->flags & (REGION_ENGINE | REGION_VDSO)) &&
            lock_range(first_mapped_page(region), region->end, flags) < 0) {
            sys(SYS_munlockall);
            result = -ENOMEM;
        }
    }
    if (result == 0) {
        locking.pid = ledger.pid;
        locking.flags = flags;
    }
    return result;
}

static long unlock_all(struct syscall *call) {
    locking.flags = 0;
    return perform(call);
}

static syscall_hook *const changes[] = {
    [SYS_mmap] = memory_map, [SYS_munmap] = unmap,      [SYS_mprotect] = protect,      [SYS_pkey_mprotect] = protect,
    [SYS_mremap] = remap,    [SYS_madvise] = advise,    [SYS_brk] = move_heap_end,     [SYS_shmat] = attach,
    [SYS_shmdt] = detach,    [SYS_mlockall] = lock_all, [SYS_munlockall] = unlock_all,
};

long hook_change_memory(struct syscall *call) {
    engine_lock();
    long result = changes[call->number](call);
    engine_unlock();
    return result;
}

long hook_madvise(struct syscall *call) {
    int advice = (int)call->arguments[2];
    bool discards = advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE;
    return discards ? hook_change_memory(call) : syscall_forward(call);
}
