#include "engine/tools/script/bytecode.h"

#include "engine/core/state.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/script/chosen.h"

#include <string.h>

enum { GRANULE = 256, ALIGNMENT = 8, LARGEST_READ = 1 << 30 };

static struct {
    struct draft draft;
    struct array draft_lines, rooms[DRAFT_SLOTS];
    struct array distinct_lines;
    struct map line_numbers; /* rows of `distinct_lines`, which may be those of an earlier function */
    struct array functions;  /* an arena */
    struct map functions_by_hash;
    struct array codes;
    struct map by_start, by_granule; /* the second: what lies across the start of each granule */
} all;

uint32_t bytecode_changes;

static void note_change(void) {
    __atomic_store_n(&bytecode_changes, bytecode_changes + 1, __ATOMIC_RELAXED);
}

static void *refill(struct array *array, size_t size) {
    array->count = 0;
    return array_extend(array, size + 1, 1);
}

struct draft *draft_begin(uint32_t count, unsigned shift) {
    struct draft *draft = &all.draft;
    text_set(&draft->name, "");
    text_set(&draft->file, "");
    draft->first_line = draft->last_entry = 0;
    draft->is_called_to_resume = draft->is_handler = false;
    draft->shift = shift;
    draft->count = count;
    draft->lines = memset(refill(&all.draft_lines, count * sizeof(uint32_t)), 0, count * sizeof(uint32_t));
    return draft;
}

void *draft_room(unsigned slot, size_t size) {
    return refill(&all.rooms[slot], size);
}

void *draft_read(unsigned slot, uint64_t address, uint64_t size) {
    void *room = size <= LARGEST_READ ? draft_room(slot, size) : NULL;
    return room != NULL && guest_read(room, address, size) ? room : NULL;
}

/* The path as the collector can open it. */
static void place_file(struct text *file) {
    if (file->bytes[0] == '/') {
        EACH_TOOL(tool, path_to_kernel) {
            tool->path_to_kernel(file);
        }
    } else if (file->bytes[0] != '<') {
        struct text whole;
        long size = sys(SYS_getcwd, whole.bytes, sizeof whole.bytes);
        whole.length = size > 0 ? size - 1 : 0;
        text_add(&whole, "/");
        text_set(file, text_add(&whole, file->bytes));
    }
}

static uint32_t number_line(uint32_t line) {
    uint32_t *number = map_place(&all.line_numbers, line);
    if (*number >= all.distinct_lines.count || *ARRAY_AT(&all.distinct_lines, uint32_t, *number) != line) {
        *number = all.distinct_lines.count;
        *ARRAY_PUSH(&all.distinct_lines, uint32_t) = line;
    }
    return *number;
}

static void add_function(const struct draft *draft) {
    struct script_function *function =
        arena_allocate(&all.functions, sizeof *function + draft->count * sizeof *function->places);
    all.distinct_lines.count = 0;
    for (uint32_t i = 0; i < draft->count; i++) {
        uint32_t line = draft->lines[i];
        bool goes_on = i > 0 && (line == 0 || line == draft->lines[i - 1]);
        function->places[i] = goes_on ? function->places[i - 1] : number_line(line != 0 ? line : draft->first_line);
    }
    struct counts_script_function row = {
        ledger_add_string(draft->name.bytes), ledger_add_string(draft->file.bytes),
        ledger_add_text(all.distinct_lines.rows, all.distinct_lines.count * sizeof(uint32_t)), draft->first_line,
        chosen_patterns(draft->name.bytes)};
    function->row = ledger_append(TABLE_SCRIPT_FUNCTIONS, &row, 1);
    function->lines = all.distinct_lines.count;
    function->size = draft->count << draft->shift;
    function->last_entry = draft->last_entry;
    function->shift = draft->shift;
    function->is_called_to_resume = draft->is_called_to_resume;
    function->is_handler = draft->is_handler;
    function->is_chosen = row.patterns != 0;
}

static const struct script_function *find_function(struct draft *draft) {
    place_file(&draft->file);
    uint32_t facts[] = {draft->first_line, draft->last_entry, draft->is_called_to_resume, draft->shift, draft->count};
    uint64_t hash = hash_bytes(hash_bytes(0, facts, sizeof facts), draft->lines, draft->count * sizeof *draft->lines);
    hash = hash_bytes(hash_bytes(hash, draft->name.bytes, draft->name.length), draft->file.bytes, draft->file.length);
    uint32_t *word = map_place(&all.functions_by_hash, hash >> 1);
    if (*word == NONE) {
        *word = all.functions.count;
        add_function(draft);
    }
    return (const struct script_function *)ARRAY_AT(&all.functions, uint64_t, *word);
}

struct bytecode *bytecode_add(uint64_t start, struct draft *draft) {
    bytecode_remove(start, (uint64_t)draft->count << draft->shift);
    uint32_t *place = map_place(&all.by_start, start);
    if (*place == NONE) {
        *place = all.codes.count;
        ARRAY_PUSH(&all.codes, struct bytecode);
    }
    uint32_t row = *place;
    struct bytecode *code = ARRAY_AT(&all.codes, struct bytecode, row);
    *code = (struct bytecode){start, (uint64_t)draft->count << draft->shift, find_function(draft)};
    for (uint64_t granule = start / GRANULE + 1; granule * GRANULE < start + code->size; granule++) {
        *map_place(&all.by_granule, granule) = row;
    }
    note_change();
    return code;
}

static struct bytecode *live_code(uint32_t row) {
    struct bytecode *code = row != NONE ? ARRAY_AT(&all.codes, struct bytecode, row) : NULL;
    return code != NULL && code->size != 0 ? code : NULL;
}

struct bytecode *bytecode_starting_at(uint64_t start) {
    return live_code(map_get(&all.by_start, start));
}

const struct bytecode *bytecode_find(uint64_t counter) {
    const struct bytecode *code = NULL;
    for (uint64_t back = counter % ALIGNMENT; code == NULL && back <= counter % GRANULE; back += ALIGNMENT) {
        code = bytecode_starting_at(counter - back);
    }
    code = code != NULL ? code : live_code(map_get(&all.by_granule, counter / GRANULE));
    return code != NULL && bytecode_holds(code, counter) ? code : NULL;
}

static void remove_code(struct bytecode *code) {
    if (code != NULL) {
        code->size = 0;
        note_change();
    }
}

void bytecode_remove(uint64_t start, uint64_t size) {
    remove_code((struct bytecode *)bytecode_find(start));
    for (uint64_t inside = start + ALIGNMENT; inside < start + size; inside += ALIGNMENT) {
        remove_code(bytecode_starting_at(inside));
    }
}
