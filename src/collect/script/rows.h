/* Builds the profile of the scripts, and that of mixed stacks, from any source of costs. */
#pragma once

#include "profile/profile.h"

struct script_rows {
    struct profile *whole;
    struct by_name *keys;
    struct line_cost *lines;
    uint32_t outside; /* the function */
};

/* Gives `whole`, which has all its row events, an empty profile of scripts. */
struct script_rows *script_rows_new(struct profile *whole);

/* `file` is absolute, or in angle brackets, or else a name that could not be found. */
uint32_t script_rows_function(struct script_rows *rows, const char *file, const char *name, uint32_t first_line);

/* The site context for a call from that line of another, which is PROFILE_NONE for a call from outside any script. */
uint32_t script_rows_call(struct script_rows *rows, uint32_t parent, uint32_t line, uint32_t function);

/* `line` is 0 if it is not known. */
void script_rows_charge(struct script_rows *rows, uint32_t site_context, uint32_t line, const uint64_t *cost);

/* The context of mixed stacks for a call to a function of `from`, which is the whole profile or that of the scripts. */
uint32_t script_rows_mix(struct script_rows *rows, uint32_t parent, const struct profile *from, uint32_t function);
void script_rows_charge_mixed(struct script_rows *rows, uint32_t context, uint64_t calls, const uint64_t *cost);

/* What has not been charged of the whole profile's totals ran outside any script. */
void script_rows_finish(struct script_rows *rows);

void script_rows_free(struct script_rows *rows);
