/* The ring buffer through which perf_event hands over records. See perf_event_open(2). */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ring {
    struct perf_event_mmap_page *page;
    uint8_t *data;
    size_t size;     /* a power of two */
    uint8_t *joined; /* stb_ds array: a copy of a record that wraps around */
};

bool ring_map(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* The oldest record, in one piece, or NULL. It stays until ring_drop(). */
const struct perf_event_header *ring_peek(struct ring *ring);
void ring_drop(struct ring *ring, const struct perf_event_header *record);
