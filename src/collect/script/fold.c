/* From the engine's contexts and cells to rows. */
#include "collect/exact/fold.h"
#include "collect/script/jit.h"
#include "collect/script/script.h"
#include "profile/sites.h"

#include <string.h>
#include <sys/param.h>

/* In a JIT's process: the line that a native context is charged to. */
struct payer {
    bool is_in_jit;
    uint32_t site_context; /* PROFILE_NONE outside any script */
    uint32_t line;
};

struct walk {
    struct script_run *run;
    const struct fold *fold;
    struct places *places;
    const struct counts_file *file;
    uint32_t *rows;       /* for each context, its row in the profile; PROFILE_NONE for a root, and if it is unused */
    uint32_t *functions;  /* for each of the file's, one more than its row; 0 until needed */
    struct payer *payers; /* for each context */
    uint32_t *generated;  /* for each block, two more than the row of its script's function; 0 until needed */
    uint32_t *last_amounts, *earlier_amounts; /* lists by cell, of one more than a row of SCRIPT_AMOUNTS */
};

static uint32_t count_cells(const struct counts_file *file, const struct counts_script_context *context) {
    return context->kind == CONTEXT_SCRIPT && context->function != COUNTS_NONE
               ? file->SCRIPT_FUNCTIONS[context->function].lines.size / sizeof(uint32_t)
               : 1;
}

static bool context_is_sound(const struct counts_file *file, uint32_t index) {
    const uint32_t *rows = file->header.rows;
    const struct counts_script_context *context = &file->SCRIPT_CONTEXTS[index];
    const struct counts_script_context *parent =
        context->parent < index ? &file->SCRIPT_CONTEXTS[context->parent] : NULL;
    uint32_t functions = rows[context->kind == CONTEXT_MIXED_NATIVE ? TABLE_BLOCKS : TABLE_SCRIPT_FUNCTIONS];
    bool is_placed = parent == NULL ? context->parent == COUNTS_NONE && context->function == COUNTS_NONE
                                    : context->function < functions && context->site < count_cells(file, parent) &&
                                          (context->kind == CONTEXT_SCRIPT) == (parent->kind == CONTEXT_SCRIPT);
    return is_placed && (uint64_t)context->first_cell + count_cells(file, context) <= rows[TABLE_SCRIPT_CELLS];
}

static bool tables_are_sound(const struct counts_file *file) {
    const uint32_t *rows = file->header.rows;
    bool sound = true;
    for (uint32_t i = 0; i < rows[TABLE_SCRIPT_FUNCTIONS]; i++) {
        struct counts_text lines = file->SCRIPT_FUNCTIONS[i].lines;
        sound &= (uint64_t)lines.offset + lines.size <= rows[TABLE_TEXT];
    }
    for (uint32_t i = 0; sound && i < rows[TABLE_SCRIPT_CONTEXTS]; i++) {
        sound = context_is_sound(file, i);
    }
    for (uint32_t i = 0; i < rows[TABLE_SCRIPT_AMOUNTS]; i++) {
        sound &= file->SCRIPT_AMOUNTS[i].cell < rows[TABLE_SCRIPT_CELLS] && file->SCRIPT_AMOUNTS[i].event < EVENT_LIMIT;
    }
    return sound;
}

static bool has_cost(const struct walk *walk, uint32_t cell) {
    return walk->file->SCRIPT_CELLS[cell].packed[0] != 0 || walk->last_amounts[cell] != 0;
}

/* A forked child inherits its parent's contexts, and most of them never run in it. Used ones get a row of 0. */
static void mark_used(const struct walk *walk) {
    const struct counts_file *file = walk->file;
    for (uint32_t i = 0; i < file->header.rows[TABLE_SCRIPT_AMOUNTS]; i++) {
        if (file->SCRIPT_AMOUNTS[i].amount != 0) {
            walk->earlier_amounts[i] = walk->last_amounts[file->SCRIPT_AMOUNTS[i].cell];
            walk->last_amounts[file->SCRIPT_AMOUNTS[i].cell] = i + 1;
        }
    }
    memset(walk->rows, 0xff, file->header.rows[TABLE_SCRIPT_CONTEXTS] * sizeof *walk->rows);
    for (uint32_t i = file->header.rows[TABLE_SCRIPT_CONTEXTS]; i-- > 0;) {
        const struct counts_script_context *context = &file->SCRIPT_CONTEXTS[i];
        for (uint32_t cell = count_cells(file, context); walk->rows[i] != 0 && cell-- > 0;) {
            walk->rows[i] = has_cost(walk, context->first_cell + cell) ? 0 : PROFILE_NONE;
        }
        if (walk->rows[i] == 0 && context->parent != COUNTS_NONE) {
            walk->rows[context->parent] = 0;
        }
    }
}

