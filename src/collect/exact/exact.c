/* One run under the engine: launch it, serve it, and fold each counts file as soon as it is final. */
#include "collect/exact.h"

#include "base/text.h"
#include "collect/exact/fold.h"
#include "collect/exact/places.h"
#include "collect/exact/progress.h"
#include "collect/exact/server.h"
#include "collect/exact/translations.h"
#include "collect/launch.h"
#include "collect/processor.h"
#include "collect/procfs.h"
#include "collect/script/script.h"
#include "collect/shared_file.h"
#include "lib/ticks.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SWEEP_INTERVAL_MS = 50,          /* nothing announces that a file has become final */
    SWEEP_PAUSE_PER_FILE = 20000,    /* in nanoseconds: keeps sweeps a small part of the time, however many files */
    TRACER_PAUSE_PER_FILE = 2000000, /* the same for the looks for tracers, which are also SWEEP_INTERVAL_MS apart */
    NAME_SIZE = 80,
};

struct live_file {
    int fd;
    pid_t pid;
    struct file_origin origin;
};

/* Processes that share a fate get one warning. */
struct casualties {
    uint32_t count;
    char first[NAME_SIZE + 32];
};

struct run {
    const struct exact_options *options;
    struct profile *profile;
    struct fold fold;
    struct chosen_functions chosen;
    struct script_run script;
    struct server server;
    struct translations translations;
    struct launch launch;
    struct progress progress;
    struct repeat repeat;
    struct live_file *files;
    uint32_t arrivals;
    bool any_read;
    uint64_t sweep_due_ns, tracers_due_ns;
    struct casualties killed, running, unstarted;
    uint64_t killed_instructions;
    struct error left_out; /* why the counts of some process were */
    struct error failure;  /* of the program's own process, which leaves nothing to report */
};

/* ---- Files ---- */

static void track(struct run *run, int fd, pid_t pid) {
    arrput(run->files, ((struct live_file){fd, pid, {run->arrivals++, tally_clock_ns(CLOCK_REALTIME)}}));
}

static void add_casualty(struct casualties *casualties, const struct counts_file *file) {
    if (casualties->count++ == 0) {
        char name[NAME_SIZE];
        counts_command(file, name, sizeof name);
        snprintf(casualties->first, sizeof casualties->first, "process %u (%s)", file->header.pid,
                 name[0] ? name : counts_string(file, file->header.launch.path));
    }
}

static void note_failure(struct run *run, const struct counts_header *header, bool is_program) {
    bool is_usual = header->failure_status == STATUS_CANNOT_RUN || header->failure_status == STATUS_NOT_FOUND;
    if (is_program && !is_usual && header->rows[TABLE_THREADS] != 0 && header->rows[TABLE_COUNTERS] != 0) {
        profile_incomplete(run->profile, "tally had to stop the program, so the counts end there: %s", header->failure);
    } else if (is_program) {
        fail(&run->failure, "%s", header->failure);
        run->failure.status = is_usual ? (int)header->failure_status : 0;
    } else {
        profile_incomplete(run->profile, "process %u could not be counted: %s", header->pid, header->failure);
    }
}

static void note_fate(struct run *run, const struct counts_file *file, bool is_first, bool is_final) {
    bool is_program = is_first || file->header.pid == (uint32_t)run->launch.pid;
    run->repeat.variations |= file->header.variations;
    if (file->header.lost_children != 0) {
        profile_incomplete(run->profile, "process %u started programs whose counts could not reach tally",
                           file->header.pid);
    }
    if (file->header.state == COUNTS_FAILED) {
        note_failure(run, &file->header, is_program);
    } else if (file->header.state == COUNTS_LAUNCHING) {
        if (is_first && !WIFSIGNALED(run->launch.wait_status)) {
            fail(&run->failure, "the engine exited with status %d before it could start the program; check `ulimit -v`",
                 WEXITSTATUS(run->launch.wait_status));
        }
        add_casualty(&run->unstarted, file);
    } else if (!is_final) {
        add_casualty(&run->running, file);
    } else if (file->header.state == COUNTS_RUNNING && !is_program && run->options->extension.dump == NULL) {
        add_casualty(&run->killed, file);
        run->killed_instructions += counts_instructions(file);
    }
}

static void close_file(struct run *run, struct counts_file *file) {
    if (*file->chunk_error != 0) {
        fail(&run->failure, "cannot read the counts of process %u: %s", file->header.pid, strerror(*file->chunk_error));
    }
    counts_close(file);
}

