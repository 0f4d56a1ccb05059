#include "collect/name_hints.h"

#include "collect/packages.h"
#include "profile/names.h"
#include "symbols/image.h"

#include <fnmatch.h>
#include <string.h>

/* Costly is a tenth of the run, and more than a program's start-up or a few samples. */
enum { LEAST_SHARE = 10, LEAST_COUNT = 1000000, LEAST_SAMPLES = 10 };

static const struct {
    const char *image, *advice;
} runtimes[] = {
    {"node", "run node with --perf-basic-prof"},
    {"libnode.so*", "run node with --perf-basic-prof"},
    {"beam.smp", "run erl with +JPperf map"},
    {"libjvm.so", "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"},
    {"*luajit*", "build LuaJIT with -DLUAJIT_USE_PERFTOOLS"},
};

static const char *runtime_advice(const struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        for (size_t j = 0; j < COUNT_OF(runtimes); j++) {
            if (fnmatch(runtimes[j].image, profile->images[i].name, 0) == 0) {
                return runtimes[j].advice;
            }
        }
    }
    return "have its JIT write a perf map or a jitdump";
}

static bool is_of_system(const char *path) {
    return (strncmp(path, "/usr/", 5) == 0 && strncmp(path, "/usr/local/", 11) != 0) || strncmp(path, "/lib", 4) == 0 ||
           strncmp(path, "/bin/", 5) == 0 || strncmp(path, "/sbin/", 6) == 0;
}

static void hint_at_file(struct profile *profile, const struct profile_image *image) {
    if (!is_of_system(image->path)) {
        profile_remark(profile, REMARK_NOTE, "%s is stripped: for its names, run a build that is not.", image->name);
        return;
    }
    const char *servers = getenv("DEBUGINFOD_URLS");
    char *package = package_with_symbols_of(image->path);
    profile_remark(profile, REMARK_NOTE, "%s is stripped: for its names, install %s%s.", image->name,
                   package != NULL ? package : "its package's debug symbols",
                   servers == NULL || *servers == '\0' ? ", or set DEBUGINFOD_URLS" : "");
    free(package);
}

/* A JIT that names some of its code has been told to already. */
static bool has_named_jit(const struct profile *profile, const bool *lacks_names) {
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        if (profile->images[i].kind == IMAGE_JIT && !lacks_names[i]) {
            return true;
        }
    }
    return false;
}

void name_hints_add(struct profile *profile, const bool *lacks_names) {
    uint64_t *nameless = xcalloc(arrlenu(profile->images), sizeof *nameless);
    uint64_t total = 0;
    for (size_t i = 0; profile->row_events > 0 && i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        total += function->cost[0];
        if (lacks_names[function->image] && (strcmp(function->name, UNKNOWN_FUNCTION) == 0 ||
                                             name_offset(function->name, profile->images[function->image].name))) {
            nameless[function->image] += function->cost[0];
        }
    }
    for (size_t i = 0; total > 0 && i < arrlenu(profile->images); i++) {
        const struct profile_image *image = &profile->images[i];
        if (nameless[i] < total / LEAST_SHARE ||
            nameless[i] < (profile->events[0].source == SOURCE_SAMPLED ? LEAST_SAMPLES : LEAST_COUNT)) {
            continue;
        }
        if (image->path != NULL) {
            hint_at_file(profile, image);
        } else if (!has_named_jit(profile, lacks_names)) {
            profile_remark(profile, REMARK_NOTE, "Generated code has no names: for those, %s.",
                           runtime_advice(profile));
        }
    }
    free(nameless);
}
