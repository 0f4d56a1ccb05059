#include "valgrind/table.h"

#include "base/memory.h"
#include "valgrind/names.h"

#include <string.h>

struct making {
    struct table *table;
    const struct valgrind_options *options;
    struct places *places;
    const struct counts_file *file;
    uint32_t *functions; /* stb_ds array: for each function of the profile, one more than its row here; or 0 */
    ptrdiff_t last_row;
};

static bool is_sound(const struct counts_file *file) {
    const uint32_t *rows = file->header.rows;
    uint32_t steps = rows[TABLE_STEPS];
    bool sound = file->header.dump.step < steps || file->header.dump.step == COUNTS_NONE;
    for (uint32_t i = 0; i < steps; i++) {
        sound &= file->STEPS[i].block < rows[TABLE_BLOCKS];
    }
    for (uint32_t i = 0; i < rows[TABLE_DUMP_COSTS]; i++) {
        const struct counts_dump_cost *cost = &file->DUMP_COSTS[i];
        sound &= cost->step < steps && cost->steps <= steps - cost->step && cost->event <= CG_RUNS &&
                 cost->level < CG_MOST_LEVELS;
    }
    for (uint32_t i = 0; i < rows[TABLE_DUMP_CALLS]; i++) {
        sound &= file->DUMP_CALLS[i].from < steps && file->DUMP_CALLS[i].to < steps;
    }
    return sound;
}

/* ---- Places ---- */

static struct source_line line_at(struct image *image, uint64_t address) {
    struct source_line line = {0};
    bool is_known = image != NULL && image_line_at(image, address, &line);
    return is_known ? line : (struct source_line){UNKNOWN_NAME, 0};
}

static struct table_function describe(struct making *making, const struct place *place, uint64_t address) {
    const struct counts_mapping *mapping = &making->file->MAPPINGS[place->mapping];
    const struct profile_function *known = &making->places->images->profile->functions[place->function];
    if (place == &making->places->jit_place) {
        return (struct table_function){known->name, UNKNOWN_NAME, line_at(place->lines, known->address).file};
    }
    struct function function =
        place->lines != NULL ? image_function_at(place->lines, address) : (struct function){.kind = FUNCTION_UNKNOWN};
    char *name = name_of_function(making->options, place->lines, &function);
    struct table_function described = {arena_text(&making->table->arena, name),
                                       mapping->kind == MAPPING_FILE ? counts_string(making->file, mapping->path)
                                                                     : UNKNOWN_NAME,
                                       line_at(place->lines, function.start != 0 ? function.start : address).file};
    free(name);
    return described;
}

static struct spot spot_of(struct making *making, uint32_t step) {
    const struct counts_step *row = &making->file->STEPS[step];
    uint64_t address = making->file->BLOCKS[row->block].address + row->offset;
    const struct place *place = places_find(making->places, row->block, address);
    address -= place->bias;
    while (arrlenu(making->functions) <= place->function) {
        arrput(making->functions, 0);
    }
    if (making->functions[place->function] == 0) {
        arrput(making->table->functions, describe(making, place, address));
        making->functions[place->function] = arrlenu(making->table->functions);
    }
    struct source_line line = line_at(place->lines, address);
    const struct valgrind_options *options = making->options;
    return (struct spot){line.file, options->dumps_instructions ? address : 0, options->dumps_lines ? line.line : 0,
                         making->functions[place->function] - 1};
}

/* ---- Rows ---- */

static struct table_row *row_at(struct making *making, struct row_key key) {
    struct table *table = making->table;
    if (table->rows == NULL || memcmp(&table->rows[making->last_row].key, &key, sizeof key) != 0) {
        making->last_row = hmgeti(table->rows, key);
    }
    if (making->last_row < 0) {
        making->last_row = hmlen(table->rows);
        hmputs(table->rows, (struct table_row){key});
    }
    return &table->rows[making->last_row];
}

static uint64_t *own_cost(struct making *making, uint32_t step, unsigned level) {
    return row_at(making, (struct row_key){spot_of(making, step), COUNTS_NONE, level})->events;
}

