/* The code cache: its memory, and the records that map its addresses back to the program. Memory is reused only by a
 * flush, so a thread may safely be in code that has been dropped. */
#pragma once

#include "engine/arch/emit.h"
#include "engine/jit/state.h"
#include "engine/record/path.h"

struct fragment {
    uint32_t start;
    uint32_t path;
    uint32_t first_mark;
    uint32_t previous; /* the fragment that ends where this one starts, but for padding */
};

/* Room where fragments are written one after another. */
struct chunk {
    uint32_t next, end;
    uint32_t last_fragment;
    struct counter_pool counters;
};

/* How many bytes the settings and the limits call for. */
size_t code_cache_size(void);

/* Takes that many, which can be written and executed. Comes after the first thread has been created. */
void code_cache_init(void *base);

/* One of these two comes next. */
void code_cache_start_empty(void);
void code_cache_archive(struct archive *archive);

static inline uint32_t code_offset(const uint8_t *code) {
    return code - jit.space.base;
}

static inline uint8_t *code_at(uint32_t offset) {
    return jit.space.base + offset;
}

static inline struct exit *exit_get(uint32_t exit) {
    return ARRAY_AT(&jit.space.exits, struct exit, exit);
}

static inline const struct fragment *fragment_get(uint32_t fragment) {
    return ARRAY_AT(&jit.fragments, struct fragment, fragment);
}

/* A chunk with `size` bytes of room for code from the program's `address`; or with ANY_SIZE, for whatever one block or
 * trace may come to. Code from one zone of the program shares pages, because in a large program, and above all in a
 * virtual machine, translated code waits for the TLB more than for anything else. */
struct chunk *code_cache_chunk(enum stream stream, uint64_t address, size_t size);

/* Around writing the chunk's next fragment, which counts `path`. */
struct builder fragment_begin(struct chunk *chunk, uint32_t path, unsigned alignment);
void fragment_end(struct chunk *chunk, struct builder *builder);

/* Whether `address` lies in a fragment, as opposed to a stub, a gate or the engine. Needs no lock. */
bool fragments_hold(uint64_t address);

/* The mark in force at `address`, and its fragment. */
const struct mark *fragment_find_mark(uint64_t address, const struct fragment **fragment);

/* Just past the fragment's last mark. */
const struct mark *fragment_marks_end(const struct fragment *fragment);

/* While this is true, nothing may be added or linked. */
bool code_cache_needs_flush(void);

/* Empties the cache once no thread is in it. The caller is not, and the lock is let go meanwhile. */
void code_cache_flush(void);

/* Makes all code unreachable, without waiting. The next search for code completes the flush. */
void code_cache_begin_flush(void);
