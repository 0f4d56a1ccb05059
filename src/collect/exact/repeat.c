#include "collect/exact/repeat.h"

#include "base/folder.h"
#include "collect/exact/checkout.h"
#include "collect/exact/environment.h"
#include "collect/exact/loader_cache.h"
#include "collect/processor.h"
#include "profile/steadiness.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* 2024 begins. A date in the future would make every file look old, and some programs delete old files. */
#define PORTABLE_DATE_NS UINT64_C(1704067200000000000)
#define PORTABLE_MEMORY (UINT64_C(8) << 30)

const char *const repeat_cpu_names[REPEAT_CPU_COUNT] = {PROCESSOR_NEWER, PROCESSOR_OLDER, "native"};

static const unsigned cpu_levels[REPEAT_CPU_COUNT] = {PROCESSOR_NEWER_LEVEL, PROCESSOR_NEWER_LEVEL - 1, 0};

/* Without one of these a program may well run, but with other code than the user meant. */
static const char *const code_variables[] = {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PERL5LIB", "RUBYLIB",
                                             "NODE_PATH",       "LUA_PATH",   "CLASSPATH",  "ERL_LIBS"};

static const char *const variation_texts[VARIATION_COUNT] = {
    [VARIATION_THREADS] = VARIES_THREADS,
    [VARIATION_PROCESSES] = "the order in which processes run, if they overlap",
    [VARIATION_TIMERS] = VARIES_TIMERS,
    [VARIATION_FOLDER] = VARIES_FOLDER,
    [VARIATION_NAME_TAKEN] = "a file name that was taken, perhaps by an earlier run that drew the same one",
    [VARIATION_ESTRANGED] = "ids and random bytes in a process that changed its user or namespace",
    [VARIATION_INPUT] = "how much of standard input each read finds; give a file instead of a pipe",
    [VARIATION_OUTSIDE] = VARIES_OUTSIDE,
    [VARIATION_UNSCHEDULED] = VARIES_UNSCHEDULED,
    [VARIATION_FULL_CONNECTION] = "how much each read finds of data that filled a TCP connection",
    [VARIATION_PORT] = "the number of a port, since the usual one was taken",
    [VARIATION_PROCESS_LIST] = "the machine's other processes, which the program listed",
};

/* System V memory, because a process can find it by number after an exec, with no descriptor kept open. It is marked
 * for removal at once, and goes with its last user. */
static void *share(int size, int32_t *segment, const struct counts_settings *settings, struct error *error) {
    *segment = shmget(IPC_PRIVATE, size, SHM_NORESERVE | 0600);
    void *memory = *segment >= 0 ? shmat(*segment, NULL, 0) : (void *)-1;
    if (memory == (void *)-1) {
        fail(error, "a repeatable run needs %d MiB of System V shared memory: %m; see `ipcs -l`",
             (COUNTS_REPEAT_MEMORY + COUNTS_SCHEDULE_MEMORY) >> 20);
    }
    shmctl(*segment, IPC_RMID, NULL);
    return memory != (void *)-1 ? memcpy(memory, settings->token, sizeof settings->token) : NULL;
}

static bool share_memory(struct repeat *repeat, struct counts_settings *settings, struct error *error) {
    repeat->log = share(COUNTS_REPEAT_MEMORY, &settings->repeat.segment, settings, error);
    if (repeat->log == NULL || !settings->repeat.is_scheduled) {
        return repeat->log != NULL;
    }
    repeat->schedule_log = share(COUNTS_SCHEDULE_MEMORY, &settings->repeat.schedule_segment, settings, error);
    return repeat->schedule_log != NULL;
}

/* Runs find it by a key, and the last to leave removes it. One that another user has made is not to be trusted. */
static void share_claims(struct repeat *repeat, struct counts_repeat *settings) {
    enum { KEY = 0x74616c79 };
    struct shmid_ds status;
    int segment = shmget((key_t)(KEY ^ geteuid()), COUNTS_CLAIMS * sizeof(uint64_t), IPC_CREAT | SHM_NORESERVE | 0600);
    bool is_own = shmctl(segment, IPC_STAT, &status) == 0 && status.shm_perm.cuid == geteuid();
    void *memory = is_own ? shmat(segment, NULL, SHM_RDONLY) : (void *)-1;
    repeat->claims = memory != (void *)-1 ? memory : NULL;
    repeat->claims_segment = settings->claims_segment = repeat->claims != NULL ? segment : -1;
}

