#include "profile/profile.h"

#include "profile/calls.h"
#include "profile/index.h"
#include "profile/instructions.h"

#include <string.h>
#include <sys/wait.h>

const char *const profile_source_names[SOURCE_COUNT] = {
#define X(NAME, name) #name,
    PROFILE_SOURCES(X)
#undef X
};

struct profile *profile_new(const char *collector, char *const *command) {
    struct profile *profile = xcalloc(1, sizeof *profile);
    profile->index = arena_allocate(&profile->arena, sizeof *profile->index);
    profile->call_graph = arena_allocate(&profile->arena, sizeof *profile->call_graph);
    profile->collector = profile_text(profile, collector);
    profile->complete = true;
    for (; command != NULL && *command != NULL; command++) {
        arrput(profile->command, profile_text(profile, *command));
    }
    return profile;
}

static void free_index(struct profile_index *index) {
    shfree(index->regions);
    shfree(index->opcodes);
    shfree(index->groups);
    shfree(index->files);
    hmfree(index->opcode_pairs);
    shfree(index->inlined_names);
    shfree(index->inlined_symbols);
    arrfree(index->symbol_names);
    tree_free(&index->inlined_calls);
    for (int kind = 0; kind < REMARK_KIND_COUNT; kind++) {
        shfree(index->remarks[kind]);
    }
}

void profile_clear_calls(struct profile *profile) {
    arrfree(profile->contexts);
    arrfree(profile->call_sites);
    arrfree(profile->site_contexts);
    hmfree(profile->index->call_sites);
    tree_free(&profile->index->contexts);
    tree_free(&profile->index->site_contexts);
    call_graph_forget(profile);
}

void profile_free(struct profile *profile) {
    if (profile == NULL) {
        return;
    }
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        arrfree(profile->events[i].runs);
        arrfree(profile->events[i].filtered_runs);
    }
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        profile_packed_free(&profile->functions[i].instructions);
        arrfree(profile->functions[i].aliases);
    }
    for (int kind = 0; kind < REMARK_KIND_COUNT; kind++) {
        arrfree(profile->remarks[kind]);
    }
    for (size_t i = 0; i < arrlenu(profile->regions); i++) {
        arrfree(profile->regions[i].runs);
    }
    profile_free(profile->script);
    profile_free(profile->mixed);
    arrfree(profile->selected_runs);
    arrfree(profile->command);
    arrfree(profile->facts);
    arrfree(profile->events);
    arrfree(profile->images);
    arrfree(profile->functions);
    arrfree(profile->processes);
    arrfree(profile->threads);
    arrfree(profile->regions);
    arrfree(profile->inlined_calls);
    arrfree(profile->inlined_symbols);
    arrfree(profile->opcodes);
    arrfree(profile->opcode_pairs);
    arrfree(profile->groups);
    arrfree(profile->files);
    profile_clear_calls(profile);
    profile_free(profile->expanded);
    free_index(profile->index);
    hmfree(profile->corrections);
    arena_free(&profile->arena);
    free(profile);
}

const char *profile_text(struct profile *profile, const char *text) {
    return arena_text(&profile->arena, text);
}

void profile_set_exit(struct profile *profile, int wait_status) {
    profile->exit_signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    profile->exit_code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
}

int profile_exit_status(const struct profile *profile) {
    return profile->exit_signal != 0 ? 128 + profile->exit_signal : profile->exit_code;
}

static struct profile_fact *find_fact(const struct profile *profile, const char *key) {
    for (size_t i = 0; i < arrlenu(profile->facts); i++) {
        if (strcmp(profile->facts[i].key, key) == 0) {
            return &profile->facts[i];
        }
    }
    return NULL;
}

void profile_set_fact(struct profile *profile, const char *key, const char *value) {
    struct profile_fact *fact = find_fact(profile, key);
    if (fact == NULL) {
        fact = arraddnptr(profile->facts, 1);
    }
    *fact = (struct profile_fact){profile_text(profile, key), profile_text(profile, value)};
}

const char *profile_fact(const struct profile *profile, const char *key) {
    const struct profile_fact *fact = find_fact(profile, key);
    return fact != NULL ? fact->value : NULL;
}

