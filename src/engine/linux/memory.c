/* The system calls that change the memory map. Each holds the engine's lock, so that no thread reads code from a map
 * that is out of date. None of them waits for a signal, so none gives way to one. */
#include "engine/linux/memory.h"

#include "engine/linux/filters.h"
#include "engine/linux/guard.h"
#include "engine/linux/maps.h"
#include "engine/record/ledger.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/shm.h>

enum { ANY_ACCESS = PROT_READ | PROT_WRITE | PROT_EXEC };

void memory_prepare(uint64_t start, uint64_t end) {
    for (const struct area *area = maps_from(start); area->start < end && start < end; area = area->next) {
        if (area->flags & AREA_ENGINE) {
            engine_fail(0, "the program maps or protects memory at 0x%lx, which the engine is using", area->start);
        }
        if ((area->flags & AREA_SHARED) && maps_file(area->file)->nameless) {
            guard_release_shared(area->file);
        }
    }
    guard_release((struct range){start, end});
}

long memory_change(const struct syscall *call) {
    if (!process.changes_may_wait) {
        return syscall_force(call);
    }
    process.changes_waiting++;
    engine_unlock();
    long result = syscall_force(call);
    engine_lock();
    process.changes_waiting--;
    return result;
}

/* The kernel frees a range before it waits, so another thread may map it anew before the call returns. These two come
 * before and after such a call, and tell the old areas from the new. */
static void begin_leaving(uint64_t start, uint64_t end) {
    if (process.changes_may_wait && start < end) {
        maps_mark(start, end, AREA_LEAVING, true);
    }
}

static void end_leaving(struct range range, struct range removed) {
    if (!process.changes_may_wait && removed.start < removed.end) {
        maps_remove(removed.start, removed.end);
    }
    for (uint64_t at = removed.start; process.changes_may_wait && at < removed.end;) {
        struct area area = *maps_from(at);
        if ((area.flags & AREA_LEAVING) && area.start < removed.end) {
            maps_remove(area.start > at ? area.start : at, area.end < removed.end ? area.end : removed.end);
        }
        at = area.end;
    }
    if (process.changes_may_wait && range.start < range.end) {
        maps_mark(range.start, range.end, AREA_LEAVING, false);
    }
}

static int access_of(int protection) {
    return (protection & ANY_ACCESS) | (process.reads_imply_exec && (protection & PROT_READ) ? PROT_EXEC : 0);
}

/* Code goes near the cache. MAP_DENYWRITE is how glibc's loader marks the first mapping of a library. */
static uint64_t choose_address(uint64_t size, int protection, int flags) {
    bool code = (protection & PROT_EXEC) || (flags & MAP_DENYWRITE);
    if ((flags & MAP_HUGETLB) || ((flags & arch.low_mapping_flag) && !process.has_fixed_layout)) {
        return 0;
    }
    bool low = (code && !(flags & MAP_STACK)) || (flags & arch.low_mapping_flag);
    uint64_t shift = page_down(process.layout_shift);
    uint64_t address = low ? maps_find_room(size, arch.layout.images_bottom, process.images_top - shift) : 0;
    bool high = address == 0 && process.has_fixed_layout && !(flags & arch.low_mapping_flag);
    return high ? maps_find_room(size, arch.layout.mmaps.start, arch.layout.mmaps.end - shift) : address;
}

/* The kernel takes a program's hint if there is room at it. A JIT that wanted its range near the program's code gets
 * the next best, which is also the same in the next run. */
static uint64_t place(uint64_t hint, uint64_t size, int protection, int flags) {
    uint64_t start = page_down(hint);
    if (hint != 0 && !process.has_fixed_layout) {
        bool wants_low_range = protection == PROT_NONE && start < arch.layout.cache_top;
        return wants_low_range && maps_from(start)->start < start + size ? choose_address(size, PROT_EXEC, flags) : 0;
    }
    uint64_t top = flags & arch.low_mapping_flag ? UINT64_C(1) << 31 : arch.layout.mmaps.end;
    bool has_room = start >= arch.layout.tables.start && start < top && size <= top - start &&
                    maps_from(start)->start >= start + size;
    return has_room ? start : choose_address(size, protection, flags);
}

