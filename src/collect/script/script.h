/* `--script`, outside the engine: finds the probes, and makes the profile of the scripts from the engine's tables. */
#pragma once

#include "collect/exact/places.h"
#include "collect/launch.h"

struct fold;

struct script_run {
    struct profile *whole;
    bool is_unasked;
    struct probes_of_image *probes; /* since each new process asks again */
    struct error refusal;           /* of an interpreter whose version or build is not known */
    struct error stranger;          /* of one that is not known at all */
    char *folder;
    struct script_rows *rows;
    uint32_t patterns_ran; /* as in a counts_script_function */
};

/* Fills in the settings. Fails if the program itself is an interpreter that cannot be followed. */
bool script_open(struct script_run *run, struct profile *whole, const struct program *program, const char **only_in,
                 struct counts_settings *settings, struct error *error);

void script_add_hooks(struct script_run *run, struct code_image *image, uint64_t bias, struct counts_hook **hooks);

void script_fold(struct script_run *run, const struct fold *fold, struct places *places);

/* Comes once the whole profile has its totals. Fails if all scripts ran in interpreters that could not be followed. */
bool script_finish(struct script_run *run, struct error *error);

void script_close(struct script_run *run);
