#include "cli/valgrind_options.h"

#include "base/memory.h"
#include "cli/cache_options.h"

#include <limits.h>
#include <string.h>

/* ---- Values. A row with the field WHOLE gets the whole line. ---- */

static bool parse_answer(void *field, const char *text, struct error *error) {
    *(bool *)field = strcmp(text, "yes") == 0;
    return *(bool *)field || strcmp(text, "no") == 0 || fail(error, "the value must be yes or no");
}

static bool parse_cache_answer(void *field, const char *text, struct error *error) {
    bool yes = false;
    bool parsed = parse_answer(&yes, text, error);
    *(enum valgrind_answer *)field = yes ? ANSWER_YES : ANSWER_NO;
    return parsed;
}

static bool parse_nothing(void *field, const char *text, struct error *error) {
    (void)field;
    (void)text;
    (void)error;
    return true;
}

static bool parse_off(void *field, const char *text, struct error *error) {
    (void)field;
    return strcmp(text, "no") == 0 || strcmp(text, "0") == 0 || strcmp(text, "none") == 0 ||
           fail(error, "tally does not support this; leave it out, or use Valgrind itself");
}

static bool parse_quiet(void *field, const char *text, struct error *error) {
    --*(int *)field;
    return parse_nothing(field, text, error);
}

static bool parse_verbose(void *field, const char *text, struct error *error) {
    ++*(int *)field;
    return parse_nothing(field, text, error);
}

static bool parse_log_fd(void *field, const char *text, struct error *error) {
    struct valgrind_line *line = field;
    uint64_t number = 0;
    bool parsed = option_number(&number, text, error) && (number <= INT_MAX || fail(error, "it is too large"));
    line->options.log_fd = (int)(number & INT_MAX);
    line->options.log_file = NULL;
    return parsed;
}

static bool parse_patterns(void *field, const char *text, struct error *error) {
    memset(field, 0, CG_MOST_PATTERNS);
    return snprintf(field, CG_MOST_PATTERNS, "%s", text) < CG_MOST_PATTERNS ||
           fail(error, "it may have at most %d characters", CG_MOST_PATTERNS - 1);
}

static bool parse_toggle(void *field, const char *text, struct error *error) {
    struct valgrind_line *line = field;
    line->options.settings.collects_at_start = false;
    return option_texts(&line->options.toggled, text, error);
}

static bool parse_instrumenting(void *field, const char *text, struct error *error) {
    struct counts_callgrind *settings = field;
    settings->inherits_instrumenting = strcmp(text, "inherit") == 0;
    return parse_answer(&settings->instruments_at_start, settings->inherits_instrumenting ? "no" : text, error);
}

static bool parse_time_unit(void *field, const char *text, struct error *error) {
    static const struct {
        const char *name;
        uint32_t ns;
    } units[] = {{"no", 0}, {"yes", 1000000}, {"msec", 1000000}, {"usec", 1000}, {"nsec", 1}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(text, units[i].name) == 0) {
            *(uint32_t *)field = units[i].ns;
            return true;
        }
    }
    return fail(error, "the value must be no, yes, msec, usec or nsec");
}

static bool parse_levels(void *field, const char *text, struct error *error) {
    uint64_t levels = 0;
    bool parsed = option_number(&levels, text, error);
    *(uint32_t *)field = levels != 0 ? levels : 1;
    return parsed && (levels <= CG_MOST_LEVELS || fail(error, "tally tells at most %d levels apart", CG_MOST_LEVELS));
}

/* ---- Rows ---- */

#define LINE(field) offsetof(struct valgrind_line, field)
#define OPTION(field) LINE(options.field)
#define SETTING(field) OPTION(settings.field)
#define WHOLE 0
/* It changes nothing that Callgrind or Cachegrind writes. */
#define IGNORED(name) \
    { name, 0, "", NULL, parse_nothing }
#define ONLY_OFF(name) \
    { name, 0, "", NULL, parse_off }

