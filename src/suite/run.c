/* A suite is a tree that is found as it runs: a target lists items, and an item may list further ones. Each node is a
 * task with a process of its own, and the leaves are the benchmarks. */
#include "suite/run.h"

#include "suite/bare.h"
#include "suite/harness.h"
#include "suite/pool.h"
#include "suite/task.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { USUAL_TIMEOUT_MS = 10 * 60 * 1000, POSITION_BITS = 20, DEEPEST = 2 };

struct run {
    const struct plan *plan;
    const struct run_options *options;
    struct results *results;
    struct scratch scratch;
    struct targets targets;
    struct pool pool;
    struct arena arena;
};

/* ---- Choosing ---- */

static bool is_wanted(const struct run *run, const char *name) {
    return run->options->filters == NULL || benchmark_name_matches(run->options->filters, name);
}

/* Whether a filter could match something under that name. It errs towards yes. */
static bool may_lead_to_wanted(const struct run *run, const char *name) {
    bool may = name == NULL || is_wanted(run, name);
    for (size_t i = 0; !may && i < arrlenu(run->options->filters); i++) {
        const char *pattern = run->options->filters[i];
        size_t literal = strcspn(pattern, "*?[\\"), length = strlen(name);
        may = strncmp(pattern, name, literal < length ? literal : length) == 0 &&
              (literal > length ? pattern[length] == '/' : pattern[literal] != '\0');
    }
    return may;
}

/* By name, so that a benchmark stays in its shard when others come and go. */
static bool takes_share(struct run *run, const char *name) {
    uint64_t hash = crc32(0, (const unsigned char *)name, strlen(name)) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    bool takes = run->options->shards == 0 || hash % run->options->shards + 1 == run->options->shard;
    if (!takes) {
        arrput(run->results->left_to_others, arena_text(&run->results->arena, name));
    }
    return takes;
}

static struct entry_settings settings_for(const struct run *run, const struct task *task) {
    const struct entry_settings *choices[] = {&run->options->settings, &task->target->entry->settings,
                                              &run->plan->settings};
    struct entry_settings settings = {.timeout_ms = USUAL_TIMEOUT_MS};
    const struct benchmark *earlier = run->options->baseline ? results_find(run->options->baseline, task->name) : NULL;
    settings.iterations = earlier != NULL ? earlier->iterations : 0;
    for (size_t i = COUNT_OF(choices); i-- > 0;) {
        settings.timeout_ms = choices[i]->timeout_ms != 0 ? choices[i]->timeout_ms : settings.timeout_ms;
        settings.iterations = choices[i]->iterations != 0 ? choices[i]->iterations : settings.iterations;
        settings.heap = choices[i]->heap != HEAP_USUAL ? choices[i]->heap : settings.heap;
    }
    return settings;
}

static void add_task(struct run *run, struct task task) {
    task.is_wanted = is_wanted(run, task.name);
    task.settings = settings_for(run, &task);
    struct task *kept = memcpy(arena_allocate(&run->arena, sizeof task), &task, sizeof task);
    arrput(run->pool.jobs, ((struct job){task.name, task.settings.timeout_ms, kept}));
}

/* Every shard lists a harness's benchmarks and takes its share. A command that must run whole belongs to one shard. */
static void add_item(struct run *run, const struct task *parent, const struct answer *answer, size_t index) {
    const struct item *item = &answer->items[index];
    const char *prefix = parent->target->prefix;
    const char *name = arena_format(&run->arena, "%s%s%s", prefix ? prefix : "", prefix ? "/" : "", item->name);
    bool is_shared_out = parent->depth == 0 && !parent->item.harness->runs_whole;
    if ((item->may_split ? may_lead_to_wanted(run, name) : is_wanted(run, name)) &&
        (!is_shared_out || takes_share(run, name))) {
        unsigned depth = parent->depth + 1, shift = depth < DEEPEST ? POSITION_BITS : 0;
        add_task(run, (struct task){parent->target,
                                    {name, arena_text(&run->arena, item->selector), item->may_split, item->harness},
                                    name,
                                    parent->position + ((uint64_t)index << shift),
                                    depth,
                                    .has_own_heap = parent->has_own_heap || answer->has_own_heap});
    }
}

/* ---- Results ---- */

static struct threshold *limits_of(const struct run *run, const struct task *task) {
    struct threshold *limits = NULL;
    for (size_t i = 0; i < arrlenu(task->target->entry->limits); i++) {
        arrput(limits, task->target->entry->limits[i]);
    }
    for (size_t i = 0; i < arrlenu(run->plan->limits_for); i++) {
        const struct named_limits *named = &run->plan->limits_for[i];
        const char **patterns = NULL;
        arrput(patterns, named->pattern);
        for (size_t j = 0; benchmark_name_matches(patterns, task->name) && j < arrlenu(named->limits); j++) {
            arrput(limits, named->limits[j]);
        }
        arrfree(patterns);
    }
    return limits;
}

