/* Valgrind's command line, which has a grammar of its own: a value always follows an equals sign. */
#pragma once

#include "cli/command.h"
#include "valgrind/valgrind.h"

enum valgrind_answer { ANSWER_UNSET, ANSWER_NO, ANSWER_YES };

struct valgrind_line {
    struct valgrind_options options;
    bool wants_help, wants_version;

    /* Private: what only matters together with other options. */
    const char *tool, *out_files[CG_CACHEGRIND + 1];
    enum valgrind_answer simulates_caches;
    bool simulates_branches, counts_bus, estimates_cycles;
};

/* For the help. */
extern const struct option_row valgrind_common_rows[], valgrind_callgrind_rows[], valgrind_cachegrind_rows[];

/* `words` is an stb_ds array of options, which must outlive the line. Free that whatever the result. */
bool valgrind_line_parse(struct valgrind_line *line, const char **words, struct error *error);
void valgrind_line_free(struct valgrind_line *line);
