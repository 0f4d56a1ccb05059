#define STB_DS_IMPLEMENTATION
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *block) {
    if (block == NULL) {
        fputs("tally: out of memory; raise `ulimit -v` or free some\n", stderr);
        exit(125);
    }
    return block;
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *block, size_t size) {
    return checked(realloc(block, size ? size : 1));
}

char *xstrdup(const char *text) {
    return checked(strdup(text));
}

char *xvformat(const char *format, va_list arguments) {
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xformat(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = xvformat(format, arguments);
    va_end(arguments);
    return text;
}

FILE *xmemstream(char **text, size_t *size) {
    return checked(open_memstream(text, size));
}
