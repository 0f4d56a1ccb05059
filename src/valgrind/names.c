#include "valgrind/names.h"

#include "base/memory.h"
#include "collect/exact/bounds.h"

#include <inttypes.h>
#include <string.h>

/* ---- Files ---- */

static const char *variable(const struct name_context *context, const char *name, size_t length) {
    for (char *const *entry = context->environment; *entry != NULL; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') {
            return *entry + length + 1;
        }
    }
    return NULL;
}

/* `*at` is what follows a percent sign, and is left at the last character of it. */
static bool expand(FILE *out, const char **at, const struct name_context *context, struct error *error) {
    if (**at == 'p' || **at == 'n') {
        return fprintf(out, "%u", **at == 'p' ? context->pid : context->sequence) > 0;
    }
    if (**at == '%') {
        return fputc('%', out) != EOF;
    }
    const char *end = strncmp(*at, "q{", 2) == 0 ? strchr(*at, '}') : NULL;
    if (end == NULL) {
        return fail(error, "a %% must begin %%p, %%n, %%q{VARIABLE} or %%%%");
    }
    const char *name = *at + 2, *value = variable(context, name, end - name);
    *at = end;
    return value != NULL ? fputs(value, out) != EOF : fail(error, "%.*s is not set", (int)(end - name), name);
}

char *name_of_file(const char *pattern, const struct name_context *context, struct error *error) {
    char *name = NULL;
    size_t size = 0;
    FILE *out = xmemstream(&name, &size);
    bool ok = pattern[0] != '~' || fail(error, "the shell did not expand the ~; use $HOME");
    for (const char *at = pattern; ok && *at != '\0'; at++) {
        ok = *at != '%' ? fputc(*at, out) != EOF : (at++, expand(out, &at, context, error));
    }
    fclose(out);
    ok = ok && (size != 0 || fail(error, "it is empty"));
    char *path = !ok ? NULL : name[0] == '/' ? xstrdup(name) : xformat("%s/%s", context->folder, name);
    free(name);
    if (!ok) {
        fail_within(error, "the file name '%s'", pattern);
    }
    return path;
}

/* ---- Functions ---- */

static bool is_below_main(const char *name) {
    static const char *const names[] = {"_start", "__libc_start_main", "__libc_start_call_main", "generic_start_main"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

char *name_of_function(const struct valgrind_options *options, const struct image *image,
                       const struct function *function) {
    if (function->symbol == NULL) {
        bool has_address = options->settings.mode == CG_CALLGRIND && function->kind != FUNCTION_UNKNOWN;
        return has_address ? xformat("0x%016" PRIx64, function->start) : xstrdup("???");
    }
    if (!options->shows_below_main && is_below_main(function->symbol)) {
        return xstrdup("(below main)");
    }
    return options->demangles || function->kind != FUNCTION_NAMED ? image_function_name(image, function)
                                                                  : xstrdup(function->symbol);
}

static unsigned flag_if_any(const char **patterns, const char *name, unsigned flag) {
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        if (callgrind_glob_matches(patterns[i], '\0', name)) {
            return flag;
        }
    }
    return 0;
}

static unsigned flags_of_name(const struct valgrind_options *options, char *name) {
    unsigned flags = flag_if_any(options->toggled, name, BOUND_TOGGLE) |
                     flag_if_any(options->skipped, name, BOUND_SKIP) |
                     flag_if_any(options->dumped_before, name, BOUND_DUMP_BEFORE) |
                     flag_if_any(options->dumped_after, name, BOUND_DUMP_AFTER) |
                     flag_if_any(options->zeroed_before, name, BOUND_ZERO_BEFORE);
    free(name);
    return flags;
}

void names_flag_bounds(const struct valgrind_options *options, struct image *image, uint64_t bias,
                       struct counts_hook *hooks) {
    bool names_any = options->toggled != NULL || options->skipped != NULL || options->dumped_before != NULL ||
                     options->dumped_after != NULL || options->zeroed_before != NULL;
    unsigned of_all = flag_if_any(options->skipped_objects, image_path(image), BOUND_SKIP);
    for (struct counts_hook *bound = hooks; bound < arrend(hooks); bound++) {
        if (bound->kind != HOOK_FUNCTION) {
            continue;
        }
        bound->value |= of_all;
        if (bound->value < BOUND_NUMBER || !(names_any || (bound->value & BOUND_STUB))) {
            continue;
        }
        struct function function = image_function_at(image, bound->address - bias);
        if ((bound->value & BOUND_STUB) && !bounds_is_resolver(&function)) {
            bound->value = (bound->value & ~BOUND_STUB) | (options->skips_plt ? BOUND_SKIP : 0);
        } else if (names_any) {
            bound->value |= flags_of_name(options, name_of_function(options, image, &function));
        }
    }
}