bool profile_has_merged_contexts(const struct profile *profile) {
    return profile_fact(profile, FACT_CONTEXTS) != NULL;
}

bool profile_has_inexact_calls(const struct profile *profile) {
    return profile_has_merged_contexts(profile) && strcmp(profile_fact(profile, FACT_CONTEXTS), CONTEXTS_CUT) != 0;
}

bool profile_is_of_ir(const struct profile *profile) {
    return strcmp(profile->collector, "ir") == 0;
}

uint32_t find_keyed_row(struct by_name **map, char *key, uint32_t next) {
    ptrdiff_t found = shgeti(*map, key);
    if (found < 0) {
        shput(*map, key, next);
    }
    free(key);
    return found >= 0 ? (*map)[found].value : next;
}

const char *profile_enter_name(struct profile *profile, struct by_name **map, const char *name, uint32_t *row) {
    ptrdiff_t found = shgeti(*map, name);
    if (found >= 0) {
        *row = (*map)[found].value;
        return NULL;
    }
    char *copy = arena_text(&profile->arena, name);
    *row = shlenu(*map);
    shput(*map, copy, *row);
    return copy;
}

__attribute__((format(printf, 3, 0))) static void add_remark(struct profile *profile, enum profile_remark_kind kind,
                                                             const char *format, va_list arguments) {
    char *text = xvformat(format, arguments);
    uint32_t row;
    const char *copy = profile_enter_name(profile, &profile->index->remarks[kind], text, &row);
    if (copy != NULL) {
        arrput(profile->remarks[kind], copy);
    }
    free(text);
}

void profile_remark(struct profile *profile, enum profile_remark_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_remark(profile, kind, format, arguments);
    va_end(arguments);
}

void profile_copy_remarks(struct profile *profile, const struct profile *from, enum profile_remark_kind kind) {
    for (size_t i = 0; i < arrlenu(from->remarks[kind]); i++) {
        profile_remark(profile, kind, "%s", from->remarks[kind][i]);
    }
}

void profile_incomplete(struct profile *profile, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_remark(profile, REMARK_WARNING, format, arguments);
    va_end(arguments);
    profile->complete = false;
}

uint32_t profile_add_event(struct profile *profile, const char *name, enum profile_source source) {
    struct profile_event event = {.name = profile_text(profile, name), .source = source, .counted_share = 1};
    arrput(profile->events, event);
    if (!profile->has_rows && profile->row_events < PROFILE_MAX_ROW_EVENTS) {
        profile->row_events++;
    }
    return arrlenu(profile->events) - 1;
}

uint32_t profile_find_event(const struct profile *profile, const char *name) {
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        if (strcmp(profile->events[i].name, name) == 0) {
            return i;
        }
    }
    return PROFILE_NONE;
}

bool profile_events_alike(const struct profile_event *a, const struct profile_event *b) {
    return strcmp(a->name, b->name) == 0 && a->source == b->source && a->period == b->period;
}

uint64_t profile_event_spread(const struct profile_event *event) {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (size_t i = 0; i < arrlenu(event->runs); i++) {
        least = event->runs[i] < least ? event->runs[i] : least;
        most = event->runs[i] > most ? event->runs[i] : most;
    }
    return most > least ? most - least : 0;
}

uint64_t *profile_new_cost(struct profile *profile) {
    profile->has_rows = true;
    return arena_allocate(&profile->arena, profile->row_events * sizeof(uint64_t));
}

uint32_t profile_add_image(struct profile *profile, const char *name, const char *path, const char *build_id) {
    struct profile_image image = {.name = profile_text(profile, name),
                                  .path = profile_text(profile, path),
                                  .build_id = profile_text(profile, build_id),
                                  .cost = profile_new_cost(profile)};
    arrput(profile->images, image);
    return arrlenu(profile->images) - 1;
}

uint32_t profile_add_function(struct profile *profile, uint32_t image, const char *name, uint64_t address) {
    struct profile_function function = {
        .name = profile_text(profile, name), .image = image, .address = address, .cost = profile_new_cost(profile)};
    arrput(profile->functions, function);
    return arrlenu(profile->functions) - 1;
}

