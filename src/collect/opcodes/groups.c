/* Divides a run into the interpreter loop and named groups, by the function that each instruction is in. */
#include "collect/opcodes/run.h"

#include "base/text.h"
#include "profile/select.h"

#include <string.h>

struct group_member *opcodes_find_members(struct vm *vm) {
    struct group_member *members = NULL;
    for (const struct runtime_group *group = vm->runtime.groups; group != NULL && group->name != NULL; group++) {
        const struct symbol *table = binary_find(vm->binary, group->table, false);
        for (uint64_t offset = 0; table != NULL && offset < table->size; offset += vm->binary->pointer_size) {
            struct group_member member = {.group = group};
            if (binary_code_pointer(vm->binary, table->address + offset, &member.address)) {
                arrput(members, member);
            }
        }
    }
    arrsort(members, compare_addresses);
    return members;
}

static const struct interpreter *interpreter_of(const struct opcodes_run *run, const struct profile *profile,
                                                const struct profile_function *function) {
    const char *path = profile->images[function->image].path;
    return path != NULL ? opcodes_interpreter(run, path) : NULL;
}

/* A compiler's copies and cold parts of a function, such as `sweep.isra.0`, go with it. */
static void add_pattern(char **patterns, const char *glob) {
    char *copies = xformat("%s.*", glob);
    text_append_item(patterns, glob);
    text_append_item(patterns, copies);
    free(copies);
}

/* As the user would write it: "NAME=GLOB,...". Of a table's functions, only those that ran are named. */
static const char *spell_group(const struct opcodes_run *run, struct profile *profile,
                               const struct runtime_group *group) {
    char *patterns = NULL, *globs = arena_text(&profile->arena, group->functions);
    for (const char *glob; (glob = strsep(&globs, ",")) != NULL;) {
        add_pattern(&patterns, glob);
    }
    for (size_t i = 0; group->table != NULL && i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        const struct interpreter *interpreter = interpreter_of(run, profile, function);
        const struct group_member *members = interpreter ? interpreter->members : NULL;
        const struct group_member *member =
            members ? bsearch(&function->address, members, arrlenu(members), sizeof *members, compare_addresses) : NULL;
        if (member != NULL && member->group == group) {
            add_pattern(&patterns, function->name);
        }
    }
    const char *text = arena_format(&profile->arena, "%s=%s", group->name, patterns ? patterns : "");
    free(patterns);
    return text;
}

/* The loop's own group has no patterns, and is there to come first. */
static const char **list_groups(const struct opcodes_run *run, struct profile *profile, const char *loop_name) {
    const char **groups = NULL;
    arrput(groups, arena_format(&profile->arena, "%s=", loop_name));
    for (size_t i = 0; i < arrlenu(run->options->groups); i++) {
        arrput(groups, run->options->groups[i]);
    }
    for (size_t i = 0; i < arrlenu(run->interpreters); i++) {
        const struct vm *vm = run->interpreters[i].vm;
        for (const struct runtime_group *group = vm ? vm->runtime.groups : NULL; group && group->name; group++) {
            bool is_known =
                group->table != NULL ? run->interpreters[i].members != NULL : !run->interpreters[i].is_stripped;
            if (is_known) {
                arrput(groups, spell_group(run, profile, group));
            }
        }
    }
    return groups;
}

void opcodes_sum_groups(const struct opcodes_run *run, struct profile *profile) {
    bool is_jit = run->handlers == NULL;
    uint64_t *inside = profile_new_cost(profile);
    struct profile_function *all = profile->functions, *outside = NULL;
    for (size_t i = 0; i < arrlenu(all); i++) {
        const struct interpreter *interpreter = interpreter_of(run, profile, &all[i]);
        if (is_jit ? profile->images[all[i].image].kind == IMAGE_JIT
                   : interpreter != NULL && ranges_contain(interpreter->vm->loop, all[i].address)) {
            profile_add_cost(profile, inside, all[i].cost);
        } else {
            arrput(outside, all[i]);
        }
    }
    const char **groups = list_groups(run, profile, is_jit ? "JIT code" : "loop");
    profile->functions = outside;
    profile_sum_groups(profile, groups, arrlenu(groups));
    profile->functions = all;
    profile_add_cost(profile, profile->groups[0].cost, inside);
    arrfree(groups);
    arrfree(outside);
}
