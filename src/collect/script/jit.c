#include "collect/script/jit.h"

#include "profile/names.h"

#include <ctype.h>
#include <string.h>

/* Each takes a copy of the symbol, which it may cut up. It returns false if that is not of its runtime's form. */
struct source {
    const char *name, *file;
    uint32_t line;
};

static bool cut_number(char *text, uint32_t *number) {
    char *colon = strrchr(text, ':');
    if (colon == NULL || colon[1] == '\0' || colon[1 + strspn(colon + 1, "0123456789")] != '\0') {
        return false;
    }
    *number = strtoul(colon + 1, NULL, 10);
    *colon = '\0';
    return true;
}

/* An ES module's path is a URL. */
static const char *decode_path(char *path) {
    if (strncmp(path, "file://", strlen("file://")) != 0) {
        return path;
    }
    char *to = path;
    for (const char *from = path + strlen("file://"); *from != '\0'; to++) {
        bool is_escape = from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);
        *to = (char)(is_escape ? strtol((char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += is_escape ? 3 : 1;
    }
    *to = '\0';
    return path;
}

/* Where the script begins in V8's "name SCRIPT". Both may have spaces. */
static char *find_script(char *name) {
    char *path = strstr(name, " file://");
    path = path != NULL ? path : strstr(name, " /");
    return path != NULL ? path : strrchr(name, ' ');
}

static bool read_javascript(char *symbol, struct source *source, struct arena *arena) {
    size_t kind = name_javascript_kind(symbol);
    uint32_t column = 0;
    if (kind == 0 || !cut_number(symbol, &column)) {
        return false;
    }
    cut_number(symbol, &source->line);
    char *name = symbol + kind + strspn(symbol + kind, "~^+*'"), *script = find_script(name);
    *script++ = '\0';
    source->name = *name != '\0' ? name : source->line == 1 && column == 1 ? "<module>" : "<anonymous>";
    source->file = decode_path(script);
    source->file = source->file[0] == '/' ? source->file : arena_format(arena, "<%s>", *script ? script : "string");
    return true;
}

/* "TYPE package.Class.method(PARAMETERS)". HotSpot's interpreter does not say what it runs. */
static bool read_java(char *symbol, struct source *source, struct arena *arena) {
    if (strcmp(symbol, "Interpreter") == 0) {
        *source = (struct source){"(interpreted methods)", "<HotSpot>"};
        return true;
    }
    char *name = strchr(symbol, ' '), *parameters = strchr(symbol, '(');
    char *dot = name != NULL && parameters > name ? memrchr(name, '.', parameters - name) : NULL;
    if (dot == NULL || symbol[strlen(symbol) - 1] != ')') {
        return false;
    }
    char *address = strstr(name, "/0x"); /* of a hidden class, which differs between runs */
    if (address != NULL && address < dot) {
        dot = memmove(address, dot, strlen(dot) + 1);
    }
    *source = (struct source){name + 1, arena_format(arena, "<%.*s>", (int)(dot - name - 1), name + 1)};
    return true;
}

/* "module:function/ARITY". */
static bool read_erlang(char *symbol, struct source_line first, struct source *source, struct arena *arena) {
    const char *colon = strchr(symbol, ':'), *slash = strrchr(symbol, '/');
    if (colon == NULL || colon[1] == ':' || slash < colon || slash[1 + strspn(slash + 1, "0123456789")] != '\0') {
        return false;
    }
    *source = (struct source){symbol, arena_format(arena, "<%.*s.erl>", (int)(colon - symbol), symbol)};
    if (first.line != 0) {
        char *real = realpath(first.file, NULL);
        source->file = real != NULL ? arena_text(arena, real) : source->file;
        source->line = first.line;
        free(real);
    }
    return true;
}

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
    struct source source = {0};
    bool is_known = code->symbol != NULL &&
                    (read_javascript(arena_text(&arena, code->symbol), &source, &arena) ||
                     read_java(arena_text(&arena, code->symbol), &source, &arena) ||
                     read_erlang(arena_text(&arena, code->symbol), first_line(places, block, code), &source, &arena));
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
