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

const struct option_row engine_options[] = {
    {"only-in", 0, "GLOB", "count only these functions and all that they call; may be repeated", option_texts,
     offsetof(struct exact_options, only_in)},
    {"no-children", 0, NULL, "count the first process alone; its children run bare", option_switch,
     offsetof(struct exact_options, settings.skip_children)},
    REPEAT_OPTION_ROWS,
    CACHE_OPTION_ROWS,
    {0},
};