static void read_cost(const struct walk *walk, uint32_t cell, uint64_t *cost) {
    struct events events = {0};
    for (unsigned field = 0; field < COUNT_OF(counts_cell_events); field++) {
        events.of[counts_cell_events[field]] = counts_cell_field(&walk->file->SCRIPT_CELLS[cell], field);
    }
    for (uint32_t next = walk->last_amounts[cell]; next != 0; next = walk->earlier_amounts[next - 1]) {
        const struct counts_script_amount *amount = &walk->file->SCRIPT_AMOUNTS[next - 1];
        events.of[amount->event] += amount->amount;
    }
    memset(cost, 0, walk->fold->profile->row_events * sizeof *cost);
    fold_charge(walk->fold, cost, &events);
}

static uint32_t function_of(const struct walk *walk, uint32_t index) {
    if (walk->functions[index] == 0) {
        const struct counts_script_function *function = &walk->file->SCRIPT_FUNCTIONS[index];
        walk->run->patterns_ran |= function->patterns;
        walk->functions[index] =
            1 + script_rows_function(walk->run->rows, counts_string(walk->file, function->file),
                                     counts_string(walk->file, function->name), function->first_line);
    }
    return walk->functions[index] - 1;
}

static uint32_t line_of(const struct counts_file *file, const struct counts_script_context *context, uint32_t cell) {
    uint32_t line = 0;
    if (context->function != COUNTS_NONE) {
        const char *lines = file->TEXT + file->SCRIPT_FUNCTIONS[context->function].lines.offset;
        memcpy(&line, lines + cell * sizeof line, sizeof line);
    }
    return line;
}

static uint32_t add_script_context(const struct walk *walk, const struct counts_script_context *context) {
    struct script_rows *rows = walk->run->rows;
    uint32_t line = line_of(walk->file, &walk->file->SCRIPT_CONTEXTS[context->parent], context->site);
    uint32_t row = script_rows_call(rows, walk->rows[context->parent], line, function_of(walk, context->function));
    profile_charge_site_context(rows->whole->script, row, context->calls, NULL);
    for (uint32_t cell = count_cells(walk->file, context); cell-- > 0;) {
        if (has_cost(walk, context->first_cell + cell)) {
            uint64_t cost[PROFILE_MAX_ROW_EVENTS];
            read_cost(walk, context->first_cell + cell, cost);
            script_rows_charge(rows, row, line_of(walk->file, context, cell), cost);
        }
    }
    return row;
}

/* Gives each line of a block what its instructions cost, and returns the last, which is that of any call. */
static uint32_t charge_block(const struct walk *walk, uint32_t index, uint32_t site_context, const uint64_t *cost) {
    const struct profile *whole = walk->run->whole;
    const struct counts_block *block = &walk->file->BLOCKS[index];
    uint64_t rest[PROFILE_MAX_ROW_EVENTS], address = block->address;
    memcpy(rest, cost, whole->row_events * sizeof *rest);
    uint32_t line = jit_script_line(walk->places, index, address);
    for (unsigned i = 1, first = 0; line != 0 && i < block->instructions; i++) {
        address += counts_shapes(walk->file, block)[i - 1] & SHAPE_LENGTH;
        uint32_t next = jit_script_line(walk->places, index, address);
        if (next == line) {
            continue;
        }
        uint64_t part[PROFILE_MAX_ROW_EVENTS] = {0};
        counts_add_runs(part, counts_weigh_block(walk->file->CODE, block, first, i),
                        cost[EVENT_INSTRUCTIONS] / block->instructions);
        for (uint32_t event = 0; event < whole->row_events; event++) {
            part[event] =
                event < EVENT_COUNT ? MIN(part[event], rest[event]) : cost[event] * (i - first) / block->instructions;
            rest[event] -= part[event];
        }
        script_rows_charge(walk->run->rows, site_context, line, part);
        line = next;
        first = i;
    }
    script_rows_charge(walk->run->rows, site_context, line, rest);
    return line;
}

/* Returns the script's function that the context is a block of, or PROFILE_NONE. */
static uint32_t charge_payer(const struct walk *walk, uint32_t index, const uint64_t *cost) {
    const struct counts_script_context *context = &walk->file->SCRIPT_CONTEXTS[index];
    const struct counts_block *block = &walk->file->BLOCKS[context->function];
    struct script_rows *rows = walk->run->rows;
    struct payer *payer = &walk->payers[index];
    uint32_t *known = &walk->generated[context->function];
    if (*known == 0 && walk->file->MAPPINGS[block->mapping].kind == MAPPING_ANONYMOUS) {
        *known = jit_script_function(rows, walk->places, context->function) + 2;
    }
    if (*known >= 2) {
        payer->site_context = script_rows_call(rows, payer->site_context, payer->line, *known - 2);
        payer->line = charge_block(walk, context->function, payer->site_context, cost);
    } else if (payer->site_context != PROFILE_NONE) {
        script_rows_charge(rows, payer->site_context, payer->line, cost);
    }
    return *known >= 2 ? *known - 2 : PROFILE_NONE;
}