const struct option_row valgrind_common_rows[] = {
    {"tool", 0, "NAME", "callgrind or cachegrind", option_text, LINE(tool)},
    {"version", 0, NULL, "show the release of Valgrind that it stands in for", option_flag, LINE(wants_version)},
    {"help", 'h', NULL, NULL, option_flag, LINE(wants_help)},
    {"quiet", 'q', NULL, "leave the log empty", parse_quiet, OPTION(verbosity)},
    {"verbose", 'v', NULL, NULL, parse_verbose, OPTION(verbosity)},
    {"log-file", 0, "FILE", "where the log goes; %p, %n and %q{VARIABLE} are expanded", option_text, OPTION(log_file)},
    {"log-fd", 0, "N", "or the descriptor that it goes to (2)", parse_log_fd, WHOLE},
    {"time-stamp", 0, "yes|no", NULL, parse_answer, OPTION(stamps_time)},
    {"trace-children", 0, "yes|no", "follow execs (no)", parse_answer, SETTING(follows_execs)},
    {"trace-children-skip", 0, "GLOBS", "but not of these programs", parse_patterns, SETTING(skipped_programs)},
    {"trace-children-skip-by-arg", 0, "GLOBS", "or with these arguments", parse_patterns, SETTING(skipped_arguments)},
    {"child-silent-after-fork", 0, "yes|no", NULL, parse_answer, OPTION(silences_forks)},
    {"demangle", 0, "yes|no", NULL, parse_answer, OPTION(demangles)},
    {"show-below-main", 0, "yes|no", NULL, parse_answer, OPTION(shows_below_main)},
    {"cache-sim", 0, "yes|no", "simulate caches (Callgrind: no; Cachegrind: yes)", parse_cache_answer,
     LINE(simulates_caches)},
    {"simulate-cache", 0, "yes|no", NULL, parse_cache_answer, LINE(simulates_caches)},
    {"I1", 0, "SIZE,WAYS,LINE", "(32768,8,64)", option_cache_level, OPTION(caches.levels[CACHE_I1])},
    {"D1", 0, "SIZE,WAYS,LINE", "(32768,8,64)", option_cache_level, OPTION(caches.levels[CACHE_D1])},
    {"LL", 0, "SIZE,WAYS,LINE", "(8388608,16,64)", option_cache_level, OPTION(caches.levels[CACHE_LL])},
    {"L2", 0, "SIZE,WAYS,LINE", NULL, option_cache_level, OPTION(caches.levels[CACHE_LL])},
    {"branch-sim", 0, "yes|no", "simulate branch prediction (no)", parse_answer, LINE(simulates_branches)},
    {"show-error-list", 's', NULL, NULL, parse_nothing},
    IGNORED("show-error-list"),
    IGNORED("command-line-only"),
    IGNORED("error-exitcode"),
    IGNORED("error-limit"),
    IGNORED("error-markers"),
    IGNORED("exit-on-first-error"),
    IGNORED("suppressions"),
    IGNORED("default-suppressions"),
    IGNORED("gen-suppressions"),
    IGNORED("num-callers"),
    IGNORED("fullpath-after"),
    IGNORED("fair-sched"),
    IGNORED("smc-check"),
    IGNORED("read-inline-info"),
    IGNORED("read-var-info"),
    IGNORED("keep-debuginfo"),
    IGNORED("run-libc-freeres"),
    IGNORED("run-cxx-freeres"),
    IGNORED("max-threads"),
    IGNORED("max-stackframe"),
    IGNORED("valgrind-stacksize"),
    IGNORED("num-transtab-sectors"),
    IGNORED("avg-transtab-entry-size"),
    IGNORED("sigill-diagnostics"),
    IGNORED("show-emwarns"),
    IGNORED("sim-hints"),
    IGNORED("dsymutil"),
    IGNORED("vex-guest-chase"),
    IGNORED("vex-iropt-register-updates"),
    IGNORED("px-default"),
    IGNORED("px-file-backed"),
    IGNORED("vgdb"),
    IGNORED("vgdb-poll"),
    IGNORED("vgdb-prefix"),
    ONLY_OFF("track-fds"),
    ONLY_OFF("xml"),
    {0},
};