/* Closes the file. */
static void fold_file(struct run *run, const struct live_file *live, bool is_final) {
    struct counts_file file;
    struct error error;
    /* A running process may be caught as it fills in its header. */
    struct bases *bases = &run->translations.bases;
    if (counts_open(&file, live->fd, bases, &error) || (!is_final && counts_open(&file, live->fd, bases, &error))) {
        const struct exact_extension *extension = &run->options->extension;
        if (file.header.state != COUNTS_ABANDONED) {
            run->any_read = true;
            if (extension->dump == NULL) {
                fold_add(&run->fold, &file, live->origin);
            } else {
                fold_notes(&run->fold, &file);
            }
            file.header.pid = file.header.pid != 0 ? file.header.pid : (uint32_t)live->pid; /* no engine got that far */
            note_fate(run, &file, live->origin.sequence == 0, is_final);
        }
        if (file.header.state != COUNTS_ABANDONED && extension->fold != NULL) {
            extension->fold(extension->context, &file, &run->fold);
        }
        close_file(run, &file);
    } else {
        profile_incomplete(run->profile, "the counts of a process are left out: %s", error.message);
        run->left_out = error;
    }
    close(live->fd);
}

static bool is_final(const struct run *run, const struct live_file *live) {
    struct counts_header header;
    if (counts_read_header(live->fd, &header) && header.state == COUNTS_LAUNCHING) {
        /* No engine will come for it once its process is gone. */
        bool is_program = live->origin.sequence == 0 || header.pid == (uint32_t)run->launch.pid;
        bool is_gone = run->launch.is_in_place && kill((pid_t)header.pid, 0) != 0 && errno == ESRCH;
        return run->launch.ended && (is_program || is_gone);
    }
    return shared_file_try_seal(live->fd);
}

/* Nothing can be served before the profile has all its events. False while the first engine has yet to name them. */
static bool learn_events(struct run *run) {
    struct counts_header header;
    if (!run->fold.knows_events && counts_read_header(run->files->fd, &header) && header.events.is_complete) {
        fold_learn_events(&run->fold, &header.events);
    }
    run->fold.knows_events |= run->launch.ended;
    return run->fold.knows_events;
}

static void track_adopted(struct run *run) {
    for (ptrdiff_t i = 0; i < arrlen(run->server.adopted); i++) {
        track(run, run->server.adopted[i].fd, run->server.adopted[i].pid);
    }
    arrclear(run->server.adopted);
}

static void take_requests(struct run *run) {
    server_serve(&run->server);
    track_adopted(run);
}