void profile_add_alias(struct profile *profile, uint32_t function, const char *alias) {
    arrput(profile->functions[function].aliases, profile_text(profile, alias));
}

uint32_t profile_add_process(struct profile *profile, uint32_t pid, uint32_t parent_pid, const char *name) {
    struct profile_process process = {profile_text(profile, name != NULL ? name : ""), pid, parent_pid,
                                      profile_new_cost(profile)};
    arrput(profile->processes, process);
    return arrlenu(profile->processes) - 1;
}

uint32_t profile_add_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name) {
    struct profile_thread thread = {profile_text(profile, name != NULL ? name : ""), pid, tid,
                                    profile_new_cost(profile)};
    arrput(profile->threads, thread);
    return arrlenu(profile->threads) - 1;
}

uint32_t profile_region(struct profile *profile, const char *name) {
    uint32_t row;
    const char *copy = profile_enter_name(profile, &profile->index->regions, name, &row);
    if (copy != NULL) {
        arrput(profile->regions, ((struct profile_region){copy, .cost = profile_new_cost(profile)}));
    }
    return row;
}

uint32_t profile_find_region(const struct profile *profile, const char *name) {
    ptrdiff_t found = shgeti(profile->index->regions, name);
    return found >= 0 ? profile->index->regions[found].value : PROFILE_NONE;
}

uint32_t profile_opcode(struct profile *profile, const char *name) {
    uint32_t row;
    const char *copy = profile_enter_name(profile, &profile->index->opcodes, name, &row);
    if (copy != NULL) {
        struct profile_opcode opcode = {copy, 0, profile_new_cost(profile), profile_new_cost(profile)};
        arrput(profile->opcodes, opcode);
    }
    return row;
}

uint32_t profile_opcode_pair(struct profile *profile, uint32_t first, uint32_t second) {
    uint64_t key = PAIR_KEY(first, second);
    if (hmgeti(profile->index->opcode_pairs, key) < 0) {
        hmput(profile->index->opcode_pairs, key, arrlenu(profile->opcode_pairs));
        arrput(profile->opcode_pairs, ((struct profile_opcode_pair){first, second, 0}));
    }
    return hmget(profile->index->opcode_pairs, key);
}

uint32_t profile_group(struct profile *profile, const char *name) {
    uint32_t row;
    const char *copy = profile_enter_name(profile, &profile->index->groups, name, &row);
    if (copy != NULL) {
        arrput(profile->groups, ((struct profile_group){copy, profile_new_cost(profile)}));
    }
    return row;
}

void profile_clear_groups(struct profile *profile) {
    shfree(profile->index->groups);
    arrfree(profile->groups);
}

uint32_t profile_file(struct profile *profile, const char *path) {
    uint32_t row;
    const char *copy = profile_enter_name(profile, &profile->index->files, path, &row);
    if (copy != NULL) {
        arrput(profile->files, ((struct profile_file){.path = copy}));
    }
    return row;
}

void profile_set_file_md5(struct profile *profile, uint32_t file, const char *md5) {
    const char **known = &profile->files[file].md5;
    if (md5 != NULL && *known == NULL) {
        *known = profile_text(profile, md5);
    } else if (md5 != NULL && strcmp(*known, md5) != 0) {
        *known = PROFILE_MD5_STALE;
    }
}

_Static_assert(PROFILE_NONE == TREE_NO_PARENT, "roots have one mark");

uint32_t profile_context(struct profile *profile, uint32_t parent, uint32_t function) {
    uint32_t row;
    if (tree_enter(&profile->index->contexts, parent, function, &row)) {
        arrput(profile->contexts, ((struct profile_context){parent, function, 0, profile_new_cost(profile)}));
    }
    return row;
}

void profile_sum_functions(struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        memset(profile->images[i].cost, 0, profile->row_events * sizeof(uint64_t));
    }
    uint64_t totals[PROFILE_MAX_ROW_EVENTS] = {0};
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        profile_add_cost(profile, profile->images[function->image].cost, function->cost);
        profile_add_cost(profile, totals, function->cost);
    }
    for (uint32_t event = 0; event < profile->row_events; event++) {
        profile->events[event].total = totals[event];
    }
}
