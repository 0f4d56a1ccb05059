/* Follows the processes of a run through their dumps, and keeps each one's files and log. */
#include "base/memory.h"
#include "base/text.h"
#include "collect/processor.h"
#include "lib/ticks.h"
#include "valgrind/formats.h"
#include "valgrind/names.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* One program of one process. */
struct process {
    uint32_t key; /* its id */
    char *command, *out_path, *log_path;
    bool is_silent, has_parts;
    uint64_t totals[CG_EVENT_COUNT], blocks;
    struct numbered_name *names;
};

struct run {
    const struct valgrind_options *options;
    char *const *command;
    int log_fd;
    uint64_t started_ns;
    uint32_t programs;
    struct process *processes; /* stb_ds maps */
    struct {
        char *key;
        uint32_t value; /* the process that wrote to it first */
    } * logs;
};

static void complain(const char *kind, const char *message) {
    char *line = text_printable(message);
    fprintf(stderr, "valgrind (tally): %s%s\n", kind, line);
    free(line);
}

/* ---- Logs ---- */

/* Gives each line its prefix, and writes all at once, since processes may share the log. Frees the text. */
static bool write_log(const struct run *run, const struct process *process, char *text, struct error *error) {
    unsigned ms = (tally_clock_ns(CLOCK_MONOTONIC) - run->started_ns) / 1000000, seconds = ms / 1000;
    char *stamp = xformat("%02u:%02u:%02u:%02u.%03u ", seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60,
                          seconds % 60, ms % 1000);
    char *lines = NULL;
    size_t size = 0;
    FILE *out = xmemstream(&lines, &size);
    for (char *line = NULL, *rest = text; (line = strsep(&rest, "\n")) != NULL && rest != NULL;) {
        fprintf(out, "==%s%u== %s\n", run->options->stamps_time ? stamp : "", process->key, line);
    }
    fclose(out);
    const char *path = process->log_path;
    int fd = path != NULL ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : run->log_fd;
    bool written = process->is_silent || (fd >= 0 && write(fd, lines, size) == (ssize_t)size) || path == NULL ||
                   fail(error, "cannot write the log %s: %m", path);
    if (path != NULL && fd >= 0) {
        close(fd);
    }
    free(lines);
    free(stamp);
    free(text);
    return written;
}

static bool create(const char *path, struct error *error) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return fd >= 0 ? close(fd) == 0 : fail(error, "cannot create %s: %m", path);
}

static char *banner(const struct run *run, const struct process *process, uint32_t parent) {
    char *command = text_printable(process->command);
    char *whose = process->log_path != NULL ? xformat("Parent PID: %u\n", parent) : xstrdup("");
    char *text =
        xformat("%s\nThis is tally " TALLY_VERSION ", in place of Valgrind.\nUsing Valgrind-" VALGRIND_VERSION
                "; rerun with -h for the options\nCommand: %s\n%s\n",
                run->options->settings.mode == CG_CALLGRIND ? "Callgrind, a call-graph generating cache profiler"
                                                            : "Cachegrind, a cache and branch-prediction profiler",
                command, whose);
    free(whose);
    free(command);
    return text;
}

/* A forked child that shares its parent's log has no banner. A process's next program starts its log afresh. */
static bool open_log(struct run *run, struct process *process, const struct counts_dump *dump, struct error *error) {
    const char *path = process->log_path;
    bool is_own = path != NULL && (shgeti(run->logs, path) < 0 || shget(run->logs, path) == process->key);
    if (is_own && !process->is_silent) {
        shput(run->logs, path, process->key);
        if (!create(path, error)) {
            return false;
        }
    }
    bool greets = run->options->verbosity > 0 && (is_own || dump->kind == DUMP_STARTED);
    return !greets || write_log(run, process, banner(run, process, dump->parent_pid), error);
}

static bool close_log(const struct run *run, const struct process *process, struct error *error) {
    char *text = NULL;
    FILE *out = xmemstream(&text, &(size_t){0});
    if (run->options->verbosity > 0) {
        format_summary(out, run->options, process->totals);
    }
    fclose(out);
    return write_log(run, process, text, error);
}

