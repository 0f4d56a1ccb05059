/* The steady heap: a malloc that `tally bench` preloads, so that a benchmark's cost does not depend on what ran before.
 *
 * What glibc's malloc executes depends on the state of its lists, and what memcmp executes on the addresses that it
 * got. This heap starts afresh, at addresses of its own, whenever the engine changes its generation. Blocks of earlier
 * generations stay good, and are never used again.
 *
 * It has a free list for each size, and blocks are never split or joined. As in glibc, each has one word before it. */
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_ADDRESS (UINT64_C(1) << 44)

enum {
    ALIGNMENT = 16,
    SMALL_BITS = 10, /* up to here, there is a size for every multiple of the alignment */
    STEP_BITS = 2,   /* above, four for each doubling */
    LARGE_BITS = 25, /* above, a block is a mapping */
    SMALL_SIZES = (1 << SMALL_BITS) / ALIGNMENT + 1,
    SIZES = SMALL_SIZES + ((LARGE_BITS - SMALL_BITS) << STEP_BITS),
    CHUNK = 2 << LARGE_BITS,
    GENERATION_BITS = 28, /* of the addresses that each has to itself */
};

enum { MAPPED = SIZES, SHIFTED };

struct header {
    uint32_t kind; /* a size's number, MAPPED or SHIFTED */
    uint32_t generation;
};

/* Before the header of the last two kinds: the size of the mapping, or the distance from the true block. */
struct long_header {
    size_t bytes;
    struct header header;
};

static struct {
    uint32_t generation;
    bool is_locked;
    char *next, *end;
    void *free[SIZES];
} heap;

static volatile uint32_t wanted_generation;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): they are glibc's */
extern char __libc_single_threaded __attribute__((weak));
extern int __register_atfork(void prepare(void), void parent(void), void child(void), void *library);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const char *is_single_threaded = "";

/* ---- The lock ---- */

static __attribute__((noinline)) void take_lock(void) {
    while (__atomic_test_and_set(&heap.is_locked, __ATOMIC_ACQUIRE)) {
        sched_yield();
    }
}

static inline void lock(void) {
    if (!*is_single_threaded) {
        take_lock();
    }
}

static inline void unlock(void) {
    __atomic_clear(&heap.is_locked, __ATOMIC_RELEASE);
}

/* ---- Sizes, with the header ---- */

static inline unsigned kind_for(size_t bytes) {
    if (bytes <= 1 << SMALL_BITS) {
        return (bytes + ALIGNMENT - 1) / ALIGNMENT;
    }
    unsigned bits = 63 - __builtin_clzl(bytes - 1);
    return SMALL_SIZES + ((bits - SMALL_BITS) << STEP_BITS) + ((bytes - 1) >> (bits - STEP_BITS)) - (1 << STEP_BITS);
}

static inline size_t size_of(unsigned kind) {
    if (kind < SMALL_SIZES) {
        return (size_t)kind * ALIGNMENT;
    }
    unsigned doublings = (kind - SMALL_SIZES) >> STEP_BITS, steps = (kind - SMALL_SIZES) % (1 << STEP_BITS) + 1;
    return (size_t)((1 << STEP_BITS) + steps) << (SMALL_BITS + doublings - STEP_BITS);
}

static inline struct header *header_of(void *block) {
    return (struct header *)block - 1;
}

static inline struct long_header *long_header_of(void *block) {
    return (struct long_header *)block - 1;
}

static inline bool is_large(size_t size) {
    return size > (1 << LARGE_BITS) - sizeof(struct header);
}

/* ---- Blocks ---- */

