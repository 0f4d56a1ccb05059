/* libpfm4 takes milliseconds to load, so it is loaded only for a name that tally does not know. It is unloaded again
 * because its tables would count towards the peak memory of every program that tally then starts. */
#include "collect/event_names_pfm.h"

#include "base/memory.h"
#include "collect/event_names.h"

#include <dlfcn.h>
#include <string.h>

struct pfm {
    void *library;
#define X(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    PFM_FUNCTIONS(X)
#undef X
};

static bool pfm_load(struct pfm *pfm) {
    pfm->library = dlopen(PFM_LIBRARY, RTLD_NOW);
    if (pfm->library == NULL) {
        return false;
    }
#define X(name) *(void **)&pfm->name = dlsym(pfm->library, #name);
    PFM_FUNCTIONS(X)
#undef X
    return pfm->pfm_initialize() == PFM_SUCCESS;
}

static void pfm_unload(const struct pfm *pfm) {
    if (pfm->library != NULL) {
        pfm->pfm_terminate();
        dlclose(pfm->library);
    }
}

bool native_event_resolve(struct tally_event *event) {
    struct perf_event_attr attributes = {0};
    pfm_perf_encode_arg_t request = {.attr = &attributes, .size = sizeof request};
    char *name = xstrdup(event->name);
    while (event->modes_given && strrchr(name, ':') != NULL) {
        char *suffix = strrchr(name, ':');
        if (strspn(suffix + 1, "uk") != strlen(suffix + 1)) {
            break;
        }
        event->modes |= (strchr(suffix, 'u') ? TALLY_MODE_USER : 0) | (strchr(suffix, 'k') ? TALLY_MODE_KERNEL : 0);
        *suffix = '\0';
    }
    struct pfm pfm;
    bool found = pfm_load(&pfm) && pfm.pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT, &request) == 0;
    pfm_unload(&pfm);
    free(name);
    event->raw.type = attributes.type;
    event->raw.config = attributes.config;
    event->raw.config1 = attributes.config1;
    event->raw.config2 = attributes.config2;
    bool in_kernel = attributes.type == PERF_TYPE_SOFTWARE || attributes.type == PERF_TYPE_TRACEPOINT;
    /* The long spellings, such as ":k=1", are libpfm4's to read. */
    if (!event->modes_given && (in_kernel || !attributes.exclude_kernel)) {
        event->modes = TALLY_MODE_KERNEL | (attributes.exclude_user ? 0 : TALLY_MODE_USER);
        event->modes_given = true;
    }
    return found;
}

typedef void event_visitor(void *context, const char *name, const char *description);

static void visit_event(const struct pfm *pfm, const char *pmu, int index, event_visitor *visit, void *context) {
    pfm_event_info_t event = {.size = sizeof event};
    if (pfm->pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS) {
        return;
    }
    char name[256];
    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (pfm->pfm_get_event_attr_info(index, i, PFM_OS_PERF_EVENT, &mask) == 0 && mask.type == PFM_ATTR_UMASK) {
            snprintf(name, sizeof name, "%s::%s:%s", pmu, event.name, mask.name);
            visit(context, name, mask.desc);
            has_masks = true;
        }
    }
    if (!has_masks) {
        snprintf(name, sizeof name, "%s::%s", pmu, event.name);
        visit(context, name, event.desc);
    }
}

bool native_events_visit(event_visitor *visit, void *context, struct error *error) {
    struct pfm pfm;
    bool loaded = pfm_load(&pfm);
    for (pfm_pmu_t id = PFM_PMU_NONE; loaded && id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm.pfm_get_pmu_info(id, &pmu) == PFM_SUCCESS && pmu.is_present && pmu.type == PFM_PMU_TYPE_CORE) {
            for (int index = pmu.first_event; index >= 0; index = pfm.pfm_get_event_next(index)) {
                visit_event(&pfm, pmu.name, index, visit, context);
            }
        }
    }
    pfm_unload(&pfm);
    return loaded || fail(error, "the processor's own event names need libpfm4; run `sudo apt-get install libpfm4`");
}
