/* `counts_seed OBJECT` prints a sound input with a row of every kind. The ELF object serves as JIT code and as vDSO. */
#include "packed_counts.h"

#include <stdio.h>

enum { CAPACITY = 8, LARGEST = 1 << 15 };

static void print_part(const struct synthetic *file, uint64_t offset, size_t size) {
    static char bytes[LARGEST];
    fwrite(bytes, 1, pread(file->fd, bytes, size, (off_t)offset), stdout);
}

static void add_rows(struct synthetic *file, struct counts_text object) {
    struct counts_text name = synthetic_text(file, "name");
    uint32_t vdso = SYNTHETIC_ROW(file, MAPPINGS, counts_mapping, .path = object, .kind = MAPPING_VDSO);
    uint32_t worker = SYNTHETIC_ROW(file, THREADS, counts_thread, 1, 2, .name = "worker");
    for (uint32_t kind = 0; kind < REGION_KIND_COUNT; kind++) {
        SYNTHETIC_ROW(file, REGIONS, counts_region, kind, kind - 1, name, 1, {1});
    }
    uint32_t bank = SYNTHETIC_ROW(file, BANKS, counts_bank, worker, counts_bank_region(0, BANK_IN_FUNCTION));
    SYNTHETIC_ROW(file, SHARES, counts_share, 0, bank, {1});
    uint32_t head = synthetic_run(file, 0, 0, "ls.", 9);
    uint32_t path = SYNTHETIC_ROW(file, PATHS, counts_path, head, synthetic_block(file, vdso, 64, "mp", ENDING_CALL));
    synthetic_count(file, bank, (struct counts_counter){path, 2, COUNTS_RUNS}, 8);
    synthetic_count(file, bank, (struct counts_counter){path, 1, COUNTS_RUNS}, 7);
    synthetic_count(file, 0, (struct counts_counter){path, 1, EVENT_REP_ITERATIONS}, 6);
    for (uint32_t kind = 0; kind <= NOTE_JITDUMP; kind++) {
        uint32_t date = kind == NOTE_JIT_REMOVED ? 2 : 0;
        SYNTHETIC_ROW(file, NOTES, counts_note, kind, date, 1, kind == NOTE_JIT_OBJECT ? object : name);
    }
}

/* A function of two lines that calls itself, in a tree of its own and among native frames. */
static void add_script(struct synthetic *file) {
    const uint32_t numbers[] = {3, 4};
    struct counts_text lines = {synthetic_rows(file, TABLE_TEXT, numbers, 1, sizeof numbers), sizeof numbers};
    struct counts_text name = synthetic_text(file, "f"), path = synthetic_text(file, "/a/b.py");
    SYNTHETIC_ROW(file, SCRIPT_FUNCTIONS, counts_script_function, name, path, lines, 3);
    const struct counts_script_context contexts[] = {
        {0, COUNTS_NONE, COUNTS_NONE, 0, 0, .kind = CONTEXT_SCRIPT},
        {1, 0, 0, 0, 1, .kind = CONTEXT_SCRIPT},
        {2, 1, 0, 1, 3, .kind = CONTEXT_SCRIPT},
        {0, COUNTS_NONE, COUNTS_NONE, 0, 0, .kind = CONTEXT_MIXED_NATIVE},
        {1, 3, 0, 0, 1, .kind = CONTEXT_MIXED_NATIVE},
        {1, 4, 0, 0, 2, .kind = CONTEXT_MIXED_SCRIPT},
    };
    synthetic_rows(file, TABLE_SCRIPT_CONTEXTS, contexts, sizeof *contexts, sizeof contexts / sizeof *contexts);
    for (uint64_t cell = 0; cell < 5; cell++) {
        SYNTHETIC_ROW(file, SCRIPT_CELLS, counts_script_cell, {cell + 1});
    }
    SYNTHETIC_ROW(file, SCRIPT_AMOUNTS, counts_script_amount, 2, EVENT_SYSCALLS, 1);
}

int main(int count, char **arguments) {
    static char object[LARGEST];
    FILE *input = count == 2 ? fopen(arguments[1], "rb") : NULL;
    if (input == NULL) {
        return 1;
    }
    size_t size = fread(object, 1, sizeof object, input);
    fclose(input);
    struct synthetic file = synthetic_new(1, "seed");
    file.header.bank_capacity = CAPACITY;
    add_rows(&file, (struct counts_text){synthetic_rows(&file, TABLE_TEXT, object, 1, size), size});
    add_script(&file);
    putchar(FLAG_INSTRUCTIONS | FLAG_SEALED | FLAG_SCRIPT);
    putchar(CAPACITY);
    for (int table = 0; table < TABLE_COUNT; table++) {
        uint16_t length = file.header.rows[table] * row_sizes[table];
        fwrite(&length, sizeof length, 1, stdout);
        print_part(&file, counts_table_offset(table), length);
    }
    print_part(&file, counts_bank_offset(file.header.bank_capacity, 0), 2 * CAPACITY * sizeof(uint64_t));
    return 0;
}
