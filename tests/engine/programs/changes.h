/* What the cases on code that changes share. Each tries its change both while the code is cold and once it is hot. */
#pragma once

#include "cases.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static uint8_t *code;  /* where the adder runs */
static uint8_t *alias; /* where it is written, if elsewhere */
static int file;

/* Changes the adder's step again and again, with the code now cold and now hot. */
static inline void check_changes(void (*change)(int32_t step)) {
    for (int32_t step = 1; step <= 12; step++) {
        change(step);
        check_adder(code, step, 1);
        if (step % 4 > 1) {
            heat_adder(code, step);
        }
    }
}

static inline uint8_t *map_file(void *address, int protection, int flags) {
    uint8_t *memory = mmap(address, PAGE, protection, flags | (address ? MAP_FIXED : 0), file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline void make_memfd(void) {
    file = memfd_create("code", 0);
    CHECK(ftruncate(file, PAGE) == 0);
}

static inline const uint8_t *adder_with(int32_t step) {
    static uint8_t bytes[ADDER_SIZE];
    write_adder(bytes, step);
    return bytes;
}

static inline void by_storing(int32_t step) {
    write_adder(code, step);
}

static inline void by_reading(int32_t step) {
    int channel[2];
    CHECK(pipe(channel) == 0 && write(channel[1], adder_with(step), ADDER_SIZE) == ADDER_SIZE);
    CHECK_EQUAL(step % 2 ? read(channel[0], code, ADDER_SIZE) : readv(channel[0], &(struct iovec){code, 99}, 1),
                ADDER_SIZE);
}

static inline void map_twice(void) {
    make_memfd();
    code = map_file(NULL, RX, MAP_SHARED);
    alias = map_file(NULL, RW, MAP_SHARED);
}
