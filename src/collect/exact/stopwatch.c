#include "collect/exact/stopwatch.h"

#include "base/memory.h"
#include "profile/names.h"

#include <fnmatch.h>
#include <string.h>

void stopwatch_share(const struct stopwatch *stopwatch, struct counts_stopwatch *shared) {
    shared->plan = stopwatch->plan;
    for (size_t i = 0; i < COUNT_OF(shared->edges); i++) {
        shared->edges[i] = (struct counts_edge){stopwatch->edges[i].at_entry, stopwatch->edges[i].at_return};
    }
}

/* A part that a compiler has split off is not the function's start. */
static bool matches(const struct edge *edge, const char *symbol) {
    if (strstr(symbol, edge->word) == NULL || strstr(symbol, ".cold") != NULL || strstr(symbol, ".part.") != NULL) {
        return false;
    }
    char *unversioned = xformat("%.*s", (int)strcspn(symbol, "@"), symbol);
    char *name = symbol_demangle(unversioned);
    name_make_stable(name);
    bool is_match = fnmatch(edge->name, name, FNM_EXTMATCH) == 0;
    free(name);
    free(unversioned);
    return is_match;
}

/* One word up to Go 1.21; since then, ChaCha8's state and a word or two after it. */
static void find_go_generator(struct image *image, union counts_edge_hook *hook) {
    struct member *members = image_members(image, "runtime.m");
    for (const struct member *member = members; member < arrend(members); member++) {
        bool is_first = strcmp(member->name, "fastrand") == 0 || strcmp(member->name, "chacha8") == 0;
        hook->generator = is_first ? member->offset : hook->generator;
        if ((is_first || strncmp(member->name, "cheaprand", strlen("cheaprand")) == 0) && hook->generator != 0 &&
            member->offset <= hook->generator + hook->generator_words * sizeof(uint64_t)) {
            hook->generator_words = (member->offset + member->size - hook->generator) / sizeof(uint64_t);
        }
    }
    arrfree(members);
}

void stopwatch_add_hooks(const struct stopwatch *stopwatch, struct image *image, uint64_t bias,
                         struct counts_hook **hooks) {
    const struct edge *edges = stopwatch->edges;
    for (size_t i = 0; i < image_symbol_count(image); i++) {
        struct symbol symbol;
        bool is_function = image_symbol(image, i, &symbol) && symbol.is_code;
        for (uint32_t row = 0; is_function && row < STOPWATCH_MOST_EDGES && edges[row].name != NULL; row++) {
            if (matches(&edges[row], symbol.name)) {
                union counts_edge_hook hook = {.row = row};
                if (edges[row].at_entry & EDGE_RESEED) {
                    find_go_generator(image, &hook);
                }
                arrput(*hooks, ((struct counts_hook){symbol.address + bias, HOOK_EDGE, hook.value}));
            }
        }
    }
}