/* ---- Processes ---- */

/* An stb_ds array that ends in NULL. */
static char **strings_of(const struct counts_file *file, struct counts_text list) {
    char **strings = NULL;
    const char *first = counts_string(file, list);
    bool is_whole = first >= file->TEXT && first < file->TEXT + file->header.rows[TABLE_TEXT];
    for (const char *at = first; is_whole && at < first + list.size; at += strlen(at) + 1) {
        arrput(strings, (char *)at);
    }
    arrput(strings, NULL);
    return strings;
}

static char *joined(const char *first, char *const *rest) {
    char *line = NULL;
    FILE *out = xmemstream(&line, &(size_t){0});
    fputs(first, out);
    for (; *rest != NULL; rest++) {
        fprintf(out, " %s", *rest);
    }
    fclose(out);
    return line;
}

/* The path that was executed, and its arguments. A script's come after its interpreter and perhaps an option. */
static char *command_of(const struct counts_file *file) {
    const char *path = counts_string(file, file->header.dump.origin.path);
    char **words = strings_of(file, file->header.command);
    size_t count = arrlenu(words) - 1, first = 0;
    while (first < count && first <= 2 && strcmp(words[first], path) != 0) {
        first++;
    }
    first = first < count && first <= 2 ? first + 1 : count > 0;
    char *command = joined(path, words + first);
    arrfree(words);
    return command;
}

static void forget(struct run *run, uint32_t pid) {
    struct process *process = hmgetp_null(run->processes, pid);
    if (process != NULL) {
        free(process->command);
        free(process->out_path);
        free(process->log_path);
        format_free_names(&process->names);
        (void)hmdel(run->processes, pid);
    }
}

static bool name_files(struct run *run, struct process *process, const struct counts_file *file, struct error *error) {
    const struct counts_origin *origin = &file->header.dump.origin;
    char **environment = strings_of(file, origin->environment);
    struct name_context context = {process->key, run->programs, counts_string(file, origin->folder), environment};
    const char *log = run->options->log_file;
    bool named = (process->out_path = name_of_file(run->options->out_file, &context, error)) != NULL &&
                 (log == NULL || (process->log_path = name_of_file(log, &context, error)) != NULL);
    arrfree(environment);
    return named;
}

static bool begin(struct run *run, const struct counts_file *file, struct error *error) {
    const struct counts_dump *dump = &file->header.dump;
    const struct process *parent = dump->kind == DUMP_FORKED ? hmgetp_null(run->processes, dump->parent_pid) : NULL;
    struct process process = {dump->pid, .is_silent = dump->kind == DUMP_FORKED && run->options->silences_forks};
    process.command = run->programs++ == 0 ? joined(run->command[0], run->command + 1)
                      : parent != NULL     ? xstrdup(parent->command)
                                           : command_of(file);
    bool ok = name_files(run, &process, file, error) && open_log(run, &process, dump, error);
    if (ok && dump->kind == DUMP_STARTED && run->options->settings.mode == CG_CALLGRIND) {
        ok = create(process.out_path, error);
    }
    forget(run, dump->pid);
    hmputs(run->processes, process);
    if (!ok) {
        forget(run, dump->pid);
    }
    return ok;
}

/* ---- Parts ---- */

static char *path_of_part(const struct run *run, const struct process *process, const struct counts_dump *dump) {
    char part[16] = "", thread[16] = "";
    if (!run->options->combines_dumps && dump->kind == DUMP_PART) {
        snprintf(part, sizeof part, ".%u", dump->part);
    }
    if (!run->options->combines_dumps && dump->thread != 0) {
        snprintf(thread, sizeof thread, "-%02u", dump->thread);
    }
    return xformat("%s%s%s", process->out_path, part, thread);
}

