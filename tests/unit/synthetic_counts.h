/* Writes counts files as an engine would, row by row, for tests of the collector. */
#pragma once

#include "collect/exact/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct synthetic {
    int fd;
    struct counts_header header;
};

static inline void synthetic_write(const struct synthetic *file, const void *bytes, size_t size, uint64_t offset) {
    if (pwrite(file->fd, bytes, size, (off_t)offset) != (ssize_t)size) {
        abort();
    }
}

/* Returns the index of the first. */
static inline uint32_t synthetic_rows(struct synthetic *file, enum counts_table table, const void *rows, size_t size,
                                      size_t count) {
    uint32_t first = file->header.rows[table];
    synthetic_write(file, rows, size * count, counts_table_offset(table) + first * size);
    file->header.rows[table] += count;
    return first;
}

#define SYNTHETIC_ROW(file, TABLE, type, ...) \
    synthetic_rows(file, TABLE_##TABLE, &(struct type){__VA_ARGS__}, sizeof(struct type), 1)

static inline struct counts_text synthetic_text(struct synthetic *file, const char *text) {
    size_t size = strlen(text) + 1;
    return (struct counts_text){synthetic_rows(file, TABLE_TEXT, text, 1, size), size};
}

/* Takes over a file that counts_create made, for a process with one thread and one anonymous mapping. */
static inline struct synthetic synthetic_adopt(int fd, uint32_t pid, const char *command) {
    struct synthetic file = {.fd = fd};
    if (!counts_read_header(fd, &file.header)) {
        abort();
    }
    file.header.pid = pid;
    file.header.events.is_complete = true;
    file.header.bank_capacity = 1 << 24;
    file.header.command = synthetic_text(&file, command);
    struct counts_thread thread = {.pid = pid, .tid = pid};
    strncpy(thread.name, command, sizeof thread.name - 1);
    synthetic_rows(&file, TABLE_THREADS, &thread, sizeof thread, 1);
    SYNTHETIC_ROW(&file, BANKS, counts_bank, 0, COUNTS_NONE);
    SYNTHETIC_ROW(&file, MAPPINGS, counts_mapping, .kind = MAPPING_ANONYMOUS);
    return file;
}

static inline struct synthetic synthetic_new(uint32_t pid, const char *command) {
    struct error error;
    return synthetic_adopt(counts_create(&(struct counts_settings){0}, command, (char *[]){NULL}, &error), pid,
                           command);
}

/* One character of `kinds` for each instruction, all a byte long and their own machine code: `l` loads, `s` stores,
 * `m` does both, `p` prefetches. */
static inline uint32_t synthetic_block(struct synthetic *file, uint32_t mapping, uint64_t address, const char *kinds,
                                       enum counts_ending ending) {
    size_t count = strlen(kinds);
    uint32_t code = synthetic_rows(file, TABLE_CODE, kinds, 1, count);
    for (const char *kind = kinds; *kind != '\0'; kind++) {
        uint8_t shape = 1 | (strchr("lm", *kind) ? SHAPE_LOAD : 0) | (strchr("sm", *kind) ? SHAPE_STORE : 0) |
                        (*kind == 'p' ? SHAPE_PREFETCH : 0);
        synthetic_rows(file, TABLE_CODE, &shape, 1, 1);
    }
    return SYNTHETIC_ROW(file, BLOCKS, counts_block, address, mapping, code, count, count, ending);
}

static inline void synthetic_count(struct synthetic *file, uint32_t bank, struct counts_counter counter,
                                   uint64_t amount) {
    uint32_t row = synthetic_rows(file, TABLE_COUNTERS, &counter, sizeof counter, 1);
    synthetic_write(file, &amount, sizeof amount,
                    counts_bank_offset(file->header.bank_capacity, bank) + row * sizeof amount);
}

/* A block that heads a trace of its own and ran `runs` times. Returns its path. */
static inline uint32_t synthetic_run(struct synthetic *file, uint32_t mapping, uint64_t address, const char *kinds,
                                     uint64_t runs) {
    uint32_t block = synthetic_block(file, mapping, address, kinds, ENDING_PLAIN);
    uint32_t path = SYNTHETIC_ROW(file, PATHS, counts_path, COUNTS_NONE, block);
    synthetic_count(file, 0, (struct counts_counter){path, strlen(kinds), COUNTS_RUNS}, runs);
    return path;
}

static inline void synthetic_finish(struct synthetic *file, enum counts_state state) {
    file->header.state = state;
    synthetic_write(file, &file->header, sizeof file->header, 0);
}
