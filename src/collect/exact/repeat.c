#include "collect/exact/repeat.h"

#include "collect/processor.h"

#include <ftw.h>
#include <inttypes.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIXED_PATH "/usr/local/bin:/usr/bin:/bin"

enum { OPEN_FOLDERS = 8 };

const char *const repeat_cpu_names[REPEAT_CPU_COUNT] = {"x86-64-v3", "x86-64-v2", "native"};

static const unsigned cpu_levels[REPEAT_CPU_COUNT] = {3, 2, 0};

/* Without JITDUMPDIR, lli leaves a randomly named folder in /tmp for the next run to collide with. */
static const char *const fixed_variables[] = {("HOME=" COUNTS_REPEAT_HOME), ("JITDUMPDIR=" COUNTS_REPEAT_HOME),
                                              "LANG=C.UTF-8", ("PATH=" FIXED_PATH), "TZ=UTC0"};

/* Without one of these a program may well run, but with other code than the user meant. */
static const char *const code_variables[] = {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PERL5LIB", "RUBYLIB",
                                             "NODE_PATH",       "LUA_PATH",   "CLASSPATH",  "ERL_LIBS"};

static const char *const variation_texts[VARIATION_COUNT] = {
    [VARIATION_THREADS] = "the order in which threads run",
    [VARIATION_PROCESSES] = "the order in which processes run, if they overlap",
    [VARIATION_TIMERS] = "when timers and timeouts go off, which is in real time",
    [VARIATION_FOLDER] = "the path of the working directory, which the program asked for",
    [VARIATION_NAME_TAKEN] = "a file name that was taken, perhaps by an earlier run that drew the same one",
    [VARIATION_ESTRANGED] = "ids and random bytes in a process that changed its user or namespace",
    [VARIATION_INPUT] = "how much of standard input each read finds; give a file instead of a pipe",
};

/* ---- The environment ---- */

/* `name` may have a value after it. */
static char **find_variable(char **environment, const char *name) {
    size_t length = strcspn(name, "=");
    for (ptrdiff_t i = 0; i < arrlen(environment); i++) {
        if (environment[i] != NULL && strncmp(environment[i], name, length) == 0 && environment[i][length] == '=') {
            return &environment[i];
        }
    }
    return NULL;
}

/* Takes `variable` over. */
static void set_variable(char ***environment, char *variable) {
    char **old = find_variable(*environment, variable);
    if (old != NULL) {
        free(*old);
        *old = variable;
    } else {
        arrput(*environment, variable);
    }
}

static bool is_inherited(const char *variable) {
    char **own = environ;
    while (*own != NULL && strcmp(*own, variable) != 0) {
        own++;
    }
    return *own != NULL;
}

/* Whether the program was found in tally's PATH, and the fixed one would lead elsewhere. */
static bool is_off_fixed_path(const struct program *program) {
    const char *name = program->arguments[0];
    struct stat own;
    if (strcmp(basename(program->path), name) != 0 || lstat(program->path, &own) != 0) {
        return false;
    }
    char folders[] = FIXED_PATH;
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":")) != NULL;) {
        char *path = xformat("%s/%s", folder, name);
        struct stat found;
        bool exists = lstat(path, &found) == 0;
        free(path);
        if (exists) {
            return found.st_dev != own.st_dev || found.st_ino != own.st_ino;
        }
    }
    return true;
}

static int compare_variables(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char **make_environment(const struct repeat_options *options, const struct program *program,
                               char *const *wanted) {
    char **environment = NULL;
    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++) {
        set_variable(&environment, xstrdup(fixed_variables[i]));
    }
    /* Python in a virtual environment, for one, finds its libraries by looking for itself. */
    if (is_off_fixed_path(program)) {
        const char *path = program->path;
        set_variable(&environment, xformat("PATH=%.*s:" FIXED_PATH, (int)(strrchr(path, '/') - path), path));
    }
    for (; *wanted != NULL; wanted++) {
        if (!is_inherited(*wanted)) {
            set_variable(&environment, xstrdup(*wanted));
        }
    }
    for (size_t i = 0; i < arrlenu(options->variables); i++) {
        const char *variable = options->variables[i];
        if (strchr(variable, '=') != NULL) {
            set_variable(&environment, xstrdup(variable));
        } else if (getenv(variable) != NULL) {
            set_variable(&environment, xformat("%s=%s", variable, getenv(variable)));
        }
    }
    arrsort(environment, compare_variables);
    arrput(environment, NULL);
    return environment;
}

