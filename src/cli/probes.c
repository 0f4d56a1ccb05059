#include "collect/probes.h"
#include "base/interrupt.h"
#include "cli/live_options.h"
#include "cli/page_output.h"
#include "report/probes.h"

#include <glob.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct probes_options {
    bool watch, reset;
    double interval;
    int *children; /* stb_ds array: those that had probes at the start */
};

static const struct option_row probes_options[] = {
    {"watch", 'w', NULL, "show them again every second, until the program ends", option_flag,
     offsetof(struct probes_options, watch)},
    {"interval", 'n', "SECONDS", "watch, at this interval", option_seconds, offsetof(struct probes_options, interval)},
    {"reset", 0, NULL, "start from zero after each showing", option_flag, offsetof(struct probes_options, reset)},
    {0},
};

/* Or 0. The process's name, in brackets before this field, may hold anything. */
static pid_t parent_of(const char *stat_path) {
    char text[256] = "";
    FILE *file = fopen(stat_path, "re");
    if (file != NULL) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    const char *end = strrchr(text, ')');
    return end != NULL && strlen(end) > strlen(") S ") ? (pid_t)strtol(end + strlen(") S "), NULL, 10) : 0;
}

/* A server that forks does its work in the children, and its own probes stay at zero. Returns an stb_ds array. */
static int *find_probed_children(pid_t pid) {
    int *children = NULL;
    glob_t paths = {0};
    glob("/proc/[0-9]*/stat", 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        pid_t child = (pid_t)strtol(paths.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        struct probes probes = {0};
        struct error none;
        if (parent_of(paths.gl_pathv[i]) == pid && probes_attach(&probes, child, &none)) {
            arrput(children, child);
        }
        probes_free(&probes);
    }
    globfree(&paths);
    return children;
}

static bool show(struct probes *probes, const struct probes_options *options, const struct outputs *outputs,
                 struct error *error) {
    probes_read(probes);
    if (options->reset) {
        probes_reset(probes);
    }
    const struct probes_report report = {probes->pid, probes->rows, probes->has_unlisted,
                                         probes->views->arena->uses_counter, options->children};
    struct document document = {0};
    struct document data = {0};
    probes_build(&report, &document);
    probes_build_data(&report, &data);
    if (options->watch && !outputs->quiet && isatty(STDOUT_FILENO)) {
        fputs("\033[H\033[J", stdout);
    }
    bool ok = outputs_write_json(outputs, probes_write_json, &report, error) &&
              page_output_document(outputs, &document, error) &&
              outputs_write_document(outputs, report_is_data(&outputs->report) ? &data : &document, error);
    document_free(&data);
    document_free(&document);
    if (ok) {
        interrupt_deliver();
    }
    return ok;
}

static bool run_probes(struct invocation *invocation, struct error *error) {
    struct probes_options options = {0};
    struct outputs outputs = {0};
    struct probes probes = {0};
    pid_t pid;
    const struct option_group groups[] = {{probes_options, &options},
                                          {format_options, &outputs},
                                          {page_options, &outputs},
                                          {basic_output_options, &outputs},
                                          {0}};
    if (!options_parse(invocation, groups, 1, error) ||
        (invocation->count > 1 &&
         !fail(error, "give one process id, since each process has its own probes; `pidof -s NAME` prints one")) ||
        !option_pid(&pid, invocation->arguments[0], error) || !outputs_limit_formats(&outputs, error) ||
        !outputs_prepare(&outputs, invocation, error)) {
        return false;
    }
    options.watch |= options.interval > 0;
    uint64_t pause_ns = options.interval > 0 ? (uint64_t)(options.interval * 1e9) : 1000000000;
    options.children = find_probed_children(pid);
    bool ok = probes_attach(&probes, pid, error) && show(&probes, &options, &outputs, error);
    /* Attaching anew follows an exec. When it fails, the figures from before are still mapped. */
    for (bool running = options.watch; ok && running;) {
        struct error ended;
        nanosleep(&(struct timespec){pause_ns / 1000000000, pause_ns % 1000000000}, NULL);
        running = probes_attach(&probes, pid, &ended) || probes_is_running(&probes);
        ok = show(&probes, &options, &outputs, error);
    }
    probes_free(&probes);
    arrfree(options.children);
    return ok;
}

const struct command probes_command = {
    .name = "probes",
    .summary = "show the probes of a running program",
    .operands = "PID",
    .help = "Examples:\n"
            "  tally probes $(pidof -s server)           since the start, or the last reset\n"
            "  tally probes --watch --reset 4242         each second on its own\n"
            "  tally probes --json - 4242                for scripts\n"
            "\n"
            "A program defines probes with <tally/probe.h>. Spans that moved between CPUs are counted under\n"
            "`migrated`, and in no other column.\n",
    .run = run_probes,
};
