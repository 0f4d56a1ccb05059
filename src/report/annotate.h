/* A function's source lines and instructions, each with its cost. */
#pragma once

#include "profile/instructions.h"
#include "report/report.h"
#include "report/source.h"

/* All that one line calls of one function. */
struct annotated_call {
    uint32_t file, line;
    const char *name, *short_name;
    const char *image; /* NULL if the function has no row in the profile */
    uint64_t count;    /* of the calls that were not inlined */
    uint64_t *cost;    /* inclusive; a recursive call adds nothing to the call that holds it */
    bool is_inlined, is_recursive;
};

struct annotated_line {
    uint32_t file, line;
    const char *text;                   /* NULL if the source cannot be read, or has changed */
    uint64_t *cost;                     /* NULL for a line that is there only to make the others readable */
    const struct annotated_call *calls; /* the costliest first */
    size_t call_count;
};

struct annotation {
    const struct profile *profile;
    uint32_t function;
    struct annotated_line *lines; /* stb_ds array, by file and line, the function's own file first */
    struct instruction_list instructions;
    const char **assembly;        /* for each instruction; a call names its target */
    const char **targets;         /* for each instruction, that name or NULL */
    struct annotated_call *calls; /* stb_ds array, by file and line */
    struct cost_by_address {
        uint64_t key;
        uint64_t *value;
    } * in_calls;
    struct arena arena;
};

/* Free the annotation even if this fails. */
bool annotation_build(struct annotation *annotation, const struct profile *profile, uint32_t function,
                      struct sources *sources, struct error *error);
void annotation_free(struct annotation *annotation);

/* A step of annotation_build. */
void annotation_find_calls(struct annotation *annotation);
/* What ran within the calls of one instruction, or NULL. */
const uint64_t *annotation_in_calls(const struct annotation *annotation, uint64_t address);

/* The functions that match, most costly first, as an stb_ds array. Fails, suggesting names, if there are none. */
uint32_t *annotate_find(const struct profile *profile, const char *pattern, uint32_t event, struct error *error);

struct figures;
void annotation_add_to_document(const struct annotation *annotation, const struct figures *figures, bool is_data,
                                struct document *document);
/* Writes one object into the open array. */
void annotation_write_json(const struct annotation *annotation, struct json *json);
