#include "collect/ir.h"

#include "collect/ir/counts.h"
#include "collect/ir/installed.h"
#include "collect/ir/producer.h"
#include "collect/launch.h"
#include "collect/shared_file.h"
#include "collect/source_files.h"
#include "lib/ticks.h"
#include "profile/instructions.h"
#include "symbols/image.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A copy of the file. The program could write to that, so every index in it is checked. */
struct counts {
    struct ir_header header;
    struct ir_site *sites;
    char *text;
    uint64_t *sums;
    bool is_final;
};

static bool run_helper(char *const *command, const char *llvm, const char *const *libraries, int fd, int *wait_status,
                       struct error *error) {
    char *helper = companion_find("tally-ir", error);
    if (helper == NULL) {
        return fail(error, "this tally was built without LLVM, which `tally ir` needs; install llvm-dev and rebuild");
    }
    struct arena arena = {0};
    char **environment = NULL, **inherited = environ;
    arrput(environment, arena_format(&arena, IR_WORD "%d", fd));
    arrput(environment, arena_format(&arena, IR_WORD "%s", llvm));
    for (size_t i = 0; i < arrlenu(libraries); i++) {
        arrput(environment, arena_format(&arena, IR_WORD "%s", libraries[i]));
    }
    do {
        arrput(environment, *inherited);
    } while (*inherited++ != NULL);

    struct launch launch;
    bool started = launch_start(&launch, &(struct launch_plan){helper, command, environment, .passed_fd = fd}, error);
    if (started) {
        launch_wait(&launch);
        *wait_status = launch.wait_status;
        launch_end(&launch);
    } else if (error->status == STATUS_NOT_FOUND) { /* it is there, so its loader is not */
        fail(error, "`tally ir` needs glibc, which this system lacks");
    }
    arrfree(environment);
    arena_free(&arena);
    free(helper);
    return started;
}

/* The result ends in a NUL, and has zeros for what cannot be read. */
static void *read_part(int fd, uint64_t offset, uint64_t size) {
    char *part = xcalloc(size + 1, 1);
    for (ssize_t done = 0, count = 1; count > 0; done += count) {
        count = pread(fd, part + done, size - done, offset + done);
    }
    return part;
}

/* False if a forked child goes on counting. */
static bool await_children(int fd) {
    uint64_t deadline = tally_clock_ns(CLOCK_MONOTONIC) + SHARED_FILE_GRACE_NS;
    while (!shared_file_try_seal(fd) && tally_clock_ns(CLOCK_MONOTONIC) < deadline) {
        usleep(1000);
    }
    return shared_file_is_sealed(fd);
}

static bool read_counts(struct counts *counts, int fd, const char *path, int wait_status, struct error *error) {
    struct ir_header *header = &counts->header;
    struct stat status;
    counts->is_final = await_children(fd);
    if (pread(fd, header, sizeof *header, 0) < 0 || fstat(fd, &status) != 0) {
        return fail(error, "cannot read the counts: %m");
    }
    if (!header->started && header->failure.blame != BLAME_NOTHING) {
        return fail(error, "%.*s", (int)sizeof header->failure.message, header->failure.message);
    }
    if (!header->started) {
        return fail(error, "LLVM stopped (%s) before %s could start; the file may be damaged",
                    WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status)) : "see above", path);
    }
    if (header->banks > IR_MOST_BANKS || ir_bank_offset(header, IR_MOST_BANKS) != (uint64_t)status.st_size) {
        return fail(error, "%s wrote over its counters", path);
    }
    counts->sites = read_part(fd, sizeof *header, header->sites * sizeof *counts->sites);
    counts->text = read_part(fd, ir_text_offset(header), header->text_size);
    counts->sums = xcalloc(header->counters, sizeof *counts->sums);
    for (uint32_t i = 0; i < header->banks; i++) {
        uint64_t *bank = read_part(fd, ir_bank_offset(header, i), header->counters * sizeof *bank);
        for (uint32_t counter = 0; counter < header->counters; counter++) {
            counts->sums[counter] += bank[counter];
        }
        free(bank);
    }
    return true;
}

static const char *text_at(const struct counts *counts, uint32_t offset) {
    return offset < counts->header.text_size ? counts->text + offset : "";
}

static void add_site(struct profile *profile, const struct counts *counts, uint32_t index, uint32_t function) {
    const struct ir_site *site = &counts->sites[index];
    uint64_t runs = counts->sums[site->counter], cost[IR_EVENT_COUNT];
    for (int event = 0; event < IR_EVENT_COUNT; event++) {
        cost[event] = site->events >> event & 1 ? runs : 0;
    }
    profile_add_cost(profile, profile->functions[function].cost, cost);
    uint32_t row = profile_opcode(profile, text_at(counts, site->opcode));
    profile->opcodes[row].executions += runs;
    profile_add_cost(profile, profile->opcodes[row].cost, cost);
    profile_add_cost(profile, profile->opcodes[row].inclusive, cost);
    struct source_line line = {.file = text_at(counts, site->file), .line = site->line};
    const char *module = profile->images[profile->functions[function].image].path;
    uint32_t file = site->line ? source_file_row(profile, &line, module) : 0;
    profile_add_instruction(
        profile, function,
        &(struct profile_instruction){.address = index, .file = file, .line = site->line, .cost = cost});
}

