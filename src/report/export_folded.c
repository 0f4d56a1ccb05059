#include "base/text.h"
#include "report/export.h"
#include "report/figures.h"

#include <inttypes.h>
#include <string.h>

/* A semicolon would start another frame. Free it. */
static char *frame_name(const char *name) {
    char *frame = text_printable(name);
    for (char *next = frame; (next = strchr(next, ';')) != NULL;) {
        *next = ':';
    }
    return frame;
}

static void write_stacks(const struct profile *profile, char *const *frames, uint32_t event, FILE *out) {
    uint32_t *stack = NULL;
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        uint64_t amount = profile->contexts[i].cost[event];
        for (uint32_t context = i; amount != 0 && context != PROFILE_NONE;
             context = profile->contexts[context].parent) {
            arrput(stack, profile->contexts[context].function);
        }
        while (arrlen(stack) > 0) {
            fputs(frames[arrpop(stack)], out);
            arrlen(stack) > 0 ? fputc(';', out) : fprintf(out, " %" PRIu64 "\n", amount);
        }
    }
    arrfree(stack);
}

/* With no call graph, a function stands on its image. */
static void write_flat(const struct profile *profile, char *const *frames, uint32_t event, FILE *out) {
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        if (function->cost[event] != 0) {
            char *image = frame_name(profile->images[function->image].name);
            fprintf(out, "%s;%s %" PRIu64 "\n", image, frames[i], function->cost[event]);
            free(image);
        }
    }
}

bool export_folded(const struct profile *profile, const struct report_options *options, FILE *out,
                   struct error *error) {
    struct figures figures;
    if (!figures_choose(&figures, profile, options, error)) {
        return false;
    }
    size_t count = arrlenu(profile->functions);
    char **frames = xcalloc(count, sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        frames[i] = frame_name(profile->functions[i].name);
    }
    (profile->contexts != NULL ? write_stacks : write_flat)(profile, frames, figures.lead, out);
    for (size_t i = 0; i < count; i++) {
        free(frames[i]);
    }
    free(frames);
    return true;
}