static void *map(void *address, size_t bytes) {
    return mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *refuse(void) {
    errno = ENOMEM;
    return NULL;
}

/* `old` is a block to move, or NULL. */
static __attribute__((noinline)) void *allocate_large(struct long_header *old, size_t size) {
    size_t bytes = size + sizeof *old;
    struct long_header *mapping = size > PTRDIFF_MAX ? MAP_FAILED
                                  : old != NULL      ? mremap(old, old->bytes, bytes, MREMAP_MAYMOVE)
                                                     : map(NULL, bytes);
    if (mapping == MAP_FAILED) {
        return refuse();
    }
    *mapping = (struct long_header){bytes, {MAPPED}};
    return mapping + 1;
}

static __attribute__((noinline)) void renew(void) {
    heap.generation = wanted_generation;
    heap.next = heap.end = (char *)FIRST_ADDRESS + ((uint64_t)heap.generation << GENERATION_BITS);
    memset(heap.free, 0, sizeof heap.free);
}

static __attribute__((noinline)) bool grow(void) {
    char *chunk = map(heap.end, CHUNK);
    if (chunk != MAP_FAILED) {
        heap.next = chunk + ALIGNMENT - sizeof(struct header);
        heap.end = chunk + CHUNK;
    }
    return chunk != MAP_FAILED;
}

static inline void *cut(unsigned kind) {
    size_t bytes = size_of(kind);
    if ((size_t)(heap.end - heap.next) < bytes && !grow()) {
        return refuse();
    }
    struct header *header = (struct header *)heap.next;
    heap.next += bytes;
    *header = (struct header){kind, heap.generation};
    return header + 1;
}

static inline void *allocate(size_t size) {
    if (is_large(size)) {
        return allocate_large(NULL, size);
    }
    unsigned kind = kind_for(size + sizeof(struct header));
    lock();
    if (heap.generation != wanted_generation) {
        renew();
    }
    void **block = heap.free[kind];
    if (block != NULL) {
        heap.free[kind] = *block;
    } else {
        block = cut(kind);
    }
    unlock();
    return block;
}

static inline void *unshifted(void *block) {
    return header_of(block)->kind == SHIFTED ? (char *)block - long_header_of(block)->bytes : block;
}

static inline void release(void *block) {
    block = unshifted(block);
    struct header header = *header_of(block);
    if (header.kind == MAPPED) {
        munmap(long_header_of(block), long_header_of(block)->bytes);
        return;
    }
    lock();
    if (header.generation == heap.generation) {
        *(void **)block = heap.free[header.kind];
        heap.free[header.kind] = block;
    }
    unlock();
}

static size_t room_in(void *block) {
    char *start = unshifted(block);
    size_t room = header_of(start)->kind == MAPPED ? long_header_of(start)->bytes - sizeof(struct long_header)
                                                   : size_of(header_of(start)->kind) - sizeof(struct header);
    return room - ((char *)block - start);
}

static void *allocate_aligned(size_t alignment, size_t size) {
    if (alignment <= ALIGNMENT) {
        return allocate(size);
    }
    char *start = size <= PTRDIFF_MAX && alignment <= PTRDIFF_MAX ? allocate(size + alignment) : refuse();
    if (start == NULL) {
        return NULL;
    }
    size_t distance = alignment - (uintptr_t)start % alignment;
    *long_header_of(start + distance) = (struct long_header){distance, {SHIFTED}};
    return start + distance;
}

/* ---- What glibc's manual says that a replacement must have ---- */

void *malloc(size_t size) {
    return allocate(size);
}

void free(void *ptr) {
    if (ptr != NULL) {
        release(ptr);
    }
}

void *calloc(size_t nmemb, size_t size) {
    size_t bytes = 0;
    void *block = __builtin_mul_overflow(nmemb, size, &bytes) ? refuse() : allocate(bytes);
    return block != NULL && !is_large(bytes) ? memset(block, 0, bytes) : block;
}

void *realloc(void *ptr, size_t size) {
    if (ptr == NULL) {
        return allocate(size);
    }
    if (size == 0) {
        release(ptr);
        return NULL;
    }
    if (header_of(ptr)->kind == MAPPED) {
        return allocate_large(long_header_of(ptr), size);
    }
    size_t room = room_in(ptr);
    if (size <= room && size >= room / 4) {
        return ptr;
    }
    void *block = allocate(size);
    if (block != NULL) {
        memmove(block, ptr, size < room ? size : room);
        release(ptr);
    }
    return block;
}

void *memalign(size_t alignment, size_t size) {
    bool needs_rounding = (alignment & (alignment - 1)) != 0 && alignment <= PTRDIFF_MAX;
    return allocate_aligned(needs_rounding ? (size_t)2 << (63 - __builtin_clzl(alignment)) : alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)) != 0) {
        return EINVAL;
    }
    void *block = allocate_aligned(alignment, size);
    *memptr = block != NULL ? block : *memptr;
    return block != NULL ? 0 : ENOMEM;
}

void *valloc(size_t size) {
    return allocate_aligned(getpagesize(), size);
}

void *pvalloc(size_t size) {
    return valloc(size <= PTRDIFF_MAX ? size + -size % getpagesize() : size);
}

size_t malloc_usable_size(void *ptr) {
    return ptr != NULL ? room_in(ptr) : 0;
}

/* ---- Starting ---- */

/* The engine has a hook here. */
__attribute__((noinline)) void tally_heap_generation(volatile uint32_t *generation) {
    (void)*generation;
}

static __attribute__((constructor)) void start(void) {
    is_single_threaded = &__libc_single_threaded != NULL ? &__libc_single_threaded : is_single_threaded;
    __register_atfork(take_lock, unlock, unlock, NULL);
    tally_heap_generation(&wanted_generation);
}
