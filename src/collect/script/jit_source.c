/* Each reader takes a copy of the symbol, which it may cut up. It returns false if that is not of its runtime's form.
 */
#include "collect/script/jit_source.h"

#include "profile/names.h"

#include <ctype.h>
#include <string.h>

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

static bool read_javascript(char *symbol, struct jit_source *source, struct arena *arena) {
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
static bool read_java(char *symbol, struct jit_source *source, struct arena *arena) {
    if (strcmp(symbol, "Interpreter") == 0) {
        *source = (struct jit_source){"(interpreted methods)", "<HotSpot>"};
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
    *source = (struct jit_source){name + 1, arena_format(arena, "<%.*s>", (int)(dot - name - 1), name + 1)};
    return true;
}

/* "module:function/ARITY". */
static bool read_erlang(char *symbol, struct source_line first, struct jit_source *source, struct arena *arena) {
    const char *colon = strchr(symbol, ':'), *slash = strrchr(symbol, '/');
    if (colon == NULL || colon[1] == ':' || slash < colon || slash[1 + strspn(slash + 1, "0123456789")] != '\0') {
        return false;
    }
    *source = (struct jit_source){symbol, arena_format(arena, "<%.*s.erl>", (int)(colon - symbol), symbol)};
    if (first.line != 0) {
        char *real = realpath(first.file, NULL);
        source->file = real != NULL ? arena_text(arena, real) : source->file;
        source->line = first.line;
        free(real);
    }
    return true;
}

bool jit_source_read(const char *symbol, struct source_line first, struct jit_source *source, struct arena *arena) {
    *source = (struct jit_source){0};
    return read_javascript(arena_text(arena, symbol), source, arena) ||
           read_java(arena_text(arena, symbol), source, arena) ||
           read_erlang(arena_text(arena, symbol), first, source, arena);
}
