#include "profile/script.h"

#include "profile/own_source.h"
#include "profile/select.h"

#include <string.h>

#define SCRIPT_COLLECTOR "count --script"

static struct profile *new_inner(const struct profile *whole, const char *collector) {
    struct profile *profile = profile_new(collector, NULL);
    for (size_t i = 0; i < arrlenu(whole->command); i++) {
        arrput(profile->command, profile_text(profile, whole->command[i]));
    }
    for (uint32_t i = 0; i < whole->row_events; i++) {
        profile_add_event(profile, whole->events[i].name, whole->events[i].source);
        profile->events[i].unit = profile_text(profile, whole->events[i].unit);
    }
    return profile;
}

struct profile *profile_new_script(const struct profile *whole) {
    return new_inner(whole, SCRIPT_COLLECTOR);
}

struct profile *profile_new_mixed(const struct profile *whole) {
    return new_inner(whole, SCRIPT_COLLECTOR " --calls");
}

bool profile_is_of_scripts(const struct profile *profile) {
    return strcmp(profile->collector, SCRIPT_COLLECTOR) == 0;
}

bool profile_has_own_scripts(const struct profile *profile) {
    const struct profile *script = profile->script;
    bool found = false;
    for (uint32_t i = 0; script != NULL && script->images != NULL && !found && i < arrlenu(script->files); i++) {
        found = profile_is_own_source(script, 0, i) && script->files[i].owner == OWNER_USER;
    }
    return found;
}

bool script_function_matches(const char *pattern, const char *name) {
    bool found = pattern_matches(pattern, name);
    for (const char *rest = name; !found && (rest = strpbrk(rest, ".:#")) != NULL;) {
        found = pattern_matches(pattern, ++rest);
    }
    return found;
}
