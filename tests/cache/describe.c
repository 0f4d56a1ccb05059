/* Prints the bytes that one instruction touches, so that AVX-512 can be tested on any processor.
 *
 *     describe MASK < MACHINE_CODE
 *
 * Its base register holds 0, its k register MASK, and element N of its index register 100 N. */
#include "engine/arch/access.h"
#include "engine/arch/x86_64/cpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Just enough of the engine to describe one instruction. */
struct cpu cpu;

void cpu_call_library(void function(void *), void *argument) {
    function(argument);
}

uint64_t cpu_get_fs(void) {
    return 0;
}

void array_grow(struct array *array, size_t bytes) {
    array->rows = calloc(1, bytes);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    (void)bytes, (void)size;
    return seed;
}

uint32_t *map_place(struct map *map, uint64_t key) {
    static uint32_t place = NONE;
    (void)map, (void)key;
    return &place;
}

uint64_t instruction_rip_operand(const struct instruction *instruction) {
    return instruction->address;
}

int main(int argc, char **argv) {
    uint8_t bytes[MAX_INSTRUCTION];
    struct instruction instruction = {bytes, .form.shape = SHAPE_LOAD | fread(bytes, 1, sizeof bytes, stdin)};
    struct access accesses[MAX_ACCESSES];
    if (argc != 2 || access_describe(&instruction, accesses) != 1) {
        return 1;
    }
    int32_t narrow[16];
    int64_t wide[16];
    for (int i = 0; i < 16; i++) {
        wide[i] = narrow[i] = 100 * i;
    }
    uint64_t mask = strtoull(argv[1], NULL, 0);
    struct access_values values = {&(struct thread_bases){0}, .mask = &mask,
                                   .indexes = accesses->flags & ACCESS_WIDE_INDEX ? (void *)wide : narrow};
    for (uint64_t set = accesses->elements != 0 ? access_selected(accesses, &values) : 1; set != 0; set &= set - 1) {
        uint64_t address = access_address(accesses, &values, __builtin_ctzll(set));
        printf("%s%" PRIu64 "+%u ", accesses->flags & ACCESS_WRITES ? "w" : "r", address, accesses->size);
    }
    return 0;
}