static void leave_claims(const struct repeat *repeat) {
    struct shmid_ds status;
    shmdt(repeat->claims);
    if (shmctl(repeat->claims_segment, IPC_STAT, &status) == 0 && status.shm_nattch == 0) {
        shmctl(repeat->claims_segment, IPC_RMID, NULL);
    }
}

static void prune_loader_cache(struct counts_repeat_log *log) {
    struct stat status = {0};
    int fd = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return;
    }
    void *cache = fstat(fd, &status) == 0 ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    if (cache != MAP_FAILED) {
        log->loader_cache_size = loader_cache_prune(cache, status.st_size, log->loader_cache, sizeof log->loader_cache);
        munmap(cache, status.st_size);
    }
    close(fd);
}

/* Fills in the command as the program is to see it. */
static void hide_checkout(struct repeat *repeat, const struct program *program, const struct counts_aliases *aliases) {
    repeat->program.path = checkout_hide_program(aliases, program->path);
    for (char **word = program->arguments; *word != NULL; word++) {
        bool is_program = word == program->arguments && strcmp(*word, program->path) == 0;
        arrput(repeat->program.arguments,
               is_program ? xstrdup(repeat->program.path) : checkout_hide_in(aliases, *word));
    }
    arrput(repeat->program.arguments, NULL);
    for (char **variable = repeat->environment; *variable != NULL; variable++) {
        char *hidden = checkout_hide_in(aliases, *variable);
        free(*variable);
        *variable = hidden;
    }
}

/* Each run starts with an empty one, so that none finds the caches or the random names that another has left. */
static bool make_home(struct repeat *repeat, struct counts_repeat *settings, struct error *error) {
    const char *folder = getenv("TMPDIR");
    folder = folder != NULL && folder[0] == '/' ? folder : P_tmpdir;
    if (snprintf(settings->home, sizeof settings->home, "%s/tally-home-XXXXXX", folder) >= (int)sizeof settings->home) {
        return fail(error, "TMPDIR is too long for the home folder of a repeatable run; set a shorter one");
    }
    if (mkdtemp(settings->home) == NULL) {
        return fail(error, "cannot make the home folder of a repeatable run in %s: %m; set TMPDIR", folder);
    }
    repeat->home = xstrdup(settings->home);
    return true;
}

static uint32_t cores_of(const struct repeat_options *options) {
    return options->cores != 0 ? options->cores : options->world == WORLD_CALLERS ? options->callers.cores : 1;
}

static enum repeat_cpu cpu_of(const struct repeat_options *options) {
    return options->world == WORLD_CALLERS && !options->cpu_is_given ? REPEAT_CPU_NATIVE : options->cpu;
}

static struct counts_repeat settings_of(const struct repeat_options *options) {
    struct counts_repeat settings = {
        .enabled = true,
        .is_portable = options->world != WORLD_CALLERS,
        .cpu_level = cpu_levels[cpu_of(options)],
        .cores = cores_of(options),
        .is_scheduled = options->schedule == SCHEDULE_SERIAL,
        .shows_real_files = options->shows_real_files,
        .variant = options->seed,
        .order = options->order,
        .seed = options->seed,
        .date_ns = PORTABLE_DATE_NS,
        .memory_bytes = PORTABLE_MEMORY,
        .logs_files = options->findings != NULL,
        .clock_shift = options->clock_shift,
        .wait_shift = options->wait_shift,
    };
    if (options->world == WORLD_CALLERS) {
        memcpy(settings.secret, options->callers.secret, sizeof settings.secret);
        settings.seed = options->callers.stream;
        settings.date_ns = options->callers.date_ns;
        settings.memory_bytes = options->callers.memory_bytes;
        settings.shows_topology = options->cores == 0;
    }
    return settings;
}

bool repeat_open(struct repeat *repeat, const struct repeat_options *options, const struct program **program,
                 char *const **environment, struct counts_settings *settings, struct error *error) {
    if (!options->enabled) {
        return true;
    }
    settings->repeat = settings_of(options);
    if (settings->repeat.cpu_level > processor_level()) {
        return fail(
            error, "this processor lacks some of %s; use --cpu %s", repeat_cpu_names[options->cpu],
            repeat_cpu_names[processor_level() == cpu_levels[REPEAT_CPU_OLDER] ? REPEAT_CPU_OLDER : REPEAT_CPU_NATIVE]);
    }
    repeat->options = options;
    repeat->environment = environment_make(options, *program, *environment);
    /* Children that run uncounted would not find the fixed names. */
    if (settings->repeat.is_portable && !options->shows_real_files && !settings->skip_children) {
        checkout_find(&settings->repeat.aliases, *program);
    }
    hide_checkout(repeat, *program, &settings->repeat.aliases);
    *program = &repeat->program;
    *environment = repeat->environment;
    if (!share_memory(repeat, settings, error)) {
        return false;
    }
    share_claims(repeat, &settings->repeat);
    if (settings->repeat.is_portable) {
        prune_loader_cache(repeat->log);
    }
    return make_home(repeat, &settings->repeat, error);
}