static bool write_table(const struct run *run, struct process *process, const struct counts_dump *dump,
                        const struct table *table, struct error *error) {
    const struct valgrind_options *options = run->options;
    struct heading heading = {options,
                              process->command,
                              process->key,
                              dump->part,
                              dump->thread,
                              process->blocks,
                              options->combines_dumps && process->has_parts,
                              &process->names};
    char *path = path_of_part(run, process, dump);
    FILE *out = fopen(path, heading.goes_on ? "ae" : "we");
    bool written = out != NULL;
    if (written) {
        (options->settings.mode == CG_CALLGRIND ? format_callgrind : format_cachegrind)(out, &heading, table);
        written = !ferror(out);
        written &= fclose(out) == 0;
    }
    written = written || fail(error, "cannot write %s: %m", path);
    free(path);
    return written;
}

static bool write_part(const struct run *run, struct process *process, struct places *places, struct error *error) {
    struct table table;
    bool ok =
        table_make(&table, run->options, places)
            ? write_table(run, process, &places->file->header.dump, &table, error)
            : fail(error, "the costs of process %u are damaged, perhaps by a stray write of its own", process->key);
    for (int event = 0; event < CG_EVENT_COUNT; event++) {
        process->totals[event] += table.totals[event];
    }
    process->blocks += table.blocks;
    process->has_parts = true;
    table_free(&table);
    return ok;
}

static bool take_dump(struct run *run, struct places *places, struct error *error) {
    const struct counts_dump *dump = &places->file->header.dump;
    bool begins = dump->kind == DUMP_STARTED || dump->kind == DUMP_FORKED;
    if ((begins || hmgeti(run->processes, dump->pid) < 0) && !begin(run, places->file, error)) {
        return false;
    }
    struct process *process = hmgetp(run->processes, dump->pid);
    if (dump->kind != DUMP_ENDED) {
        return begins || write_part(run, process, places, error);
    }
    bool closed = close_log(run, process, error);
    forget(run, dump->pid);
    return closed;
}

static bool answer_dump(void *run, struct places *places, const struct error *unreadable) {
    struct error error;
    bool ok = places != NULL ? take_dump(run, places, &error)
                             : fail(&error, "cannot read the costs of a process: %s", unreadable->message);
    if (!ok) {
        complain("", error.message);
    }
    return ok;
}

static void flag_bounds(void *context, struct image *image, uint64_t bias, uint32_t wanted,
                        struct counts_hook **hooks) {
    (void)wanted;
    names_flag_bounds(((const struct run *)context)->options, image, bias, *hooks);
}

bool valgrind_run(char *const *command, const struct valgrind_options *options, int *status, struct error *error) {
    struct run run = {options, command, fcntl(options->log_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
                      tally_clock_ns(CLOCK_MONOTONIC)};
    if (run.log_fd < 0 && options->log_fd != STDERR_FILENO) {
        return fail(error, "--log-fd=%d: %m", options->log_fd);
    }
    if (options->warning != NULL) {
        complain("warning: ", options->warning);
    }
    sh_new_strdup(run.logs);
    struct exact_options exact = {.collector = "valgrind",
                                  .settings.callgrind = options->settings,
                                  .caches = options->caches.simulated ? options->caches : (struct cache_model){0},
                                  .in_place = true,
                                  .extension = {flag_bounds, .context = &run, .dump = answer_dump}};
    exact.settings.callgrind.cpu_level = processor_level();
    exact.settings.callgrind.has_triggers =
        options->dumped_before != NULL || options->dumped_after != NULL || options->zeroed_before != NULL;
    struct profile *profile = exact_collect(command, &exact, error);
    bool ran = profile != NULL;
    for (size_t i = 0; ran && i < arrlenu(profile->remarks[REMARK_WARNING]); i++) {
        complain("warning: ", profile->remarks[REMARK_WARNING][i]);
    }
    *status = !ran ? 0 : profile->exit_signal != 0 ? 128 + profile->exit_signal : profile->exit_code;
    profile_free(profile);
    while (hmlen(run.processes) > 0) {
        forget(&run, run.processes[0].key);
    }
    hmfree(run.processes);
    shfree(run.logs);
    close(run.log_fd);
    return ran;
}