const struct option_row valgrind_callgrind_rows[] = {
    {"callgrind-out-file", 0, "FILE", "(callgrind.out.%p)", option_text, LINE(out_files[CG_CALLGRIND])},
    {"dump-line", 0, "yes|no", "give costs by source line (yes)", parse_answer, OPTION(dumps_lines)},
    {"dump-instr", 0, "yes|no", "and by instruction (no)", parse_answer, OPTION(dumps_instructions)},
    {"compress-strings", 0, "yes|no", "(yes)", parse_answer, OPTION(compresses_strings)},
    {"compress-pos", 0, "yes|no", "(yes)", parse_answer, OPTION(compresses_positions)},
    {"combine-dumps", 0, "yes|no", "put all parts in one file (no)", parse_answer, OPTION(combines_dumps)},
    {"dump-before", 0, "GLOB", "write a part on entering a function", option_texts, OPTION(dumped_before)},
    {"dump-after", 0, "GLOB", "or on leaving it", option_texts, OPTION(dumped_after)},
    {"zero-before", 0, "GLOB", "zero the costs on entering it", option_texts, OPTION(zeroed_before)},
    {"toggle-collect", 0, "GLOB", "toggle collection on entering and leaving it", parse_toggle, WHOLE},
    {"collect-atstart", 0, "yes|no", "(yes, or no after --toggle-collect)", parse_answer, SETTING(collects_at_start)},
    {"instr-atstart", 0, "yes|no|inherit", "(yes)", parse_instrumenting, OPTION(settings)},
    {"collect-bus", 0, "yes|no", "count atomic instructions (no)", parse_answer, LINE(counts_bus)},
    {"collect-systime", 0, "UNIT", "count and time system calls: msec, usec or nsec (no)", parse_time_unit,
     SETTING(time_unit)},
    {"separate-threads", 0, "yes|no", "(no)", parse_answer, SETTING(separates_threads)},
    {"separate-recs", 0, "N", "tell N levels of recursion apart (2)", parse_levels, SETTING(levels)},
    {"skip-plt", 0, "yes|no", "charge the PLT to its callers (yes)", parse_answer, OPTION(skips_plt)},
    {"fn-skip", 0, "GLOB", "and these functions", option_texts, OPTION(skipped)},
    {"obj-skip", 0, "GLOB", "and these libraries", option_texts, OPTION(skipped_objects)},
    {"cycle-estimation", 0, "yes|no", NULL, parse_answer, LINE(estimates_cycles)},
    ONLY_OFF("collect-jumps"),
    ONLY_OFF("trace-jump"),
    ONLY_OFF("dump-every-bb"),
    ONLY_OFF("dump-bb"),
    ONLY_OFF("separate-callers"),
    ONLY_OFF("skip-direct-rec"),
    ONLY_OFF("simulate-wb"),
    ONLY_OFF("simulate-hwpref"),
    ONLY_OFF("cacheuse"),
    {0},
};

const struct option_row valgrind_cachegrind_rows[] = {
    {"cachegrind-out-file", 0, "FILE", "(cachegrind.out.%p)", option_text, LINE(out_files[CG_CACHEGRIND])},
    {"instr-at-start", 0, "yes|no", "for Cachegrind (yes)", parse_answer, SETTING(instruments_at_start)},
    {0},
};

/* ---- Words ---- */

static const struct option_row *find_row(const struct option_row *rows, const char *word) {
    size_t length = strcspn(word, "=");
    for (const struct option_row *row = rows; row->name != NULL; row++) {
        bool is_letter = row->letter != 0 && word[1] == row->letter && word[2] == '\0';
        bool is_name =
            word[1] == '-' && length == strlen(row->name) + 2 && strncmp(word + 2, row->name, length - 2) == 0;
        if (is_letter || (is_name && (row->argument != NULL) == (word[length] == '='))) {
            return row;
        }
    }
    return NULL;
}

static bool apply_plain(struct valgrind_line *line, const char *word, const char *value, struct error *error) {
    bool is_callgrind = line->options.settings.mode == CG_CALLGRIND;
    const struct option_row *row = find_row(valgrind_common_rows, word);
    row = row != NULL ? row : find_row(is_callgrind ? valgrind_callgrind_rows : valgrind_cachegrind_rows, word);
    if (row == NULL) {
        return fail(error, "Unknown option: %s; `tally valgrind --help` lists those that tally supports for --tool=%s",
                    word, line->tool);
    }
    return row->parse((char *)line + row->offset, value, error) || fail_within(error, "Bad option: %s", word);
}

/* `--TOOL:OPTION` is for that tool alone. */
static bool apply(struct valgrind_line *line, const char *word, struct error *error) {
    const char *value = strchr(word, '=') != NULL ? strchr(word, '=') + 1 : NULL;
    size_t length = strcspn(word, ":=");
    if (word[0] != '-' || word[1] == '\0') {
        return fail(error, "Unknown option: %s", word);
    }
    if (word[length] != ':' || word[1] != '-') {
        return apply_plain(line, word, value, error);
    }
    char *plain = xformat("--%s", word + length + 1);
    bool is_ours = length == strlen(line->tool) + 2 && strncmp(word + 2, line->tool, length - 2) == 0;
    bool ok = !is_ours || apply_plain(line, plain, value, error);
    free(plain);
    return ok;
}

