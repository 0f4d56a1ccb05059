#include "base/arena.h"

#include "base/memory.h"

#include <string.h>

enum { CHUNK_SIZE = 64 * 1024, ALIGNMENT = 8 };

void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (arena->next == NULL || size > arena->left) {
        arena->left = size > CHUNK_SIZE ? size : CHUNK_SIZE;
        arena->next = xcalloc(arena->left, 1);
        arrput(arena->chunks, arena->next);
    }
    void *block = arena->next;
    arena->next += size;
    arena->left -= size;
    return block;
}

char *arena_text(struct arena *arena, const char *text) {
    if (text == NULL) {
        return NULL;
    }
    size_t size = strlen(text) + 1;
    return memcpy(arena_allocate(arena, size), text, size);
}

char *arena_vformat(struct arena *arena, const char *format, va_list arguments) {
    char *text = xvformat(format, arguments);
    char *copy = arena_text(arena, text);
    free(text);
    return copy;
}

char *arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(struct arena *arena) {
    for (size_t i = 0; i < arrlenu(arena->chunks); i++) {
        free(arena->chunks[i]);
    }
    arrfree(arena->chunks);
    *arena = (struct arena){0};
}