static bool record(struct run *run, const struct task *task, const struct answer *answer, struct error *error) {
    if (results_find(run->results, task->name) != NULL) {
        return fail(error, "two benchmarks are named '%s'; rename one, or give their entries a `name:` each",
                    task->name);
    }
    struct benchmark benchmark = {task->name,      task->item.harness->name, answer->outcome,
                                  answer->message, task->position,           limits_of(run, task)};
    bool ok = results_add(run->results, &benchmark, answer->profile, answer->profile_size, error);
    arrfree(benchmark.limits);
    return ok;
}

static void work(void *context, void *subject, FILE *answer) {
    struct run *run = context;
    task_work(subject, run->options, &run->scratch, answer);
}

static bool take(void *context, void *subject, const struct job_result *result, struct error *error) {
    struct run *run = context;
    const struct task *task = subject;
    struct answer answer = {OUTCOME_FAILED, "tally could not finish counting it"};
    if (result->answer != NULL) {
        answer_read(&answer, result->answer, result->size);
    } else if (result->timed_out) {
        answer.outcome = OUTCOME_TIMED_OUT;
        answer.message = arena_format(&run->arena, "it took over %g s; if that is right, raise its timeout",
                                      (double)task->settings.timeout_ms / 1000);
    }
    if (answer.outcome == OUTCOME_FAILED && *result->last_words != '\0') {
        answer.message = arena_format(&run->arena, "%s\n%s", answer.message, result->last_words);
    }
    for (size_t i = 0; i < arrlenu(answer.items); i++) {
        add_item(run, task, &answer, i);
    }
    arrfree(answer.items);
    /* A group that failed may have held what the filter wants. */
    bool is_kept = answer.profile != NULL ? task->is_wanted : answer.message != NULL;
    return !is_kept || record(run, task, &answer, error);
}

/* ---- The whole ---- */

static bool start_target(struct run *run, size_t index, struct error *error) {
    const struct target *target = &run->targets.list[index];
    struct task task = {target, {.harness = target->harness}, target->label, (uint64_t)index << 2 * POSITION_BITS};
    if (!may_lead_to_wanted(run, target->prefix) || (target->harness->runs_whole && !takes_share(run, task.name))) {
        return true;
    }
    if (target->problem == NULL) {
        add_task(run, task);
        return true;
    }
    return run->options->drops_missing || record(run, &task, &(struct answer){OUTCOME_FAILED, target->problem}, error);
}

/* A `setup` may change any file, so an entry that has one waits for those before it, and those after it wait for it. */
static bool run_targets(struct run *run, struct error *error) {
    size_t width = run->options->jobs != 0 ? run->options->jobs : pool_usual_width();
    run->pool = (struct pool){&run->scratch, width, run->options->shows_progress, work, take, run};
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(run->targets.list); i++) {
        const struct target *target = &run->targets.list[i];
        bool is_alone = target->entry->setup != NULL;
        ok = (!is_alone || pool_run(&run->pool, error)) && start_target(run, i, error);
        run->pool.width = is_alone && target->harness->runs_whole ? 1 : width;
        ok = ok && (!is_alone || pool_run(&run->pool, error));
        run->pool.width = width;
    }
    return ok && pool_run(&run->pool, error);
}

static bool build(struct run *run, struct error *error) {
    const struct plan *plan = run->plan;
    char folder[PATH_MAX];
    bool ok = (getcwd(folder, sizeof folder) != NULL || fail(error, "cannot find the working directory: %m")) &&
              (plan->build == NULL || bare_run_line(plan->build, NULL, plan->settings.env, error) ||
               fail_within(error, "the build failed"));
    for (size_t i = 0; ok && i < arrlenu(plan->entries); i++) {
        ok = targets_add(&run->targets, plan, &plan->entries[i], folder, error);
    }
    return ok;
}

static void copy_rules(const struct plan *plan, struct results *results) {
    for (size_t i = 0; i < arrlenu(plan->limits); i++) {
        arrput(results->limits, plan->limits[i]);
    }
    for (size_t i = 0; i < arrlenu(plan->accepted); i++) {
        arrput(results->accepted, arena_text(&results->arena, plan->accepted[i]));
    }
}

bool suite_run(const struct plan *plan, const char *folder, const struct run_options *options, struct results *results,
               struct error *error) {
    struct run run = {plan, options, results, .targets = {&run.scratch, options->relocation}};
    int home = open(".", O_PATH | O_CLOEXEC);
    copy_rules(plan, results);
    for (size_t i = 0; i < arrlenu(options->filters); i++) {
        arrput(results->filters, options->filters[i]);
    }
    results->shard = options->shard;
    results->shards = options->shards;
    bool ok = plan_check_variables(plan, error) && scratch_open(&run.scratch, error) &&
              (chdir(folder) == 0 || fail(error, "cannot enter %s: %m", folder)) && build(&run, error) &&
              run_targets(&run, error);
    ok &= fchdir(home) == 0 || fail(error, "cannot return to the working directory: %m");
    close(home);
    results_sort(results);
    arrfree(run.pool.jobs);
    targets_free(&run.targets);
    scratch_close(&run.scratch);
    arena_free(&run.arena);
    return ok;
}
