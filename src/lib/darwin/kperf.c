/* Apple's performance counters, through the private kperf and kperfdata frameworks. They need root.
 *
 * The machine has one configuration. The first set of counters chooses it, later ones share the events that are in it,
 * and the last to close gives the counters back. */
#include "lib/darwin/kperf.h"

#include "lib/error.h"
#include "lib/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#define FRAMEWORK(name) "/System/Library/PrivateFrameworks/" name ".framework/" name

enum { MAX_COUNTERS = 32, CONFIGURABLE_CLASS = 1 << 1, USER_MODE_ONLY = 1, MOST_NAMES = 3 };
enum { KPERF, KPERFDATA, FRAMEWORKS };

#define FUNCTIONS(X)                                                                  \
    X(KPERF, int, kpc_force_all_ctrs_get, (int *))                                    \
    X(KPERF, int, kpc_force_all_ctrs_set, (int))                                      \
    X(KPERF, int, kpc_set_config, (uint32_t, uint64_t *))                             \
    X(KPERF, int, kpc_set_counting, (uint32_t))                                       \
    X(KPERF, int, kpc_set_thread_counting, (uint32_t))                                \
    X(KPERF, int, kpc_get_thread_counters, (uint32_t, uint32_t, uint64_t *))          \
    X(KPERFDATA, int, kpep_db_create, (const char *, void **))                        \
    X(KPERFDATA, void, kpep_db_free, (void *))                                        \
    X(KPERFDATA, int, kpep_db_event, (void *, const char *, void **))                 \
    X(KPERFDATA, int, kpep_config_create, (void *, void **))                          \
    X(KPERFDATA, void, kpep_config_free, (void *))                                    \
    X(KPERFDATA, int, kpep_config_force_counters, (void *))                           \
    X(KPERFDATA, int, kpep_config_add_event, (void *, void **, uint32_t, uint32_t *)) \
    X(KPERFDATA, int, kpep_config_kpc_classes, (void *, uint32_t *))                  \
    X(KPERFDATA, int, kpep_config_kpc_count, (void *, size_t *))                      \
    X(KPERFDATA, int, kpep_config_kpc_map, (void *, size_t *, size_t))                \
    X(KPERFDATA, int, kpep_config_kpc, (void *, uint64_t *, size_t))

static struct {
#define X(framework, result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    FUNCTIONS(X)
#undef X
} api;

/* By name, because the selectors differ between chips. The first that the chip's database has is used. */
static const char *const names[TALLY_KIND_COUNT][MOST_NAMES] = {
    [TALLY_KIND_CYCLES] = {"CORE_ACTIVE_CYCLE", "CPU_CLK_UNHALTED.THREAD_P"},
    [TALLY_KIND_INSTRUCTIONS] = {"INST_ALL", "INST_RETIRED.ANY_P"},
    [TALLY_KIND_BRANCHES] = {"INST_BRANCH", "BR_INST_RETIRED.ALL_BRANCHES"},
    [TALLY_KIND_BRANCH_MISSES] = {"BRANCH_MISPRED_NONSPEC", "BRANCH_MISPREDICT", "BR_MISP_RETIRED.ALL_BRANCHES"},
    [TALLY_KIND_L1D_LOAD_MISSES] = {"L1D_CACHE_MISS_LD_NONSPEC", "L1D_CACHE_MISS_LD"},
    [TALLY_KIND_L1I_MISSES] = {"L1I_CACHE_MISS_DEMAND"},
    [TALLY_KIND_DTLB_LOAD_MISSES] = {"L1D_TLB_MISS_NONSPEC", "L1D_TLB_MISS"},
    [TALLY_KIND_ITLB_MISSES] = {"L1I_TLB_MISS_DEMAND"},
};

/* The fixed counters spare a configurable one, but count in all modes, whatever is asked of them. */
static const char *const fixed_names[TALLY_KIND_COUNT][MOST_NAMES] = {
    [TALLY_KIND_CYCLES] = {"FIXED_CYCLES", "CPU_CLK_UNHALTED.THREAD"},
    [TALLY_KIND_INSTRUCTIONS] = {"FIXED_INSTRUCTIONS", "INST_RETIRED.ANY"},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    size_t users, count;
    struct {
        enum tally_kind kind;
        unsigned modes;
    } events[TALLY_MAX_EVENTS];
    size_t counter_of[TALLY_MAX_EVENTS];
} machine;

