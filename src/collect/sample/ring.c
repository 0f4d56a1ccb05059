#include "collect/sample/ring.h"

#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

bool ring_map(struct ring *ring, int fd, size_t size) {
    size_t page = (size_t)getpagesize();
    uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED) {
        *ring = (struct ring){.page = (void *)memory, .data = memory + page, .size = size};
    }
    return memory != MAP_FAILED;
}

void ring_unmap(struct ring *ring) {
    if (ring->page != NULL) {
        munmap(ring->page, (size_t)getpagesize() + ring->size);
    }
    arrfree(ring->joined);
    *ring = (struct ring){0};
}

const struct perf_event_header *ring_peek(struct ring *ring) {
    uint64_t tail = ring->page->data_tail;
    if (__atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) == tail) {
        return NULL;
    }
    /* Records are multiples of eight bytes long, so a header never wraps. */
    size_t start = tail & (ring->size - 1), room = ring->size - start;
    const struct perf_event_header *record = (const void *)(ring->data + start);
    size_t size = record->size;
    if (size <= room) {
        return record;
    }
    arrsetlen(ring->joined, size);
    memcpy(ring->joined, record, room);
    memcpy(ring->joined + room, ring->data, size - room);
    return (const void *)ring->joined;
}

void ring_drop(struct ring *ring, const struct perf_event_header *record) {
    __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + record->size, __ATOMIC_RELEASE);
}
