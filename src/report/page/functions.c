#include "report/page/functions.h"

#include "base/text.h"
#include "profile/profile.h"
#include "report/page/html.h"
#include "report/short_names.h"

#include <string.h>

struct page_functions {
    struct page_function *all; /* stb_ds arrays and map */
    uint32_t *numbered;
    struct {
        char *key;
        uint32_t value;
    } * by_name;
    struct arena arena;
};

struct page_functions *page_functions_new(void) {
    struct page_functions *functions = xcalloc(1, sizeof *functions);
    shdefault(functions->by_name, PROFILE_NONE);
    return functions;
}

static uint32_t find_in_image(const struct page_functions *functions, uint32_t row, const char *image) {
    while (row != PROFILE_NONE && strcmp(functions->all[row].image, image) != 0) {
        row = functions->all[row].next;
    }
    return row;
}

void page_functions_add(struct page_functions *functions, const char *name, const char *image) {
    uint32_t first = shget(functions->by_name, name);
    if (find_in_image(functions, first, image) == PROFILE_NONE) {
        char *copy = arena_text(&functions->arena, name);
        shput(functions->by_name, copy, arrlenu(functions->all));
        arrput(functions->all, ((struct page_function){copy, image, .next = first}));
    }
}

/* All at once, so that a function looks the same wherever it is, and like no other. */
static void shorten_all(struct page_functions *functions) {
    size_t count = arrlenu(functions->all);
    char **texts = xcalloc(count, sizeof *texts);
    for (size_t i = 0; i < count; i++) {
        texts[i] = text_printable(functions->all[i].name);
    }
    names_shorten(texts, count, USUAL_NAME_WIDTH);
    for (size_t i = 0; i < count; i++) {
        functions->all[i].shown = texts[i];
    }
    free(texts);
}

const struct page_function *page_functions_find(struct page_functions *functions, const char *name, const char *image) {
    uint32_t first = functions != NULL ? shget(functions->by_name, name) : PROFILE_NONE;
    if (first == PROFILE_NONE) {
        return NULL;
    }
    uint32_t row = functions->all[first].next == PROFILE_NONE ? first
                   : image != NULL                            ? find_in_image(functions, first, image)
                                                              : PROFILE_NONE;
    if (row == PROFILE_NONE) {
        return NULL;
    }
    struct page_function *function = &functions->all[row];
    if (function->shown == NULL) {
        shorten_all(functions);
    }
    if (function->number == 0) {
        arrput(functions->numbered, row);
        function->number = arrlenu(functions->numbered);
    }
    return function;
}

static void write_text(struct json *json, const char *text, const char *unless) {
    char *label = html_label(text);
    json_text(json, NULL, unless != NULL && strcmp(label, unless) == 0 ? "" : label);
    free(label);
}

/* Four texts for each: its name as shown; its image, unless that of the one before; and, unless they are as shown, its
 * whole name and its name without arguments. */
static void write_functions(const struct page_functions *functions, struct json *json) {
    json_begin_array(json, NULL);
    const char *image = NULL;
    for (size_t i = 0; i < arrlenu(functions->numbered); i++) {
        const struct page_function *function = &functions->all[functions->numbered[i]];
        char *bare = name_without_arguments(function->name);
        write_text(json, function->shown, NULL);
        write_text(json, function->image, image);
        write_text(json, function->name, function->shown);
        write_text(json, bare, function->shown);
        image = function->image;
        free(bare);
    }
    json_end_array(json);
}

void page_functions_finish(struct page_functions *functions, FILE *out) {
    fputs("<script type=\"application/json\" class=\"functions\">", out);
    write_functions(functions, &(struct json){.out = out});
    fputs("</script>\n", out);
    for (size_t i = 0; i < arrlenu(functions->all); i++) {
        free(functions->all[i].shown);
    }
    arrfree(functions->all);
    arrfree(functions->numbered);
    shfree(functions->by_name);
    arena_free(&functions->arena);
    free(functions);
}