/* The tool decides what the other words mean. */
static bool choose_tool(struct valgrind_line *line, const char **words, struct error *error) {
    for (size_t i = 0; i < arrlenu(words); i++) {
        const struct option_row *row = words[i][0] == '-' ? find_row(valgrind_common_rows, words[i]) : NULL;
        if (row != NULL && (row->offset == LINE(tool) || row->parse == option_flag)) {
            row->parse((char *)line + row->offset, words[i] + strlen("--tool=") * (row->argument != NULL), error);
        }
    }
    enum callgrind_mode mode = line->options.settings.mode = strcmp(line->tool, "callgrind") == 0    ? CG_CALLGRIND
                                                             : strcmp(line->tool, "cachegrind") == 0 ? CG_CACHEGRIND
                                                                                                     : CG_OFF;
    return mode != CG_OFF || line->wants_help || line->wants_version ||
           fail(error, "tally stands in for --tool=callgrind and --tool=cachegrind; for %s, use Valgrind itself",
                line->tool);
}

static uint32_t events_of(const struct valgrind_line *line) {
    const uint32_t caches = 1 << CG_DR | 1 << CG_DW | 1 << CG_I1MR | 1 << CG_D1MR | 1 << CG_D1MW | 1 << CG_ILMR |
                            1 << CG_DLMR | 1 << CG_DLMW;
    const uint32_t branches = 1 << CG_BC | 1 << CG_BCM | 1 << CG_BI | 1 << CG_BIM;
    uint32_t unit = line->options.settings.time_unit;
    return 1 << CG_IR | (line->options.caches.simulated ? caches : 0) | (line->simulates_branches ? branches : 0) |
           (line->counts_bus ? 1 << CG_GE : 0) | (unit != 0 ? 1 << CG_SYSCALLS | 1 << CG_SYSCALL_TIME : 0) |
           (unit == 1 ? 1 << CG_SYSCALL_CPU_TIME : 0);
}

/* To give Callgrind a cache is to ask for its simulation. */
static void conclude(struct valgrind_line *line) {
    struct valgrind_options *options = &line->options;
    bool is_implied = options->settings.mode == CG_CACHEGRIND;
    for (int level = 0; level < CACHE_LEVELS; level++) {
        struct counts_cache *cache = &options->caches.levels[level];
        is_implied |= cache->sets != 0;
        *cache = cache->sets != 0 ? *cache : cache_model_usual_level(level);
    }
    options->caches.simulated =
        line->simulates_caches != ANSWER_UNSET ? line->simulates_caches == ANSWER_YES : is_implied;
    options->settings.events = events_of(line);
    options->settings.levels = options->settings.mode == CG_CALLGRIND ? options->settings.levels : 1;
    options->out_file = line->out_files[options->settings.mode];
    options->dumps_lines |= !options->dumps_instructions;
    if (line->estimates_cycles) {
        options->warning = "--cycle-estimation is CodSpeed's own, and the files will lack its events";
    }
}

bool valgrind_line_parse(struct valgrind_line *line, const char **words, struct error *error) {
    *line = (struct valgrind_line){
        .options = {.settings = {.levels = 2, .instruments_at_start = true, .collects_at_start = true},
                    .log_fd = 2,
                    .verbosity = 1,
                    .dumps_lines = true,
                    .compresses_strings = true,
                    .compresses_positions = true,
                    .demangles = true,
                    .skips_plt = true},
        .tool = "memcheck",
        .out_files = {[CG_CALLGRIND] = "callgrind.out.%p", [CG_CACHEGRIND] = "cachegrind.out.%p"},
    };
    bool ok = choose_tool(line, words, error);
    for (size_t i = 0; ok && !line->wants_help && !line->wants_version && i < arrlenu(words); i++) {
        ok = apply(line, words[i], error);
    }
    conclude(line);
    return ok;
}

void valgrind_line_free(struct valgrind_line *line) {
    struct valgrind_options *options = &line->options;
    arrfree(options->toggled);
    arrfree(options->dumped_before);
    arrfree(options->dumped_after);
    arrfree(options->zeroed_before);
    arrfree(options->skipped);
    arrfree(options->skipped_objects);
}