/* Contexts are copied as the file opens, so their process can go on at once. */
static void fold_for_renewal(void *context, uint64_t renewal, int connection) {
    struct run *run = context;
    track_adopted(run);
    for (struct live_file *live = run->files; live < arrend(run->files); live++) {
        struct counts_file file;
        if (counts_read_header(live->fd, &file.header) && file.header.renewal == renewal &&
            counts_open(&file, live->fd, &run->translations.bases, &(struct error){0})) {
            if (run->fold.calls.limit != 0) {
                send(connection, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
            }
            fold_renewal(&run->fold, &file, &live->origin);
            close_file(run, &file);
            send(connection, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
            return;
        }
    }
}

static const struct live_file *file_of_dump(const struct run *run, uint64_t key) {
    for (size_t i = arrlenu(run->files); i-- > 0;) {
        uint64_t own = 0;
        if (pread(run->files[i].fd, &own, sizeof own, offsetof(struct counts_header, dump.key)) > 0 && own == key) {
            return &run->files[i];
        }
    }
    return NULL;
}

static bool dump(struct run *run, uint64_t key) {
    const struct exact_extension *extension = &run->options->extension;
    if (file_of_dump(run, key) == NULL) { /* it was sent first, but on a connection of its own */
        take_requests(run);
    }
    const struct live_file *live = file_of_dump(run, key);
    struct counts_file file;
    struct error error;
    fail(&error, "tally could not keep them open; raise the hard `ulimit -n`");
    if (live == NULL || !counts_open(&file, live->fd, &run->translations.bases, &error)) {
        return extension->dump(extension->context, NULL, &error);
    }
    struct places places;
    places_open(&places, &file, &run->fold.images, live->origin.arrived_ns);
    bool may_go_on = extension->dump(extension->context, &places, NULL);
    places_close(&places);
    counts_close(&file);
    code_images_trim(&run->fold.images);
    return may_go_on;
}

static void serve(struct run *run) {
    take_requests(run);
    for (size_t i = 0; i < arrlenu(run->server.dumps); i++) {
        struct dump_request request = run->server.dumps[i];
        server_answer_dump(request, dump(run, request.key));
    }
    arrclear(run->server.dumps);
}

static bool may_use(const struct live_file *live, const struct counts_base *base) {
    struct counts_header header;
    bool uses = counts_read_header(live->fd, &header) && !header.bases.is_settled;
    for (int i = 0; i < COUNTS_MOST_BASES; i++) {
        uses |= header.bases.ids[i] == base->header.id;
    }
    return uses;
}

/* Whoever got a base before it was withdrawn had sent its file by then. */
static void remove_unused_bases(struct run *run) {
    struct counts_base **withdrawn = bases_withdrawn(&run->translations.bases);
    if (withdrawn != NULL && run->files != NULL) {
        serve(run);
    }
    for (size_t i = 0; i < arrlenu(withdrawn); i++) {
        size_t file = 0;
        while (file < arrlenu(run->files) && !may_use(&run->files[file], withdrawn[i])) {
            file++;
        }
        if (file == arrlenu(run->files)) {
            fold_release_base(&run->fold, withdrawn[i]);
            bases_remove(&run->translations.bases, withdrawn[i]);
        }
    }
    arrfree(withdrawn);
}

/* Serves before each fold: by then the process has sent all its images, and the files of its successors. */
static void sweep(struct run *run) {
    for (ptrdiff_t i = 0; i < arrlen(run->files); i++) {
        if (is_final(run, &run->files[i])) {
            serve(run);
            fold_file(run, &run->files[i], true);
            arrdel(run->files, i);
            i--;
        }
    }
    remove_unused_bases(run);
    run->sweep_due_ns = tally_clock_ns(CLOCK_MONOTONIC) + arrlenu(run->files) * SWEEP_PAUSE_PER_FILE;
}

/* ---- The loop ---- */

static void show_progress(struct run *run) {
    uint64_t start = tally_clock_ns(CLOCK_MONOTONIC);
    if (!progress_is_due(&run->progress, start)) {
        return;
    }
    uint64_t instructions = run->fold.instructions_so_far;
    for (ptrdiff_t i = 0; i < arrlen(run->files); i++) {
        struct counts_file file;
        struct error ignored;
        if (counts_open(&file, run->files[i].fd, &run->translations.bases, &ignored)) {
            instructions += counts_instructions(&file);
            counts_close(&file);
        }
    }
    progress_show(&run->progress, instructions, start, tally_clock_ns(CLOCK_MONOTONIC) - start);
}

/* The kernel does not tell a process that a tracer has attached, and its engine must know; see linux/tracers.h. */
static void look_for_tracers(struct run *run) {
    uint64_t now = tally_clock_ns(CLOCK_MONOTONIC);
    if (now < run->tracers_due_ns) {
        return;
    }
    for (const struct live_file *live = run->files; live < arrend(run->files); live++) {
        struct counts_header header;
        if (counts_read_header(live->fd, &header) && header.state == COUNTS_RUNNING &&
            procfs_is_traced(live->pid) != (header.tracer == TRACER_ATTACHED)) {
            counts_tell_of_tracer(live->fd, header.tracer == TRACER_ATTACHED ? TRACER_LEFT : TRACER_ATTACHED);
        }
    }
    run->tracers_due_ns = now + MAX(SWEEP_INTERVAL_MS * UINT64_C(1000000), arrlenu(run->files) * TRACER_PAUSE_PER_FILE);
}

static void step(struct run *run, int timeout_ms) {
    if (listener_wait(&run->server.listener, run->launch.fd, timeout_ms)) {
        launch_check(&run->launch);
    }
    if (run->launch.ended && arrlen(run->files) == 1) {
        translations_finish(&run->translations);
    }
    if (!learn_events(run)) {
        return;
    }
    serve(run);
    if (run->launch.ended || tally_clock_ns(CLOCK_MONOTONIC) >= run->sweep_due_ns) {
        sweep(run);
    }
}

static void follow(struct run *run) {
    progress_open(&run->progress, run->options->progress, tally_clock_ns(CLOCK_MONOTONIC));
    while (!run->launch.ended) {
        show_progress(run);
        look_for_tracers(run);
        step(run, code_images_index_next(&run->fold.images) ? 0 : SWEEP_INTERVAL_MS);
    }
    progress_close(&run->progress);
    uint64_t deadline = tally_clock_ns(CLOCK_MONOTONIC) + SHARED_FILE_GRACE_NS;
    while (arrlen(run->files) > 0 && !run->launch.interrupted && tally_clock_ns(CLOCK_MONOTONIC) < deadline) {
        step(run, 1);
    }
    while (arrlen(run->files) > 0 && run->launch.is_in_place) {
        step(run, SWEEP_INTERVAL_MS);
    }
    for (ptrdiff_t i = 0; i < arrlen(run->files); i++) {
        fold_file(run, &run->files[i], false);
    }
    arrfree(run->files);
}

/* ---- The verdict ---- */

static const char *describe(struct run *run, const struct casualties *casualties) {
    return casualties->count == 1
               ? casualties->first
               : arena_format(&run->profile->arena, "%s and %u more", casualties->first, casualties->count - 1);
}

/* Killing an idle helper is how many programs end one, as Erlang does with inet_gethost. Where such processes are next
 * to nothing of the run, so is what they lost, and there is nothing to warn of. */
static void note_killed(struct run *run) {
    enum { NEGLIGIBLE_PART = 1000 };
    bool is_negligible = run->killed_instructions < run->fold.instructions_so_far / NEGLIGIBLE_PART;
    profile_remark(run->profile, is_negligible ? REMARK_NOTE : REMARK_WARNING,
                   "a signal killed %s, whose last few instructions may be missing", describe(run, &run->killed));
}

static void conclude(struct run *run) {
    struct profile *profile = run->profile;
    profile_set_exit(profile, run->launch.wait_status);
    profile_set_fact(profile, FACT_MODE, "native");
    repeat_describe(&run->repeat, profile);
    if (run->fold.is_timed) {
        run->options->stopwatch->report = run->repeat.log->stopwatch.report;
    }
    if (profile->exit_signal != 0) {
        profile_incomplete(profile, "the program was killed by signal %d (%s); the counts end there",
                           profile->exit_signal, strsignal(profile->exit_signal));
    }
    if (run->running.count > 0) {
        profile_incomplete(profile, "%s outlived the program; what ran later is not counted",
                           describe(run, &run->running));
    }
    if (run->unstarted.count > 0) {
        profile_incomplete(profile, "counting never began in %s", describe(run, &run->unstarted));
    }
    if (run->server.lost_files) {
        profile_incomplete(profile, "too many processes ran at once to count them all; raise the hard `ulimit -n`");
    }
    if (run->killed.count > 0) {
        note_killed(run);
    }
    if (run->left_out.message[0] != '\0' && !run->any_read) {
        fail(&run->failure, "cannot count the program, whose counts are lost: %s", run->left_out.message);
    }
}

/* ---- Starting ---- */

/* The settings for those who work on the engine. */
static bool read_variable(const char *name, uint32_t *setting, struct error *error) {
    const char *text = getenv(name);
    if (text == NULL || text[0] == '\0') {
        return true;
    }
    char *end = NULL;
    unsigned long value = strtoul(text, &end, 10);
    *setting = value;
    return (*end == '\0' && value <= UINT32_MAX) || fail(error, "%s must be a whole number, not '%s'", name, text);
}

static bool read_test_settings(struct counts_settings *settings, struct error *error) {
    if (!read_variable("TALLY_TRACE_THRESHOLD", &settings->trace_threshold, error) ||
        !read_variable("TALLY_RENEWAL_BLOCKS", &settings->renewal_blocks, error) ||
        !read_variable("TALLY_CACHE_KIB", &settings->cache_kib, error) ||
        !read_variable("TALLY_LARGE_PROGRAM", &settings->large_program, error)) {
        return false;
    }
    const char *tools = getenv("TALLY_TOOLS");
    if (tools != NULL && tools[0] != '\0' &&
        snprintf(settings->tools, sizeof settings->tools, "%s,", tools) >= (int)sizeof settings->tools) {
        return fail(error, "TALLY_TOOLS may have at most %zu characters", sizeof settings->tools - 2);
    }
    uint32_t threshold = settings->trace_threshold;
    return (threshold <= 256 && (threshold & (threshold - 1)) == 0) ||
           fail(error, "TALLY_TRACE_THRESHOLD must be a power of two up to 256");
}

static bool start_engine(struct run *run, const struct program *program, int counts, struct error *error) {
    const struct exact_options *options = run->options;
    const char *chosen = options->engine != NULL ? options->engine : getenv("TALLY_ENGINE");
    char *engine = chosen != NULL && chosen[0] != '\0' ? xstrdup(chosen) : companion_find("tally-engine", error);
    char *variable = xformat(COUNTS_FD_VARIABLE "=%d", counts);
    struct launch_plan plan = {engine, program->arguments, (char *[]){variable, NULL}, .passed_fd = counts,
                               .in_place = options->in_place};
    memcpy(plan.streams, options->streams, sizeof plan.streams);
    bool started = engine != NULL && launch_start(&run->launch, &plan, error);
    error->status = 0;
    free(variable);
    run->server.engine = engine;
    return started;
}

static bool count_program(struct run *run, const struct program *program, struct error *error) {
    struct counts_settings settings = run->options->settings;
    settings.started_ns = run->fold.images.started_ns = tally_clock_ns(CLOCK_REALTIME_COARSE);
    settings.only_in_functions = run->fold.only_in != NULL;
    settings.only_in_regions = chosen_region_patterns(&run->chosen) != 0;
    settings.stopwatch = run->fold.is_timed;
    settings.call_sites = run->options->instructions;
    settings.cycles = run->fold.caches.cycles;
    memcpy(settings.caches, run->fold.caches.levels, sizeof settings.caches);
    if (settings.script.is_on) {
        run->fold.script = run->server.script = &run->script;
        if (!script_open(&run->script, run->profile, program, run->options->only_in, &settings, error)) {
            return false;
        }
    }
    if (!read_test_settings(&settings, error) || !server_open(&run->server, &settings, error)) {
        return false;
    }
    char *const *environment = run->options->environment ? run->options->environment : environ;
    bool ready = repeat_open(&run->repeat, &run->options->repeat, &program, &environment, &settings, error);
    if (ready && run->fold.is_timed) {
        stopwatch_share(run->options->stopwatch, &run->repeat.log->stopwatch);
    }
    bool can_share = ready && translations_open(&run->translations, &settings, error);
    int counts = can_share ? counts_create(&settings, program->path, environment, error) : -1;
    bool started = counts >= 0 && start_engine(run, program, counts, error);
    if (started) {
        translations_start(&run->translations);
        track(run, counts, run->launch.pid);
        profile_set_fact(run->profile, FACT_CPU, processor_name());
        profile_set_fact(run->profile, FACT_ARCHITECTURE, PROCESSOR_ARCHITECTURE);
        follow(run);
        launch_end(&run->launch);
        conclude(run);
        *error = run->failure;
    } else if (counts >= 0) {
        close(counts);
    }
    if (can_share) {
        translations_close(&run->translations);
        remove_unused_bases(run);
        arrfree(run->translations.bases.all);
    }
    repeat_close(&run->repeat);
    server_close(&run->server);
    return started && run->failure.message[0] == '\0';
}

static void choose_functions(struct run *run) {
    const char **patterns = run->options->only_in;
    chosen_open(&run->chosen, patterns);
    char *list = NULL;
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        text_append_item(&list, patterns[i]);
    }
    if (list != NULL) {
        run->fold.chosen = &run->chosen;
        run->fold.only_in = profile_text(run->profile, list);
        profile_remark(run->profile, REMARK_NOTE, "only what ran inside %s is counted", list);
    } else if (run->options->stopwatch != NULL) {
        run->fold.is_timed = true;
        run->fold.only_in = "what the harness times";
        run->server.stopwatch = run->options->stopwatch;
    }
    profile_set_fact(run->profile, FACT_SCOPE, run->fold.only_in != NULL ? run->fold.only_in : SCOPE_EVERYTHING);
    free(list);
}

struct profile *exact_collect(char *const *command, const struct exact_options *options, struct error *error) {
    struct program program;
    if (!program_find(&program, command, error)) {
        return NULL;
    }
    struct run run = {options, profile_new(options->collector ? options->collector : "count", command),
                      .server = {.fold = fold_for_renewal,
                                 .context = &run,
                                 .images = &run.fold.images,
                                 .chosen = &run.chosen,
                                 .extension = &options->extension}};
    fold_open(&run.fold, run.profile, options->instructions);
    run.fold.images.own_lines_only = options->own_lines_only;
    run.fold.calls.limit = options->settings.max_contexts;
    choose_functions(&run);
    run.fold.images.keep_open = options->extension.find_hooks != NULL && options->extension.dump == NULL;
    bool counted = cache_model_open(&run.fold.caches, &options->caches, run.profile, error) &&
                   count_program(&run, &program, error) &&
                   chosen_all_ran(&run.chosen, run.profile, run.script.patterns_ran, error);
    chosen_close(&run.chosen);
    fold_close(&run.fold);
    counted = counted && (run.fold.script == NULL || script_finish(&run.script, error));
    script_close(&run.script);
    program_free(&program);
    if (!counted) {
        profile_free(run.profile);
        return NULL;
    }
    return run.profile;
}