static void free_words(char **words) {
    while (arrlen(words) > 0) {
        free(arrpop(words));
    }
    arrfree(words);
}

void repeat_close(struct repeat *repeat) {
    free_words(repeat->environment);
    free_words(repeat->program.arguments);
    free(repeat->program.path);
    if (repeat->claims != NULL) {
        leave_claims(repeat);
    }
    if (repeat->log != NULL) {
        shmdt(repeat->log);
    }
    if (repeat->schedule_log != NULL) {
        shmdt(repeat->schedule_log);
    }
    if (repeat->home != NULL) {
        folder_remove(repeat->home);
        free(repeat->home);
    }
}

static void describe_portable_world(const struct repeat *repeat, const char *machine, struct profile *profile) {
    uint64_t seed = repeat->options->seed;
    profile_set_fact(profile, FACT_SEED, arena_format(&profile->arena, "%" PRIu64, seed));
    profile_remark(profile, REMARK_NOTE,
                   "Repeatable run: %s, a simulated clock. Randomness was fixed (seed %" PRIu64
                   "), so keys made in it are not secret.",
                   machine, seed);
    for (size_t i = 0; i < COUNT_OF(code_variables); i++) {
        const char *name = code_variables[i];
        const char *value = getenv(name);
        if (value != NULL && *value != '\0' && environment_find(repeat->environment, name) == NULL) {
            profile_remark(profile, REMARK_NOTE, "%s was kept from the program; `--env %s` passes it on.", name, name);
        }
    }
}

static void describe_callers_world(const struct repeat_options *options, struct profile *profile) {
    profile_set_fact(profile, FACT_SEED,
                     arena_format(&profile->arena, "private-%08" PRIx32, (uint32_t)options->callers.stream));
    profile_remark(profile, REMARK_NOTE,
                   "The commands ran in your environment, on one simulated clock and with the same random bytes.");
}

static void fill_findings(const struct repeat *repeat, struct repeat_findings *findings) {
    bool has_company = repeat->variations & (1 << VARIATION_THREADS | 1 << VARIATION_PROCESSES);
    footprint_read(&findings->footprint, repeat->log);
    findings->read_clock_often = repeat->log->clock_readings >= MANY_CLOCK_READINGS;
    findings->waits_pace_work = (repeat->variations & 1 << VARIATION_TIMERS) ||
                                (repeat->log->wait_ran_out && has_company) ||
                                (repeat->schedule_log != NULL && repeat->schedule_log->wait_ran_out);
}

void repeat_describe(const struct repeat *repeat, struct profile *profile) {
    const struct repeat_options *options = repeat->options;
    if (options == NULL) {
        return;
    }
    const char *cpu = cpu_of(options) == REPEAT_CPU_NATIVE ? processor_name() : repeat_cpu_names[cpu_of(options)];
    uint32_t cores = cores_of(options);
    const char *machine = arena_format(&profile->arena, "%s, %u core%s", cpu, cores, cores == 1 ? "" : "s");
    profile_set_fact(profile, FACT_MODE, "repeatable");
    profile_set_fact(profile, FACT_CPU, cores == 1 ? cpu : machine);
    if (options->world == WORLD_CALLERS) {
        describe_callers_world(options, profile);
    } else {
        describe_portable_world(repeat, machine, profile);
    }
    for (int variation = 0; variation < VARIATION_COUNT; variation++) {
        /* The caller's working directory is part of the caller's world. */
        if ((repeat->variations >> variation & 1) &&
            (variation != VARIATION_FOLDER || options->world != WORLD_CALLERS)) {
            profile_remark(profile, REMARK_VARIES, "%s", variation_texts[variation]);
        }
    }
    if (repeat->log->saw_work_take_time) {
        profile_set_fact(profile, FACT_CLOCK, CLOCK_WATCHED);
    }
    if (options->findings != NULL) {
        fill_findings(repeat, options->findings);
    }
}
