#include "collect/script/jit.h"

#include "collect/script/jit_source.h"
#include "profile/names.h"

#include <string.h>

/* An Erlang function's prologue has its name and no lines, and comes just before it. */
static struct source_line first_line(struct places *places, uint32_t block, const struct jit_function *code) {
    struct jit_function start = places_find_generated(places, block, code->start);
    struct jit_function next = places_find_generated(places, block, code->end);
    bool is_prologue = start.line.line == 0 && code->symbol != NULL && next.symbol != NULL &&
                       strcmp(code->symbol, next.symbol) == 0 && name_javascript_kind(code->symbol) == 0;
    return is_prologue ? next.line : start.line;
}

uint32_t jit_script_function(struct script_rows *rows, struct places *places, uint32_t block) {
    struct jit_function found = places_find_generated(places, block, places->file->BLOCKS[block].address),
                        *code = &found;
    struct arena arena = {0};
    struct jit_source source;
    bool is_known =
        code->symbol != NULL && jit_source_read(code->symbol, first_line(places, block, code), &source, &arena);
    uint32_t row = is_known ? script_rows_function(rows, source.file, source.name, source.line) : PROFILE_NONE;
    if (is_known) {
        rows->whole->script->images[rows->whole->script->functions[row].image].kind = IMAGE_JIT;
    }
    arena_free(&arena);
    return row;
}

uint32_t jit_script_line(struct places *places, uint32_t block, uint64_t address) {
    struct jit_function code = places_find_generated(places, block, address);
    struct source_line first = first_line(places, block, &code);
    return code.line.line != 0 && first.line != 0 && strcmp(code.line.file, first.file) == 0 ? code.line.line
                                                                                             : first.line;
}
