#include "cli/repeat_options.h"

#include <string.h>
#include <strings.h>

static struct repeat_options *enable(void *field) {
    struct repeat_options *options = field;
    options->enabled = true;
    return options;
}

bool option_repeatable(void *field, const char *text, struct error *error) {
    (void)text, (void)error;
    enable(field)->world = WORLD_PORTABLE;
    return true;
}

bool option_not_repeatable(void *field, const char *text, struct error *error) {
    (void)text, (void)error;
    ((struct repeat_options *)field)->enabled = false;
    return true;
}

bool option_repeat_variable(void *field, const char *text, struct error *error) {
    size_t length = strcspn(text, "=");
    if (length == 0 || strcspn(text, " \t,") < length) {
        return fail(error, "'%s' is not NAME or NAME=VALUE; give the option once for each variable", text);
    }
    return option_texts(&enable(field)->variables, text, error);
}

bool option_repeat_seed(void *field, const char *text, struct error *error) {
    return option_number(&enable(field)->seed, text, error);
}

bool option_repeat_cpu(void *field, const char *text, struct error *error) {
    for (int cpu = 0; cpu < REPEAT_CPU_COUNT; cpu++) {
        const char *name = repeat_cpu_names[cpu];
        const char *level = strrchr(name, '-');
        if (strcasecmp(text, name) == 0 || (level != NULL && strcasecmp(text, level + 1) == 0)) {
            enable(field)->cpu = cpu;
            enable(field)->cpu_is_given = true;
            return true;
        }
    }
    return fail(error, "'%s' is not one of " PROCESSOR_OLDER ", " PROCESSOR_NEWER " and native", text);
}

bool option_repeat_cores(void *field, const char *text, struct error *error) {
    uint64_t cores = 0;
    if (!option_positive(&cores, text, error)) {
        return false;
    }
    enable(field)->cores = cores;
    return cores <= COUNTS_MOST_CORES || fail(error, "it must be at most %d", COUNTS_MOST_CORES);
}

bool option_repeat_real_files(void *field, const char *text, struct error *error) {
    (void)text, (void)error;
    enable(field)->shows_real_files = true;
    return true;
}

bool option_repeat_schedule(void *field, const char *text, struct error *error) {
    bool is_parallel = strcasecmp(text, "parallel") == 0;
    enable(field)->schedule = is_parallel ? SCHEDULE_PARALLEL : SCHEDULE_SERIAL;
    return is_parallel || strcasecmp(text, "serial") == 0 || fail(error, "'%s' is neither serial nor parallel", text);
}
