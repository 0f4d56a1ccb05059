/* Why the cycles of the cost model changed, and where. */
#pragma once

#include "report/causes.h"
#include "report/diff.h"

struct cause_change {
    const struct cause *cause;
    int64_t change;
    /* Where most of that is. The line is one of the user's; without one, `file` is NULL. */
    const char *function, *file;
    uint64_t line;
};

/* Starts zeroed. */
struct diff_causes {
    int64_t change; /* in all */
    /* stb_ds array of the causes that changed, from the one that went furthest the way of the whole */
    struct cause_change *rows;
    struct arena arena;
};

bool diff_has_causes(const struct diff *diff);
/* Finds none unless diff_has_causes. Free them even if this fails. */
bool diff_causes_find(struct diff_causes *found, const struct diff *diff, struct error *error);
void diff_causes_free(struct diff_causes *found);

/* "+3.1 M cycles, 92% from mispredictions, at parse.c:41"; or NULL if nothing changed in all. */
const char *diff_causes_sentence(const struct diff_causes *found, struct arena *arena);
void diff_causes_add_sentence(const struct diff_causes *found, struct document *document);
void diff_causes_add_table(const struct diff_causes *found, struct document *document);
/* Writes members into the open object. */
void diff_causes_write_json(const struct diff_causes *found, struct json *json);