/* A mere hint would not do: the kernel passes over one that leaves no room to align a large file for huge pages. */
static long map_at(const struct syscall *call, uint64_t address) {
    struct syscall fixed = *call;
    fixed.arguments[0] = address;
    fixed.arguments[3] |= MAP_FIXED_NOREPLACE;
    long start = address != 0 ? memory_change(&fixed) : -EEXIST;
    return sys_failed(start) ? memory_change(call) : start;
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
        memory_prepare(address, address + size);
    }
    long start = map_at(call, flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) ? 0 : place(address, size, protection, flags));
    if (sys_failed(start)) {
        return start;
    }
    if ((process.locking.flags & MCL_FUTURE) && process.locking.pid == ledger.pid &&
        lock_range(start, start + size, process.locking.flags) < 0) {
        sys(SYS_munmap, start, size);
        maps_remove(start, start + size);
        return -EAGAIN;
    }
    bool shared = (flags & MAP_TYPE) == MAP_SHARED || (flags & MAP_TYPE) == MAP_SHARED_VALIDATE;
    struct area area = {start, start + size, start, NONE, .protection = access_of(protection)};
    area.flags = (shared ? AREA_SHARED : 0) | (flags & (MAP_STACK | MAP_GROWSDOWN) ? AREA_STACK : 0);
    if (!(flags & MAP_ANONYMOUS)) {
        area.file = maps_file_for_descriptor((int)call->arguments[4]);
        area.base -= call->arguments[5];
        guard_release_shared(area.file);
        if (protection & PROT_EXEC) {
            maps_note_executable(area.file, (int)call->arguments[4]);
        }
    } else if (shared) {
        area.file = maps_new_shared_memory();
    }
    maps_add(area);
    return start;
}

/* Bare, the engine's ranges would be holes, which munmap passes over. */
static long unmap(struct syscall *call) {
    uint64_t start = call->arguments[0];
    uint64_t end = start + page_up(call->arguments[1]);
    for (const struct area *area = maps_from(start); area->start < end && start % runtime.page_size == 0;
         area = area->next) {
        if (area->flags & AREA_ENGINE) {
            struct area hole = *area;
            if (hole.start > start) {
                unmap(&(struct syscall){call->thread, SYS_munmap, {start, hole.start - start}});
            }
            return hole.end < end ? unmap(&(struct syscall){call->thread, SYS_munmap, {hole.end, end - hole.end}}) : 0;
        }
    }
    memory_prepare(start, end);
    begin_leaving(start, end);
    long result = memory_change(call);
    end_leaving((struct range){start, end}, (struct range){start, result == 0 ? end : start});
    return result;
}

static long protect(struct syscall *call) {
    uint64_t start = call->arguments[0];
    uint64_t end = start + page_up(call->arguments[1]);
    int protection = (int)call->arguments[2];
    memory_prepare(start, end);
    long result = memory_change(call);
    if (result == -ENOMEM) { /* the kernel has gone as far as the first hole */
        uint64_t reached = start;
        for (const struct area *area = maps_from(start); area->start <= reached && reached < end; area = area->next) {
            reached = area->end;
        }
        end = reached < end ? reached : start;
    }
    if ((result == 0 || result == -ENOMEM) && start < end) {
        const struct area *first = maps_find(start);
        maps_protect((protection & PROT_GROWSDOWN) && first != NULL ? first->start : start, end, access_of(protection));
    }
    return result;
}

