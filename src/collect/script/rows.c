#include "collect/script/rows.h"

#include "base/md5.h"
#include "profile/index.h"
#include "profile/instructions.h"
#include "profile/script.h"
#include "profile/sites.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct line_cost {
    uint64_t key; /* the function, above the line */
    uint64_t *value;
};

struct script_rows *script_rows_new(struct profile *whole) {
    struct script_rows *rows = xcalloc(1, sizeof *rows);
    struct profile *script = whole->script = profile_new_script(whole);
    rows->whole = whole;
    sh_new_arena(rows->keys);
    rows->outside = profile_add_function(script, profile_add_image(script, NO_SCRIPT, NULL, NULL), OUTSIDE_SCRIPTS, 0);
    return rows;
}

/* The same in every checkout: a file's name, with the folders of the Python package that it is in. */
static const char *short_name(const char *path) {
    const char *name = strrchr(path, '/');
    for (bool is_package = true; is_package && name > path;) {
        char *marker = xformat("%.*s/__init__.py", (int)(name - path), path);
        is_package = access(marker, F_OK) == 0;
        name = is_package ? memrchr(path, '/', name - path) : name;
        free(marker);
    }
    return name + 1;
}

/* Each image but the first is the file of the row before its own. */
static uint32_t find_image(struct script_rows *rows, const char *file) {
    struct profile *script = rows->whole->script;
    char *real = file[0] == '/' ? realpath(file, NULL) : NULL;
    const char *path = real != NULL ? real : file;
    uint32_t row = profile_file(script, path);
    if (row + 1 == arrlenu(script->images)) {
        char md5[MD5_TEXT_SIZE];
        profile_add_image(script, path[0] == '/' ? short_name(path) : path, path, NULL);
        profile_set_file_md5(script, row, real != NULL && md5_of_file(real, md5) ? md5 : NULL);
    }
    free(real);
    return row + 1;
}

uint32_t script_rows_function(struct script_rows *rows, const char *file, const char *name, uint32_t first_line) {
    struct profile *script = rows->whole->script;
    char *key = xformat("file %s", file);
    if (shgeti(rows->keys, key) < 0) {
        uint32_t image = find_image(rows, file);
        shput(rows->keys, key, image);
    }
    uint32_t image = find_keyed_row(&rows->keys, key, 0);
    uint32_t row =
        find_keyed_row(&rows->keys, xformat("%u %u %s", image, first_line, name), arrlenu(script->functions));
    return row < arrlenu(script->functions) ? row : profile_add_function(script, image, name, first_line);
}

static uint32_t function_of(const struct profile *script, uint32_t site_context) {
    return script->call_sites[script->site_contexts[site_context].site].callee;
}

static struct profile_position position_of(const struct profile *script, uint32_t function, uint32_t line) {
    return (struct profile_position){line != 0 ? script->functions[function].image - 1 : 0, line};
}

uint32_t script_rows_call(struct script_rows *rows, uint32_t parent, uint32_t line, uint32_t function) {
    struct profile *script = rows->whole->script;
    struct profile_call_site site = {.callee = function, .caller = PROFILE_NONE};
    if (parent != PROFILE_NONE) {
        site.address = line;
        site.caller = function_of(script, parent);
        site.position = position_of(script, site.caller, line);
    }
    return profile_site_context(script, parent, profile_call_site(script, &site));
}

void script_rows_charge(struct script_rows *rows, uint32_t site_context, uint32_t line, const uint64_t *cost) {
    struct profile *script = rows->whole->script;
    uint32_t function = function_of(script, site_context);
    uint64_t key = (uint64_t)function << 32 | line;
    if (hmgeti(rows->lines, key) < 0) {
        hmput(rows->lines, key, profile_new_cost(script));
    }
    profile_add_cost(script, hmget(rows->lines, key), cost);
    profile_add_cost(script, script->functions[function].cost, cost);
    profile_charge_site_context(script, site_context, 0, cost);
}

uint32_t script_rows_mix(struct script_rows *rows, uint32_t parent, const struct profile *from, uint32_t function) {
    struct profile *whole = rows->whole;
    struct profile *mixed = whole->mixed = whole->mixed != NULL ? whole->mixed : profile_new_mixed(whole);
    const struct profile_function *source = &from->functions[function];
    uint32_t row =
        find_keyed_row(&rows->keys, xformat("mixed %d %u", from == whole, function), arrlenu(mixed->functions));
    if (row == arrlenu(mixed->functions)) {
        const struct profile_image *image = &from->images[source->image];
        uint32_t copy =
            find_keyed_row(&rows->keys, xformat("image %d %u", from == whole, source->image), arrlenu(mixed->images));
        if (copy == arrlenu(mixed->images)) {
            profile_add_image(mixed, image->name, image->path, image->build_id);
            mixed->images[copy].kind = image->kind;
        }
        profile_add_function(mixed, copy, source->name, source->address);
    }
    return profile_context(mixed, parent, row);
}

void script_rows_charge_mixed(struct script_rows *rows, uint32_t context, uint64_t calls, const uint64_t *cost) {
    struct profile *mixed = rows->whole->mixed;
    mixed->contexts[context].calls += calls;
    profile_add_cost(mixed, mixed->contexts[context].cost, cost);
    profile_add_cost(mixed, mixed->functions[mixed->contexts[context].function].cost, cost);
}

/* What `part` lacks of the whole's totals. False if that is nothing. */
static bool find_rest(const struct profile *whole, struct profile *part, uint64_t *rest) {
    profile_sum_functions(part);
    for (uint32_t event = 0; event < whole->row_events; event++) {
        rest[event] = whole->events[event].total - MIN(part->events[event].total, whole->events[event].total);
    }
    return !profile_cost_is_zero(whole, rest);
}

void script_rows_finish(struct script_rows *rows) {
    struct profile *whole = rows->whole, *script = whole->script;
    uint64_t rest[PROFILE_MAX_ROW_EVENTS] = {0};
    find_rest(whole, script, rest);
    script_rows_charge(rows, script_rows_call(rows, PROFILE_NONE, 0, rows->outside), 0, rest);
    profile_sum_functions(script);
    if (whole->mixed != NULL && find_rest(whole, whole->mixed, rest)) {
        script_rows_charge_mixed(rows, script_rows_mix(rows, PROFILE_NONE, script, rows->outside), 0, rest);
        profile_sum_functions(whole->mixed);
    }
    for (size_t i = 0; i < hmlenu(rows->lines); i++) {
        uint32_t function = rows->lines[i].key >> 32, line = rows->lines[i].key;
        struct profile_instruction instruction = {.address = line, .cost = rows->lines[i].value};
        instruction_set_position(&instruction, position_of(script, function, line));
        profile_add_instruction(script, function, &instruction);
    }
}

void script_rows_free(struct script_rows *rows) {
    if (rows != NULL) {
        shfree(rows->keys);
        hmfree(rows->lines);
        free(rows);
    }
}
