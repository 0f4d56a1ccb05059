/* What a history keeps of one run of a suite: its figures, without the profiles. docs/history.md has the format. */
#pragma once

#include "suite/results.h"

struct recorded {
    struct benchmark benchmark;    /* without a harness, a message or a position */
    struct profile_fact *settings; /* stb_ds array, which neighbours may share; see fact_is_setting */
};

/* Starts zeroed. Lists are stb_ds arrays. */
struct record {
    const char *commit, *subject;
    uint64_t date; /* of the commit, in seconds from 1970 */
    struct threshold *limits;
    struct recorded *benchmarks;
    struct arena arena;
};

extern const struct output_kind record_output;

/* Writes the results, under the record's commit, subject and date. */
bool record_write(const struct record *record, const struct results *results, FILE *out, struct error *error);
/* Trusts nothing in the text. Free the record even if this fails. */
bool record_parse(struct record *record, const char *text, struct error *error);
/* The record that those two would make of the results. */
bool record_of_results(struct record *record, const struct results *results, struct error *error);
void record_free(struct record *record);