/* mremap, to an address that repeats. The room is taken first, since MREMAP_FIXED would replace whatever is there. */
static long move_in_fixed_layout(const struct syscall *call, uint64_t size) {
    const uint64_t *a = call->arguments;
    bool may_stay = !(a[3] & MREMAP_DONTUNMAP) && a[1] != 0;
    struct syscall in_place = {call->thread, SYS_mremap, {a[0], a[1], a[2], a[3] & ~MREMAP_MAYMOVE}};
    long start = may_stay ? memory_change(&in_place) : -ENOMEM;
    if (start != -ENOMEM) {
        return start;
    }
    uint64_t room = choose_address(size, PROT_NONE, 0);
    if (room != 0 && sys_map_if_free(room, size, PROT_NONE, 0) > 0) {
        start =
            memory_change(&(struct syscall){call->thread, SYS_mremap, {a[0], a[1], a[2], a[3] | MREMAP_FIXED, room}});
        sys(SYS_munmap, room, sys_failed(start) ? size : 0);
    }
    return sys_failed(start) ? memory_change(call) : start;
}

/* The last one grows to make up `size`. */
static void copy_areas(uint64_t from, uint64_t end, uint64_t to, uint64_t size) {
    uint64_t distance = to - from;
    while (from < end && maps_from(from)->start < end) {
        struct area area = *maps_from(from);
        uint64_t next = area.end;
        area.flags &= ~AREA_LEAVING;
        area.base += distance;
        area.start = (area.start > from ? area.start : from) + distance;
        area.end = next < end ? next + distance : to + size;
        maps_add(area);
        from = next;
    }
}

static long remap(struct syscall *call) {
    uint64_t old = call->arguments[0];
    uint64_t old_end = old + page_up(call->arguments[1]);
    uint64_t size = page_up(call->arguments[2]);
    memory_prepare(old, old_end > old ? old_end : old + 1);
    if (call->arguments[3] & MREMAP_FIXED) {
        memory_prepare(call->arguments[4], call->arguments[4] + size);
    }
    bool kernel_chooses = (call->arguments[3] & (MREMAP_MAYMOVE | MREMAP_FIXED)) == MREMAP_MAYMOVE;
    struct area first = *maps_from(old);
    begin_leaving(old, old_end);
    long start = kernel_chooses && process.has_fixed_layout ? move_in_fixed_layout(call, size) : memory_change(call);
    struct range left = {old_end, old_end};
    if (!sys_failed(start)) {
        uint64_t source_end = old_end == old ? old + runtime.page_size : old_end - old < size ? old_end : old + size;
        if (process.changes_may_wait && first.start <= old && first.end >= source_end) { /* it may be gone by now */
            maps_add((struct area){start, start + size, first.base + (start - old), first.file,
                                   .protection = first.protection, .flags = first.flags & ~AREA_LEAVING});
        } else {
            copy_areas(old, source_end, start, size);
        }
        left.start = (uint64_t)start == old ? source_end : old;
    }
    if (call->arguments[3] & MREMAP_DONTUNMAP) {
        maps_retire_code(left.start, left.end);
        left.start = left.end;
    }
    end_leaving((struct range){old, old_end}, left);
    return start;
}

/* The range shows another part of its file. */
static long rearrange(struct syscall *call) {
    uint64_t start = page_down(call->arguments[0]);
    uint64_t end = start + page_down(call->arguments[1]);
    memory_prepare(start, end);
    struct area area = *maps_from(start);
    long result = memory_change(call);
    if (result == 0 && area.start <= start) {
        uint64_t base = start - call->arguments[3] * runtime.page_size;
        maps_add((struct area){start, end, base, area.file, .protection = area.protection, .flags = area.flags});
    }
    return result;
}

/* A guard could never be lifted afterwards. None can be placed either, since that fails too. */
static long seal(struct syscall *call) {
    memory_prepare(call->arguments[0], call->arguments[0] + page_up(call->arguments[1]));
    return memory_change(call);
}

static long set_personality(struct syscall *call) {
    long result = syscall_force(call);
    if (!sys_failed(result) && (uint32_t)call->arguments[0] != UINT32_MAX) {
        process.reads_imply_exec = call->arguments[0] & READ_IMPLIES_EXEC;
    }
    return result;
}

static long expect_waits(struct syscall *call) {
    process.changes_may_wait = true;
    return syscall_force(call);
}

