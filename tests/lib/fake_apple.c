/* Stands in for Apple's frameworks and libSystem, as public sources describe them. It logs each call on stderr, and
 * fails those named in $FAIL. The chip has two fixed counters and two configurable ones, and older event names. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const known[] = {"FIXED_CYCLES", "FIXED_INSTRUCTIONS", "INST_BRANCH", "BRANCH_MISPREDICT",
                                    "L1D_TLB_MISS", "CORE_ACTIVE_CYCLE",  "INST_ALL"};
static size_t added[8], counter_of[8], added_count, next_configurable;

static int called(const char *name) {
    fprintf(stderr, "%s\n", name);
    const char *failing = getenv("FAIL");
    return failing != NULL && strcmp(failing, name) == 0 ? -1 : 0;
}

static int called_with(const char *name, int argument) {
    char text[64];
    snprintf(text, sizeof text, "%s(%d)", name, argument);
    return called(text);
}

void *__wrap_dlopen(const char *path, int mode) {
    void *__real_dlopen(const char *, int);
    bool exists = strcmp(path, "/System/Library/PrivateFrameworks/kperf.framework/kperf") == 0 ||
                  strcmp(path, "/System/Library/PrivateFrameworks/kperfdata.framework/kperfdata") == 0;
    return called("dlopen") == 0 && exists ? __real_dlopen(NULL, mode) : NULL;
}

int kpc_force_all_ctrs_get(int *forced) {
    *forced = 0;
    return getenv("NOT_ROOT") != NULL ? -1 : called(__func__);
}

int kpc_force_all_ctrs_set(int forced) {
    return called_with(__func__, forced);
}

int kpc_set_config(uint32_t classes, const uint64_t *registers) {
    return called_with(__func__, (int)classes) || registers[0] != 0xc0ffee;
}

int kpc_set_counting(uint32_t classes) {
    return called_with(__func__, (int)classes);
}

int kpc_set_thread_counting(uint32_t classes) {
    return called_with(__func__, (int)classes);
}

/* Between two reads, known event N counts 100 * (N + 1). */
int kpc_get_thread_counters(uint32_t thread, uint32_t capacity, uint64_t *counters) {
    static uint64_t reads;
    reads++;
    memset(counters, 0, capacity * sizeof *counters);
    for (size_t i = 0; i < added_count; i++) {
        counters[counter_of[i]] = reads * 100 * (added[i] + 1);
    }
    return (int)thread;
}

int kpep_db_create(const char *name, void **database) {
    *database = (void *)known;
    return called(__func__) || name != NULL;
}

void kpep_db_free(void *database) {
    called(database == known ? __func__ : "bad free");
}

int kpep_db_event(void *database, const char *name, const void **event) {
    for (size_t i = 0; database == known && i < sizeof known / sizeof *known; i++) {
        if (strcmp(known[i], name) == 0) {
            *event = &known[i];
            return called(__func__);
        }
    }
    return 12;
}

int kpep_config_create(void *database, void **config) {
    added_count = 0;
    next_configurable = 2;
    *config = added;
    return called(__func__) || database != known;
}

void kpep_config_free(void *config) {
    called(config == added ? __func__ : "bad free");
}

int kpep_config_force_counters(void *config) {
    return called(__func__) || config != added;
}

int kpep_config_add_event(void *config, const char *const **event, uint32_t user_only, const uint32_t *conflicts) {
    (void)config, (void)conflicts;
    size_t index = (size_t)(*event - known);
    if (index >= 2 && next_configurable == 4) {
        return 12;
    }
    counter_of[added_count] = index < 2 ? index : next_configurable++;
    added[added_count++] = index;
    return called_with(__func__, (int)user_only);
}

int kpep_config_kpc_classes(void *config, uint32_t *classes) {
    *classes = next_configurable > 2 ? 3 : 1;
    return called(__func__) || config != added;
}

int kpep_config_kpc_count(void *config, size_t *count) {
    *count = next_configurable - 2;
    return called(__func__) || config != added;
}

int kpep_config_kpc_map(void *config, size_t *map, size_t bytes) {
    memcpy(map, counter_of, added_count * sizeof *map);
    return called(__func__) || config != added || bytes < added_count * sizeof *map;
}

int kpep_config_kpc(void *config, uint64_t *registers, size_t bytes) {
    registers[0] = 0xc0ffee;
    return called(__func__) || config != added || bytes < 2 * sizeof *registers;
}

int thread_selfcounts(int kind, void *buffer, size_t size) {
    static uint64_t instructions_then_cycles[2];
    instructions_then_cycles[0] += 7000;
    instructions_then_cycles[1] += 3000;
    memcpy(buffer, instructions_then_cycles, size);
    return kind == 1 && getenv("VIRTUAL") == NULL ? 0 : -1;
}

int pthread_cpu_number_np(size_t *cpu) {
    *cpu = 3;
    return 0;
}