/* Many spans have the same steps, so their runs are added up before anything is looked up. */
static void add_runs(struct making *making, unsigned level) {
    const struct counts_file *file = making->file;
    uint64_t *runs = xcalloc(file->header.rows[TABLE_STEPS], sizeof *runs);
    for (uint32_t i = 0; i < file->header.rows[TABLE_DUMP_COSTS]; i++) {
        const struct counts_dump_cost *cost = &file->DUMP_COSTS[i];
        if (cost->event == CG_RUNS && cost->level == level) {
            making->table->blocks += cost->amount;
            for (unsigned step = 0; step < cost->steps; step++) {
                runs[cost->step + step] += cost->amount;
            }
        }
    }
    for (uint32_t step = 0; step < file->header.rows[TABLE_STEPS]; step++) {
        if (runs[step] != 0 && file->STEPS[step].events[CG_IR] != 0) {
            uint64_t *events = own_cost(making, step, level);
            for (int event = 0; event < CG_STATIC_COUNT; event++) {
                events[event] += runs[step] * file->STEPS[step].events[event];
            }
        }
    }
    free(runs);
}

static void add_costs(struct making *making) {
    uint32_t levels = 0;
    for (uint32_t i = 0; i < making->file->header.rows[TABLE_DUMP_COSTS]; i++) {
        const struct counts_dump_cost *cost = &making->file->DUMP_COSTS[i];
        if (cost->event == CG_RUNS) {
            levels |= 1U << cost->level;
        } else {
            own_cost(making, cost->step, cost->level)[cost->event] += cost->amount;
        }
    }
    for (; levels != 0; levels &= levels - 1) {
        add_runs(making, __builtin_ctz(levels));
    }
}

static void add_call(struct making *making, const struct counts_dump_call *call) {
    uint64_t *events = NULL;
    if (call->is_skipped) {
        events = own_cost(making, call->from, call->from_level);
    } else {
        struct spot from = spot_of(making, call->from), to = spot_of(making, call->to);
        struct table_row *row = row_at(making, (struct row_key){from, to.function, call->from_level, call->to_level});
        row->target = to;
        row->calls += call->count;
        events = row->events;
    }
    for (int event = 0; event < CG_EVENT_COUNT; event++) {
        events[event] += call->events[event];
    }
}

static int compare_rows(const void *left, const void *right, void *context) {
    const struct table_function *functions = context;
    const struct row_key *a = &(*(const struct table_row *const *)left)->key;
    const struct row_key *b = &(*(const struct table_row *const *)right)->key;
    if (a->spot.function != b->spot.function || a->level != b->level) {
        int order = ORDER(a->spot.function, b->spot.function);
        return order != 0 ? order : ORDER(a->level, b->level);
    }
    if (a->spot.address != b->spot.address) {
        return ORDER(a->spot.address, b->spot.address);
    }
    if (a->spot.file != b->spot.file) {
        const char *own = functions[a->spot.function].file;
        return a->spot.file == own ? -1 : b->spot.file == own ? 1 : strcmp(a->spot.file, b->spot.file);
    }
    return a->spot.line != b->spot.line ? ORDER(a->spot.line, b->spot.line)
           : a->callee != b->callee     ? ORDER(a->callee + 1, b->callee + 1)
                                        : ORDER(a->callee_level, b->callee_level);
}

static void put_in_order(struct table *table) {
    for (ptrdiff_t i = 0; i < hmlen(table->rows); i++) {
        const struct table_row *row = &table->rows[i];
        arrput(table->order, row);
        for (int event = 0; row->key.callee == COUNTS_NONE && event < CG_EVENT_COUNT; event++) {
            table->totals[event] += row->events[event];
        }
    }
    if (table->order != NULL) {
        qsort_r(table->order, arrlenu(table->order), sizeof(void *), compare_rows, table->functions);
    }
}

bool table_make(struct table *table, const struct valgrind_options *options, struct places *places) {
    *table = (struct table){0};
    const struct counts_file *file = places->file;
    if (!is_sound(file)) {
        return false;
    }
    struct making making = {table, options, places, file};
    add_costs(&making);
    for (uint32_t i = 0; i < file->header.rows[TABLE_DUMP_CALLS]; i++) {
        add_call(&making, &file->DUMP_CALLS[i]);
    }
    const struct counts_dump *dump = &file->header.dump;
    uint32_t named = dump->step != COUNTS_NONE ? spot_of(&making, dump->step).function : COUNTS_NONE;
    table->trigger = arena_format(&table->arena, "%s%s", counts_string(file, dump->trigger),
                                  named != COUNTS_NONE ? table->functions[named].name : "");
    put_in_order(table);
    arrfree(making.functions);
    return true;
}

void table_free(struct table *table) {
    arrfree(table->functions);
    hmfree(table->rows);
    arrfree(table->order);
    arena_free(&table->arena);
}