/* The kernel's own heap is the engine's. */
static long move_heap_end(struct syscall *call) {
    uint64_t wanted = call->arguments[0];
    uint64_t old_top = page_up(process.heap.end);
    uint64_t new_top = page_up(wanted);
    if (wanted < process.heap.start || new_top < wanted) {
        return (long)process.heap.end;
    }
    long result = 0;
    if (new_top > old_top) {
        uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        result = memory_map(
            &(struct syscall){call->thread, SYS_mmap, {old_top, new_top - old_top, PROT_READ | PROT_WRITE, flags, -1}});
        if (!sys_failed(result) && (uint64_t)result != old_top) { /* see sys_map_if_free */
            unmap(&(struct syscall){call->thread, SYS_munmap, {result, new_top - old_top}});
            result = -EEXIST;
        }
    } else if (new_top < old_top) {
        result = unmap(&(struct syscall){call->thread, SYS_munmap, {new_top, old_top - new_top}});
    }
    process.heap.end = sys_failed(result) ? process.heap.end : wanted;
    return (long)process.heap.end;
}

static long attach(struct syscall *call) {
    int id = (int)call->arguments[0];
    int flags = (int)call->arguments[2];
    struct shmid_ds segment;
    bool known = sys(SYS_shmctl, id, IPC_STAT, &segment) == 0;
    long start = -EINVAL;
    if (known && (flags & SHM_REMAP)) {
        memory_prepare(page_down(call->arguments[1]), call->arguments[1] + page_up(segment.shm_segsz));
    }
    if (known && process.has_fixed_layout && call->arguments[1] == 0 && !(flags & SHM_REMAP)) {
        start = sys(SYS_shmat, id, choose_address(page_up(segment.shm_segsz), PROT_NONE, 0), flags);
    }
    start = sys_failed(start) ? syscall_force(call) : start;
    if (!sys_failed(start) && known) {
        int protection = PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
        maps_add((struct area){start, start + page_up(segment.shm_segsz), start, maps_file_for_segment(id),
                               .protection = protection, .flags = AREA_SHARED});
    }
    return start;
}

static long detach(struct syscall *call) {
    long result = syscall_force(call);
    const struct area *area = NULL;
    for (uint64_t at = call->arguments[0]; result == 0 && (area = maps_find(at)) && area->base == call->arguments[0];) {
        at = area->end;
        maps_remove(area->start, at);
    }
    return result;
}

static uint64_t first_mapped_page(const struct area *area) {
    uint64_t start = area->flags & AREA_GROWS ? area->end : area->start;
    while (start > area->start && maps_is_mapped(start - runtime.page_size)) {
        start -= runtime.page_size;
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
    for (const struct area *area = maps_from(0); result == 0 && area->start != UINT64_MAX; area = area->next) {
        if ((flags & MCL_CURRENT) && !(area->flags & (AREA_ENGINE | AREA_VDSO)) &&
            lock_range(first_mapped_page(area), area->end, flags) < 0) {
            sys(SYS_munlockall);
            result = -ENOMEM;
        }
    }
    if (result == 0) {
        process.locking.pid = ledger.pid;
        process.locking.flags = flags;
    }
    return result;
}

static long unlock_all(struct syscall *call) {
    process.locking.flags = 0;
    return syscall_force(call);
}

static syscall_filter *const changes[] = {
    [SYS_mmap] = memory_map,
    [SYS_munmap] = unmap,
    [SYS_mprotect] = protect,
    [SYS_pkey_mprotect] = protect,
    [SYS_mremap] = remap,
    [SYS_remap_file_pages] = rearrange,
    [SYSCALL_MSEAL] = seal,
    [SYS_personality] = set_personality,
    [SYS_userfaultfd] = expect_waits,
    [SYS_brk] = move_heap_end,
    [SYS_shmat] = attach,
    [SYS_shmdt] = detach,
    [SYS_mlockall] = lock_all,
    [SYS_munlockall] = unlock_all,
};

long filter_change_memory(struct syscall *call) {
    engine_lock();
    long result = changes[call->number](call);
    engine_unlock();
    return result;
}
