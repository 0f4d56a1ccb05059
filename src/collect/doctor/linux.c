#include "collect/doctor.h"
#include "collect/store.h"

#include "collect/event_names.h"
#include "collect/exact.h"
#include "collect/sample.h"
#include "collect/sample/kernel.h"
#include "symbols/image.h"

#include <glob.h>

static char *const trivial_command[] = {"/bin/sh", "-c", ":", NULL};

/* Takes the place of a failure's message, or else frees the profile. */
static bool ran_well(struct profile *profile, const char *success, struct error *finding) {
    if (profile == NULL) {
        return false;
    }
    bool ran = profile->complete && profile_exit_status(profile) == 0;
    const char **warnings = profile->remarks[REMARK_WARNING];
    fail(finding, "%s", ran ? success : warnings != NULL ? warnings[0] : "/bin/sh failed under it; please report this");
    profile_free(profile);
    return ran;
}

static bool test_engine(struct error *finding) {
    return ran_well(exact_collect(trivial_command, &(struct exact_options){0}, finding), "counts exactly", finding);
}

/* The one software event that nothing can stand in for. */
static bool test_kernel_events(struct error *finding) {
    fail(finding, "counts and samples inside the kernel too");
    return doctor_test_event("cpu-migrations", finding);
}

static bool test_user_reads(struct error *finding) {
    if (!doctor_test_pmu(finding)) {
        return fail(finding, "there are no hardware counters to read; see the PMU's fix");
    }
    tally_counters *counters = tally_counters_open("instructions", NULL);
    bool works = counters != NULL && tally_counters_in_user_space(counters);
    tally_counters_close(counters);
    fail(finding, works ? "by rdpmc, with no system call"
                        : "rdpmc is turned off, so each read is a system call; run `echo 1 | sudo tee "
                          "/sys/bus/event_source/devices/cpu*/rdpmc`");
    return works;
}

static bool test_sampling(struct error *finding) {
    struct sample_options options = {0};
    arrput(options.events, "cpu-clock");
    bool works = ran_well(sample_program(trivial_command, &options, finding), "by perf_event", finding);
    arrfree(options.events);
    return works;
}

static bool test_timer(struct error *finding) {
    return ran_well(sample_program(trivial_command, &(struct sample_options){.timer = true}, finding), "by ptrace",
                    finding);
}

static bool test_kernel_symbols(struct error *finding) {
    bool works = kernel_symbols_visible();
    fail(finding, works ? "from /proc/kallsyms"
                        : "/proc/kallsyms hides its addresses from this user; run `sudo sysctl kernel.kptr_restrict=0 "
                          "kernel.perf_event_paranoid=1`");
    return works;
}

/* tally itself may be linked statically, so the system's C library is looked for by name. */
static bool test_debug_files(struct error *finding) {
    glob_t found = {0};
    glob("/{lib/{x86_64,aarch64}-linux-gnu/libc.so.6,lib64/libc.so.6,lib/libc.so.6,lib/ld-musl-*}", GLOB_BRACE, NULL,
         &found);
    struct image *image = found.gl_pathc > 0 ? image_open(found.gl_pathv[0], finding) : NULL;
    bool works = image != NULL && !image_is_stripped(image);
    image_close(image);
    globfree(&found);
    fail(finding, works ? "the C library's inner functions have names"
                        : "the C library is stripped, so its inner functions show as addresses; run `sudo apt-get "
                          "install libc6-dbg`");
    return works;
}

static void count_event(void *count, const char *name, const char *description) {
    (void)name, (void)description;
    ++*(size_t *)count;
}

static bool test_event_names(struct error *finding) {
    size_t count = 0;
    if (!native_events_visit(count_event, &count, finding)) {
        return false;
    }
    count > 0 ? fail(finding, "libpfm4 knows %zu for this processor", count)
              : fail(finding, "libpfm4 does not know this processor; install a newer one, or give codes such as r01c2");
    return count > 0;
}

const struct doctor_check doctor_checks[] = {
    {"engine", "count, compare, opcodes", test_engine},
    {"saved translations", "fast short runs", store_describe},
    {"PMU", "cycles and cache misses", doctor_test_pmu},
    {"user-space reads", "fast reads in libtally", test_user_reads},
    {"kernel events", "kernel time in stat and sample", test_kernel_events},
    {"sampling", "sample", test_sampling},
    {"timer sampling", "sample without perf_event", test_timer},
    {"tick counter", "fast probes", doctor_test_ticks},
    {"debug files", "names and lines in libraries", test_debug_files},
    {"kernel symbols", "kernel functions in sample", test_kernel_symbols},
    {"event names", "the processor's own events", test_event_names},
    {0},
};