/* ---- The run ---- */

/* System V memory, because a process can find it by number after an exec, with no descriptor kept open. It is marked
 * for removal at once, and goes with its last user. */
static bool share_memory(struct repeat *repeat, struct counts_settings *settings, struct error *error) {
    int segment = shmget(IPC_PRIVATE, COUNTS_REPEAT_MEMORY, SHM_NORESERVE | 0600);
    void *memory = segment >= 0 ? shmat(segment, NULL, 0) : (void *)-1;
    if (memory == (void *)-1) {
        fail(error, "a repeatable run needs %d MiB of System V shared memory: %m; see `ipcs -l`",
             COUNTS_REPEAT_MEMORY >> 20);
    } else {
        repeat->memory = memcpy(memory, settings->token, sizeof settings->token);
    }
    shmctl(segment, IPC_RMID, NULL);
    settings->repeat.segment = segment;
    return repeat->memory != NULL;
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

/* A folder that may not be written cannot be emptied, and one that may not be read is not walked. */
static int unlock_folder(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    bool locked = (kind == FTW_D || kind == FTW_DNR) && (status->st_mode & S_IRWXU) != S_IRWXU;
    if (locked && chmod(path, S_IRWXU) == 0 && kind == FTW_DNR) {
        nftw(path, unlock_folder, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static uint32_t cores_of(const struct repeat_options *options) {
    return options->cores != 0 ? options->cores : 1;
}

bool repeat_open(struct repeat *repeat, const struct repeat_options *options, const struct program *program,
                 char *const **environment, struct counts_settings *settings, struct error *error) {
    if (!options->enabled) {
        return true;
    }
    unsigned level = cpu_levels[options->cpu];
    if (level > processor_level()) {
        return fail(error, "this processor lacks some of %s; use --cpu %s", repeat_cpu_names[options->cpu],
                    repeat_cpu_names[processor_level() == 2 ? REPEAT_CPU_V2 : REPEAT_CPU_NATIVE]);
    }
    settings->repeat = (struct counts_repeat){true,
                                              level,
                                              cores_of(options),
                                              .seed = options->seed,
                                              .date_ns = UINT64_C(1704067200000000000),
                                              .memory_bytes = UINT64_C(8) << 30};
    repeat->options = options;
    repeat->environment = make_environment(options, program, *environment);
    *environment = repeat->environment;
    return share_memory(repeat, settings, error) && make_home(repeat, &settings->repeat, error);
}

void repeat_close(struct repeat *repeat) {
    while (arrlen(repeat->environment) > 0) {
        free(arrpop(repeat->environment));
    }
    arrfree(repeat->environment);
    if (repeat->memory != NULL) {
        shmdt(repeat->memory);
    }
    if (repeat->home != NULL) {
        nftw(repeat->home, unlock_folder, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
        nftw(repeat->home, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
        free(repeat->home);
    }
}

void repeat_describe(const struct repeat *repeat, struct profile *profile) {
    const struct repeat_options *options = repeat->options;
    if (options == NULL) {
        return;
    }
    const char *cpu = options->cpu == REPEAT_CPU_NATIVE ? processor_name() : repeat_cpu_names[options->cpu];
    uint32_t cores = cores_of(options);
    profile_set_fact(profile, FACT_MODE, "repeatable");
    profile_set_fact(profile, FACT_CPU, cores == 1 ? cpu : arena_format(&profile->arena, "%s, %u cores", cpu, cores));
    profile_set_fact(profile, FACT_SEED, arena_format(&profile->arena, "%" PRIu64, options->seed));
    profile_remark(profile, REMARK_NOTE,
                   "Repeatable run: %s, %u core%s, a simulated clock. Randomness was fixed (seed %" PRIu64
                   "), so keys made in it are not secret.",
                   cpu, cores, cores == 1 ? "" : "s", options->seed);
    for (size_t i = 0; i < COUNT_OF(code_variables); i++) {
        const char *name = code_variables[i];
        const char *value = getenv(name);
        if (value != NULL && *value != '\0' && find_variable(repeat->environment, name) == NULL) {
            profile_remark(profile, REMARK_NOTE, "%s was kept from the program; `--env %s` passes it on.", name, name);
        }
    }
    for (int variation = 0; variation < VARIATION_COUNT; variation++) {
        if (repeat->variations >> variation & 1) {
            profile_remark(profile, REMARK_VARIES, "%s", variation_texts[variation]);
        }
    }
}
