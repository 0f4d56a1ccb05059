/* An answer is a series of records: a letter, and texts that each end in a zero byte. A profile takes all the rest. */
#include "suite/task.h"

#include "collect/launch.h"
#include "profile/store.h"
#include "suite/harness.h"
#include "suite/measure.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum record {
    RECORD_FAILED = 'f',  /* the message */
    RECORD_SKIPPED = 's', /* the same */
    RECORD_ITEM = 'i',    /* its name, selector and harness */
    RECORD_GROUP = 'g',   /* the same, of one that may split */
    RECORD_OWN_HEAP = 'h',
    RECORD_PROFILE = 'p',
};

/* Without the first, runs side by side would draw the same temporary names. The others say which code is meant. */
static const char *const usual_variables[] = {"TMPDIR=" COUNTS_REPEAT_HOME, "LD_LIBRARY_PATH", "PYTHONPATH", NULL};

static bool uses_steady_heap(const struct task *task) {
    enum heap heap = task->settings.heap;
    bool is_listing = task->depth == 0 && heap != HEAP_STEADY;
    return !is_listing && !task->has_own_heap &&
           (heap == HEAP_STEADY || (heap == HEAP_USUAL && task->item.harness->shares_heap));
}

/* LD_PRELOAD cannot quote a space or a colon, and tally may lie anywhere, as in a virtual environment. It then names a
 * link, which all trials share. */
static bool preload_heap(struct trial *trial, struct error *error) {
    char *found = companion_find(HEAP_LIBRARY, error);
    if (found == NULL) {
        return false;
    }
    const char *path = found;
    bool ok = true;
    if (strpbrk(found, " :") != NULL) {
        path = arena_format(&trial->arena, "%s/" HEAP_LIBRARY, trial->scratch->folder);
        ok = symlink(found, path) == 0 || errno == EEXIST || fail(error, "cannot make %s: %m", path);
    }
    trial_set_variable(trial, arena_format(&trial->arena, "LD_PRELOAD=%s", path));
    ok = ok && (strpbrk(path, " :") == NULL ||
                fail(error, "cannot preload %s, whose path has a space or a colon; set TMPDIR", path));
    free(found);
    return ok;
}

static bool prepare(struct trial *trial, const struct task *task, const struct run_options *options,
                    struct error *error) {
    const struct target *target = task->target;
    struct exact_options *engine = &trial->options;
    engine->repeat.variables = NULL;
    words_append(&engine->repeat.variables, usual_variables);
    words_append(&engine->repeat.variables, trial->harness->env);
    words_append(&engine->repeat.variables, target->env);
    for (size_t i = 0; i < arrlenu(options->engine.repeat.variables); i++) {
        arrput(engine->repeat.variables, options->engine.repeat.variables[i]);
    }
    engine->only_in = target->entry->only_in != NULL ? target->entry->only_in : engine->only_in;
    engine->settings.skip_children |= target->entry->skips_children;
    engine->instructions = engine->own_lines_only = true;
    if (trial->harness->follows_calls && engine->settings.max_contexts == 0) {
        engine->settings.max_contexts = 1 << 20;
    }
    /* The homes of runs that are killed then go with the scratch folder. */
    setenv("TMPDIR", trial->scratch->folder, true);
    setenv("PWD", target->folder, true);
    return (chdir(target->folder) == 0 || fail(error, "cannot enter %s: %m", target->folder)) &&
           (engine->only_in == NULL || trial->harness == &command_harness ||
            fail(error, "only_in is for plain commands; the harness %s says itself what to count",
                 trial->harness->name)) &&
           (!trial->has_steady_heap || preload_heap(trial, error));
}

static void put(FILE *out, const char *text) {
    fwrite(text, 1, strlen(text) + 1, out);
}

void task_work(const struct task *task, const struct run_options *options, const struct scratch *scratch,
               FILE *answer) {
    struct trial trial = {
        task->target,         task->item.harness, task->item.selector,       !task->is_wanted,      scratch,
        &options->relocation, options->engine,    task->settings.iterations, uses_steady_heap(task)};
    struct profile *profile = NULL;
    struct error error = {0};
    if (!prepare(&trial, task, options, &error) || !measure(&trial, options->runs, &profile, &error)) {
        fputc(RECORD_FAILED, answer);
        put(answer, error.message);
    } else if (trial.skipped != NULL) {
        fputc(RECORD_SKIPPED, answer);
        put(answer, trial.skipped);
    } else if (profile != NULL) {
        profile_set_fact(profile, FACT_HEAP, trial.has_steady_heap ? "steady" : "system");
        fputc(RECORD_PROFILE, answer);
        if (!profile_write(profile, answer, &error)) {
            fprintf(stderr, "%s\n", error.message);
            _exit(1);
        }
    } else if (trial.has_own_heap) {
        fputc(RECORD_OWN_HEAP, answer);
    }
    for (size_t i = 0; profile == NULL && i < arrlenu(trial.items); i++) {
        fputc(trial.items[i].may_split ? RECORD_GROUP : RECORD_ITEM, answer);
        put(answer, trial.items[i].name);
        put(answer, trial.items[i].selector);
        put(answer, trial.items[i].harness->name);
    }
}

static const char *take(const char **next) {
    const char *text = *next;
    *next += strlen(text) + 1;
    return text;
}

void answer_read(struct answer *answer, const char *bytes, size_t size) {
    *answer = (struct answer){OUTCOME_MEASURED};
    for (const char *next = bytes; answer->profile == NULL && answer->message == NULL && next < bytes + size;) {
        enum record record = (unsigned char)*next++;
        if (record == RECORD_PROFILE) {
            answer->profile = next;
            answer->profile_size = bytes + size - next;
        } else if (record == RECORD_FAILED || record == RECORD_SKIPPED) {
            answer->outcome = record == RECORD_FAILED ? OUTCOME_FAILED : OUTCOME_SKIPPED;
            answer->message = take(&next);
        } else if (record == RECORD_OWN_HEAP) {
            answer->has_own_heap = true;
        } else {
            struct item item = {.name = take(&next), .may_split = record == RECORD_GROUP};
            item.selector = take(&next);
            item.harness = harness_find(take(&next), &(struct error){0});
            arrput(answer->items, item);
        }
    }
}
