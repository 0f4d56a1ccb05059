#include "collect/script/script.h"

#include "base/folder.h"
#include "collect/script/rows.h"
#include "vm/probes.h"

#include <stdio.h>
#include <string.h>

struct probes_of_image {
    struct code_image *key;
    struct probe *value;
};

static bool list_patterns(struct counts_script_settings *settings, const char **patterns, struct error *error) {
    size_t used = 0;
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        size_t size = strlen(patterns[i]) + 1;
        if (i == SCRIPT_PATTERNS || used + size >= sizeof settings->only_in) {
            return fail(error, "with --script, --only-in takes up to %d patterns, of %zu characters in all",
                        SCRIPT_PATTERNS, sizeof settings->only_in - SCRIPT_PATTERNS - 1);
        }
        memcpy(settings->only_in + used, patterns[i], size);
        used += size;
    }
    return true;
}

static bool check_program(const struct program *program, struct error *error) {
    struct error refusal = {0};
    struct image *image = image_open(program->path, &refusal);
    bool is_refused = image != NULL && !probes_are_known(image, &refusal) && refusal.status != VM_ABSENT;
    if (image != NULL) {
        image_close(image);
    }
    return !is_refused || fail(error, "%s", refusal.message);
}

static bool make_folder(struct script_run *run, struct counts_script_settings *settings, struct error *error) {
    const char *parent = getenv("TMPDIR");
    parent = parent != NULL && parent[0] == '/' && strlen(parent) < sizeof settings->folder / 2 ? parent : "/tmp";
    snprintf(settings->folder, sizeof settings->folder, "%s/tally-XXXXXX", parent);
    run->folder = mkdtemp(settings->folder) != NULL ? xstrdup(settings->folder) : NULL;
    return run->folder != NULL || fail(error, "cannot make a folder in %s for what JITs write: %m; set TMPDIR", parent);
}

bool script_open(struct script_run *run, struct profile *whole, const struct program *program, const char **only_in,
                 struct counts_settings *settings, struct error *error) {
    run->whole = whole;
    run->is_unasked = settings->script.is_unasked;
    return run->is_unasked || (list_patterns(&settings->script, only_in, error) && check_program(program, error) &&
                               make_folder(run, &settings->script, error));
}

void script_add_hooks(struct script_run *run, struct code_image *image, uint64_t bias, struct counts_hook **hooks) {
    if (hmgeti(run->probes, image) < 0) {
        struct error error = {0};
        struct probe *probes = probes_find(code_image_symbols(image), &error);
        if (probes == NULL && error.status != VM_ABSENT) {
            *(error.status == PROBES_OTHER_RUNTIME ? &run->stranger : &run->refusal) = error;
        }
        hmput(run->probes, image, probes);
    }
    const struct probe *probes = hmget(run->probes, image);
    for (size_t i = 0; i < arrlenu(probes); i++) {
        arrput(*hooks, ((struct counts_hook){probes[i].address + bias, HOOK_PROBE, probes[i].what.value}));
    }
}

bool script_finish(struct script_run *run, struct error *error) {
    run->rows = run->rows != NULL ? run->rows : script_rows_new(run->whole);
    script_rows_finish(run->rows);
    bool any_ran = arrlenu(run->whole->script->functions) > 1;
    if (run->is_unasked) {
        return true;
    }
    if (run->refusal.message[0] != '\0' && !any_ran) {
        return fail(error, "%s", run->refusal.message);
    }
    if (run->refusal.message[0] != '\0') {
        profile_remark(run->whole, REMARK_WARNING, "%s; what it ran counts as outside any script",
                       run->refusal.message);
    } else if (!any_ran) {
        profile_remark(run->whole, REMARK_WARNING, "no script ran that --script can follow%s%s",
                       run->stranger.message[0] != '\0' ? ": " : "", run->stranger.message);
    }
    return true;
}

void script_close(struct script_run *run) {
    for (size_t i = 0; i < hmlenu(run->probes); i++) {
        arrfree(run->probes[i].value);
    }
    hmfree(run->probes);
    if (run->folder != NULL) {
        folder_remove(run->folder);
        free(run->folder);
    }
    script_rows_free(run->rows);
}
