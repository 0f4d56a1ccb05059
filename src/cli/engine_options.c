#include "cli/engine_options.h"

#include "cli/cache_options.h"
#include "cli/repeat_options.h"

/* The engine's switches are whole words, not bools. */
static bool option_switch(void *field, const char *text, struct error *error) {
    (void)text;
    (void)error;
    *(uint32_t *)field = 1;
    return true;
}

enum { MOST_CONTEXTS = 10000000 };

static bool option_calls(void *field, const char *text, struct error *error) {
    (void)text;
    (void)error;
    uint32_t *contexts = field;
    *contexts = *contexts != 0 ? *contexts : USUAL_CONTEXTS;
    return true;
}

static bool option_contexts(void *field, const char *text, struct error *error) {
    uint64_t contexts = 0;
    bool parsed = option_positive(&contexts, text, error);
    *(uint32_t *)field = contexts;
    return parsed && (contexts <= MOST_CONTEXTS || fail(error, "%s is too many; the limit is %d", text, MOST_CONTEXTS));
}

const struct option_row engine_options[] = {
    {"calls", 0, NULL, "record the call graph: call counts, and costs by calling context", option_calls,
     offsetof(struct exact_options, settings.max_contexts)},
    {"max-contexts", 0, "N", "the same, with room for N contexts in the tree (400000)", option_contexts,
     offsetof(struct exact_options, settings.max_contexts)},
    {"script", 0, NULL, "also charge costs to the functions and lines of the script that an\ninterpreter runs",
     option_switch, offsetof(struct exact_options, settings.script.is_on)},
    {"only-in", 0, "GLOB",
     "count only these functions and all that they call, or with\nregion:GLOB these marked regions; can be repeated",
     option_texts, offsetof(struct exact_options, only_in)},
    {"allocations", 0, NULL, "count allocations, their bytes and the heap's peak", option_switch,
     offsetof(struct exact_options, settings.allocations)},
    {"no-children", 0, NULL, "count the first process alone; its children run bare", option_switch,
     offsetof(struct exact_options, settings.skip_children)},
    REPEAT_OPTION_ROWS,
    CACHE_OPTION_ROWS,
    {0},
};

void engine_options_free(struct exact_options *options) {
    arrfree(options->only_in);
    arrfree(options->repeat.variables);
}