static uint32_t add_mixed_context(const struct walk *walk, uint32_t index) {
    const struct counts_script_context *context = &walk->file->SCRIPT_CONTEXTS[index];
    struct script_rows *rows = walk->run->rows;
    uint64_t cost[PROFILE_MAX_ROW_EVENTS];
    read_cost(walk, context->first_cell, cost);
    bool is_native = context->kind == CONTEXT_MIXED_NATIVE;
    uint32_t function = !is_native                      ? function_of(walk, context->function)
                        : walk->payers[index].is_in_jit ? charge_payer(walk, index, cost)
                                                        : PROFILE_NONE;
    if (walk->fold->calls.limit == 0) {
        return PROFILE_NONE;
    }
    const struct profile *from = function != PROFILE_NONE ? rows->whole->script : rows->whole;
    uint64_t calls = is_native && function != PROFILE_NONE ? 0 : context->calls;
    if (function == PROFILE_NONE) {
        uint64_t address = walk->file->BLOCKS[context->function].address + context->offset;
        function = places_find(walk->places, context->function, address)->function;
    }
    uint32_t row = script_rows_mix(rows, walk->rows[context->parent], from, function);
    script_rows_charge_mixed(rows, row, calls, cost);
    return row;
}

static uint32_t add_context(const struct walk *walk, uint32_t index) {
    const struct counts_script_context *context = &walk->file->SCRIPT_CONTEXTS[index];
    if (context->parent == COUNTS_NONE) {
        walk->payers[index] = (struct payer){context->kind == CONTEXT_MIXED_NATIVE, PROFILE_NONE};
        return PROFILE_NONE;
    }
    walk->payers[index] = walk->payers[context->parent];
    return context->kind == CONTEXT_SCRIPT ? add_script_context(walk, context) : add_mixed_context(walk, index);
}

/* A few blocks are the closures of a foreign function interface. */
static bool has_hidden_jit(const struct counts_file *file) {
    enum { MANY_BLOCKS = 20 };
    uint32_t generated = 0;
    for (uint32_t i = 0; file->header.rows[TABLE_SCRIPT_FUNCTIONS] != 0 && i < file->header.rows[TABLE_BLOCKS]; i++) {
        generated += file->MAPPINGS[file->BLOCKS[i].mapping].kind == MAPPING_ANONYMOUS;
    }
    return generated >= MANY_BLOCKS;
}

void script_fold(struct script_run *run, const struct fold *fold, struct places *places) {
    const struct counts_file *file = places->file;
    const uint32_t *rows = file->header.rows;
    run->rows = run->rows != NULL ? run->rows : script_rows_new(run->whole);
    if (!tables_are_sound(file)) {
        profile_incomplete(run->whole, "the costs of the script of process %u are damaged", file->header.pid);
        return;
    }
    struct walk walk = {run,
                        fold,
                        places,
                        file,
                        .rows = large_table(rows[TABLE_SCRIPT_CONTEXTS], sizeof(uint32_t)),
                        .functions = large_table(rows[TABLE_SCRIPT_FUNCTIONS], sizeof(uint32_t)),
                        .payers = large_table(rows[TABLE_SCRIPT_CONTEXTS], sizeof(struct payer)),
                        .generated = large_table(rows[TABLE_BLOCKS], sizeof(uint32_t)),
                        .last_amounts = large_table(rows[TABLE_SCRIPT_CELLS], sizeof(uint32_t)),
                        .earlier_amounts = large_table(rows[TABLE_SCRIPT_AMOUNTS], sizeof(uint32_t))};
    mark_used(&walk);
    if (has_hidden_jit(file)) {
        profile_remark(run->whole, REMARK_WARNING,
                       "an interpreter ran generated code, whose cost goes to the line that entered it; if that is its "
                       "own JIT, such as YJIT, turn it off for exact functions and lines");
    }
    for (uint32_t i = 0; i < rows[TABLE_SCRIPT_CONTEXTS]; i++) {
        walk.rows[i] = walk.rows[i] != PROFILE_NONE ? add_context(&walk, i) : PROFILE_NONE;
    }
    free(walk.rows);
    free(walk.payers);
    free(walk.generated);
    free(walk.functions);
    free(walk.last_amounts);
    free(walk.earlier_amounts);
}