/* An instruction's address is its place in the module. */
static void fill_profile(struct profile *profile, const struct counts *counts, const char *path) {
#define X(NAME, name) profile_add_event(profile, #name, SOURCE_EXACT);
    IR_EVENTS(X)
#undef X
    uint32_t image = profile_add_image(profile, basename(path), path, NULL), function = PROFILE_NONE, name = 0;
    profile->images[image].kind = IMAGE_EXECUTABLE;
    for (uint32_t i = 0; i < counts->header.sites; i++) {
        const struct ir_site *site = &counts->sites[i];
        if (site->counter >= counts->header.counters || counts->sums[site->counter] == 0) {
            continue;
        }
        if (function == PROFILE_NONE || site->function != name) {
            name = site->function;
            char *readable = symbol_demangle(text_at(counts, name));
            function = profile_add_function(profile, image, readable, i);
            free(readable);
        }
        add_site(profile, counts, i, function);
    }
    profile_sum_functions(profile);
    if (counts->header.lacked_banks) {
        profile_incomplete(profile, "more than %d threads and processes ran, so some counts may be lost",
                           IR_MOST_BANKS);
    }
    if (!counts->is_final) {
        profile_incomplete(profile, "a forked child outlived the program; what ran later is not counted");
    }
    if (profile->exit_signal != 0) {
        profile_incomplete(profile, "the program was killed by signal %d; the blocks that it was in are counted whole",
                           profile->exit_signal);
    }
}

/* On failure, `blame` says whether another LLVM is worth a try. */
static struct profile *run_with(struct llvm llvm, char *const *command, const char *const *libraries,
                                enum ir_blame *blame, struct error *error) {
    int fd = shared_file_create("tally-ir"), wait_status = 0;
    struct counts counts = {0};
    struct profile *profile = NULL;
    if (fd < 0) {
        fail(error, "cannot make a file for the counts: %m");
    } else if (run_helper(command, llvm.path, libraries, fd, &wait_status, error) &&
               read_counts(&counts, fd, command[0], wait_status, error)) {
        profile = profile_new("ir", command);
        profile_set_exit(profile, wait_status);
        profile_set_fact(profile, "llvm", arena_format(&profile->arena, "%u", llvm.version));
        fill_profile(profile, &counts, command[0]);
    }
    *blame = counts.header.started ? BLAME_NOTHING : counts.header.failure.blame;
    if (*blame == BLAME_VERSION) {
        fail_within(error, "with LLVM %u", llvm.version);
    }
    free(counts.sites);
    free(counts.text);
    free(counts.sums);
    close(fd);
    return profile;
}

/* The oldest LLVM that will do. A pipe can be read only once, so it goes to the newest. */
static unsigned least_version(const char *path, unsigned newest) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        return newest;
    }
    uint8_t start[BITCODE_START_SIZE];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(fd, start, sizeof start, 0);
    close(fd);
    return size > 0 ? bitcode_producer(start, size) : 0;
}

/* A newer LLVM rewrites what it no longer has, as by turning constant expressions into instructions, and an older one
 * may drop what it does not know. So the counts are truest with the version that made the module, or the next after it.
 */
static struct profile *run_with_best(const struct llvm *installed, char *const *command, const char *const *libraries,
                                     struct error *error) {
    unsigned newest = arrlast(installed).version, least = least_version(command[0], newest);
    bool has_loaded = false;
    fail(error, "%s comes from LLVM %u, and the newest that is installed is %u; install libllvm%u, or give --llvm",
         command[0], least, newest, least);
    for (size_t i = 0; i < arrlenu(installed); i++) {
        if (installed[i].version < least) {
            continue;
        }
        enum ir_blame blame;
        struct error cause = *error;
        struct profile *profile = run_with(installed[i], command, libraries, &blame, &cause);
        *error = blame == BLAME_LIBRARY && has_loaded ? *error : cause;
        if (blame != BLAME_LIBRARY && blame != BLAME_VERSION) {
            return profile;
        }
        has_loaded |= blame == BLAME_VERSION;
        least = installed[i].version + (blame == BLAME_VERSION);
    }
    return NULL;
}

struct profile *ir_collect(char *const *command, const struct ir_options *options, struct error *error) {
    if (access(command[0], R_OK) != 0) {
        int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
        fail(error, "cannot read %s: %m", command[0]);
        error->status = status;
        return NULL;
    }
    if (options->llvm != NULL) {
        return run_with(llvm_named(options->llvm), command, options->libraries, &(enum ir_blame){0}, error);
    }
    struct arena arena = {0};
    struct llvm *installed = llvm_list_installed(&arena);
    fail(error, "`tally ir` needs the shared library of LLVM %d or later; install llvm, or give --llvm", OLDEST_LLVM);
    struct profile *profile =
        arrlen(installed) > 0 ? run_with_best(installed, command, options->libraries, error) : NULL;
    arrfree(installed);
    arena_free(&arena);
    return profile;
}