static bool load_frameworks(tally_error *error) {
    void *frameworks[FRAMEWORKS] = {dlopen(FRAMEWORK("kperf"), RTLD_LAZY), dlopen(FRAMEWORK("kperfdata"), RTLD_LAZY)};
    if (frameworks[KPERF] == NULL || frameworks[KPERFDATA] == NULL) {
        return tally_fail(error, "cannot load Apple's kperf frameworks, which this macOS may have dropped");
    }
#define X(framework, result, name, parameters)                                                   \
    if ((*(void **)&api.name = dlsym(frameworks[framework], #name)) == NULL) {                   \
        return tally_fail(error, "this macOS's kperf has no " #name "; look for a newer tally"); \
    }
    FUNCTIONS(X)
#undef X
    return true;
}

static int find_configured(const struct tally_event *event) {
    for (size_t i = 0; i < machine.count; i++) {
        if (machine.events[i].kind == event->kind && machine.events[i].modes == event->modes) {
            return (int)i;
        }
    }
    return -1;
}

static bool is_wanted(const struct tally_event *event) {
    return tally_event_is_free(event) && names[event->kind][0] != NULL;
}

static void add_event(void *database, void *config, struct tally_event *event) {
    bool is_fixed = event->modes == TALLY_MODE_BOTH && fixed_names[event->kind][0] != NULL;
    const char *const *choices = (is_fixed ? fixed_names : names)[event->kind];
    void *found = NULL;
    for (size_t i = 0; found == NULL && i < MOST_NAMES && choices[i] != NULL; i++) {
        found = api.kpep_db_event(database, choices[i], &found) == 0 ? found : NULL;
    }
    if (found == NULL) {
        tally_fail(&event->why, "this chip has no %s event; choose another", choices[0]);
    } else if (event->modes == TALLY_MODE_KERNEL) {
        tally_fail(&event->why, "kperf cannot count kernel mode alone; subtract :u from :uk");
    } else if (api.kpep_config_add_event(config, &found, event->modes == TALLY_MODE_USER ? USER_MODE_ONLY : 0, NULL)) {
        tally_fail(&event->why, "no counter is left for it, and kperf does not take turns; count fewer at once");
    } else {
        machine.events[machine.count].kind = event->kind;
        machine.events[machine.count++].modes = event->modes;
    }
}

static void stop_counting(void) {
    api.kpc_set_thread_counting(0);
    api.kpc_set_counting(0);
    api.kpc_force_all_ctrs_set(0);
}

static bool start_counting(void *config, tally_error *error) {
    uint32_t classes = 0;
    size_t register_count = 0;
    uint64_t registers[MAX_COUNTERS] = {0};
    if (api.kpep_config_kpc_classes(config, &classes) != 0 || api.kpep_config_kpc_count(config, &register_count) != 0 ||
        api.kpep_config_kpc_map(config, machine.counter_of, sizeof machine.counter_of) != 0 ||
        api.kpep_config_kpc(config, registers, sizeof registers) != 0) {
        return tally_fail(error, "kperfdata cannot configure these events together; count fewer at once");
    }
    if (api.kpc_force_all_ctrs_set(1) != 0) {
        return tally_fail(error, "another program, such as Instruments, holds the counters; stop it and try again");
    }
    bool configurable = (classes & CONFIGURABLE_CLASS) && register_count != 0;
    if ((configurable && api.kpc_set_config(classes, registers) != 0) || api.kpc_set_counting(classes) != 0 ||
        api.kpc_set_thread_counting(classes) != 0) {
        stop_counting();
        return tally_fail(error, "the kernel refused to start the counters; stop other profilers and try again");
    }
    return true;
}

/* `error` is for a failure that concerns every event. */
static bool configure(struct tally_events *events, tally_error *error) {
    int forced;
    void *database = NULL, *config = NULL;
    if (!load_frameworks(error)) {
        return false;
    }
    if (api.kpc_force_all_ctrs_get(&forced) != 0) {
        return tally_fail(error, "macOS gives this counter to root alone; run the program with sudo");
    }
    if (api.kpep_db_create(NULL, &database) != 0) {
        return tally_fail(error, "macOS has no list of events for this processor, as in a virtual machine");
    }
    bool done = (api.kpep_config_create(database, &config) == 0 && api.kpep_config_force_counters(config) == 0) ||
                tally_fail(error, "kperfdata cannot make a configuration for this processor");
    for (size_t i = 0; done && i < events->count; i++) {
        if (is_wanted(&events->list[i]) && find_configured(&events->list[i]) < 0) {
            add_event(database, config, &events->list[i]);
        }
    }
    done = done && (machine.count == 0 || start_counting(config, error));
    if (config != NULL) {
        api.kpep_config_free(config);
    }
    api.kpep_db_free(database);
    return done;
}

static int choose_counter(struct tally_event *event) {
    int index = find_configured(event);
    if (index < 0 && machine.users > 0 && is_wanted(event)) {
        tally_fail(&event->why, "counters that are still open chose other events; close them, or name this one there");
    }
    return index >= 0 && machine.counter_of[index] < MAX_COUNTERS ? (int)machine.counter_of[index] : -1;
}

static void release_if_unused(void) {
    if (machine.users == 0 && machine.count > 0) {
        stop_counting();
        machine.count = 0;
    }
}

static void *open_kperf(struct tally_events *events) {
    size_t wanted = 0;
    for (size_t i = 0; i < events->count; i++) {
        wanted += is_wanted(&events->list[i]);
    }
    pthread_mutex_lock(&lock);
    tally_error error;
    if (wanted > 0 && machine.users == 0 && !configure(events, &error)) {
        machine.count = 0;
        for (size_t i = 0; i < events->count; i++) {
            events->list[i].why = is_wanted(&events->list[i]) ? error : events->list[i].why;
        }
    }
    struct tally_picks *picks = tally_picks_take(events, TALLY_SOURCE_HARDWARE, choose_counter);
    machine.users += picks != NULL;
    release_if_unused();
    pthread_mutex_unlock(&lock);
    return picks;
}

static int read_kperf(void *picks, tally_reading *reading) {
    uint64_t totals[MAX_COUNTERS];
    if (api.kpc_get_thread_counters(0, MAX_COUNTERS, totals) != 0) {
        return -EIO;
    }
    tally_picks_fill(picks, totals, reading);
    return 0;
}

static void close_kperf(void *picks) {
    free(picks);
    pthread_mutex_lock(&lock);
    machine.users--;
    release_if_unused();
    pthread_mutex_unlock(&lock);
}

const struct tally_backend tally_kperf_backend = {.open = open_kperf, .read = read_kperf, .close = close_kperf};
