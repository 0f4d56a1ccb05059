/* Stands in for dlopen in the static tally. glibc's would load the host's C library beside the one that is linked in,
 * which works only if they are the same version. So the libraries that tally opens on demand are linked in too, and no
 * other is found. */
#include "base/memory.h"
#include "collect/event_names_pfm.h"

#include <string.h>

#ifdef HAVE_CAPSTONE
#include "vm/capstone/library.h"
#endif

struct entry {
    const char *name;
    void *address;
};

#define X(name) {#name, name},
static const struct library {
    const char *name;
    const struct entry *entries;
} libraries[] = {
    {PFM_LIBRARY, (const struct entry[]){PFM_FUNCTIONS(X){0}}},
#ifdef HAVE_CAPSTONE
    {CAPSTONE_LIBRARY, (const struct entry[]){CAPSTONE_FUNCTIONS(X){0}}},
#endif
};
#undef X

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names */
const void *__wrap_dlopen(const char *name, int flags) {
    (void)flags;
    for (size_t i = 0; name != NULL && i < COUNT_OF(libraries); i++) {
        if (strcmp(name, libraries[i].name) == 0) {
            return libraries[i].entries;
        }
    }
    return NULL;
}

void *__wrap_dlsym(const struct entry *entries, const char *name) {
    for (; entries != NULL && entries->name != NULL; entries++) {
        if (strcmp(name, entries->name) == 0) {
            return entries->address;
        }
    }
    return NULL;
}

int __wrap_dlclose(const void *entries) {
    (void)entries;
    return 0;
}

const char *__wrap_dlerror(void) {
    return "this tally is linked statically, and loads no libraries";
}
/* NOLINTEND(bugprone-reserved-identifier) */
