#include "base/varint.h"
#include "profile/corrections.h"
#include "profile/instructions.h"
#include "profile/script.h"
#include "profile/sites.h"
#include "profile/store.h"
#include "profile/store_format.h"

#include <string.h>
#include <sys/stat.h>

struct reader {
    struct profile *profile;
    sqlite3_stmt *select;
    int field, fields;
    bool damaged;
};

static bool is_null(const struct reader *reader) {
    return sqlite3_column_type(reader->select, reader->field) == SQLITE_NULL;
}

/* NULL is 0. */
static uint64_t get_number(struct reader *reader) {
    sqlite3_value *value = sqlite3_column_value(reader->select, reader->field); /* one lookup, for millions of rows */
    int type = sqlite3_value_type(value);
    reader->damaged |= reader->field++ >= reader->fields || (type != SQLITE_NULL && type != SQLITE_INTEGER);
    return sqlite3_value_int64(value);
}

/* Good until the next row. */
static const char *get_optional_text(struct reader *reader) {
    return (const char *)sqlite3_column_text(reader->select, reader->field++);
}

static const char *get_text(struct reader *reader) {
    const char *text = get_optional_text(reader);
    reader->damaged |= text == NULL;
    return text != NULL ? text : "";
}

/* A reference to one of `count` rows. Use it only if the reader is still undamaged. */
static uint32_t get_index(struct reader *reader, size_t count) {
    reader->damaged |= is_null(reader);
    uint64_t index = get_number(reader);
    reader->damaged |= index >= count;
    return index;
}

/* The same, with PROFILE_NONE for NULL. */
static uint32_t get_optional_index(struct reader *reader, size_t count) {
    if (is_null(reader)) {
        reader->field++;
        return PROFILE_NONE;
    }
    return get_index(reader, count);
}

static int get_choice(struct reader *reader, const char *const *names, int count) {
    const char *text = get_text(reader);
    for (int i = 0; i < count; i++) {
        if (strcmp(names[i], text) == 0) {
            return i;
        }
    }
    reader->damaged = true;
    return 0;
}

/* Rows are numbered from 0 with no gaps, so a lost row cannot go unseen. */
static void expect_id(struct reader *reader, size_t id) {
    reader->damaged |= get_number(reader) != id;
}

static void get_cost(struct reader *reader, uint64_t *cost) {
    for (uint32_t event = 0; event < reader->profile->row_events; event++) {
        cost[event] += get_number(reader);
    }
}

static void read_run(struct reader *reader, struct profile *profile) {
    profile->collector = profile_text(profile, get_text(reader));
    bool has_code = !is_null(reader);
    profile->exit_code = (int)get_number(reader);
    profile->exit_signal = (uint8_t)get_number(reader);
    profile->exit_unknown = !has_code && profile->exit_signal == 0;
    profile->complete = get_number(reader) != 0;
}

static void read_word(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->command));
    arrput(profile->command, profile_text(profile, get_text(reader)));
}

static void read_fact(struct reader *reader, struct profile *profile) {
    const char *key = get_text(reader);
    profile_set_fact(profile, key, get_text(reader));
}

static void read_remark(struct reader *reader, struct profile *profile) {
    int kind = get_choice(reader, store_remark_kinds, REMARK_KIND_COUNT);
    profile_remark(profile, kind, "%s", get_text(reader));
}

static void read_event(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->events));
    const char *name = get_text(reader);
    int source = get_choice(reader, profile_source_names, SOURCE_COUNT);
    profile->has_rows |= get_number(reader) == 0;
    profile_add_event(profile, name, source);
    struct profile_event *event = &arrlast(profile->events);
    event->total = get_number(reader);
    event->unit = profile_text(profile, get_optional_text(reader));
    event->unmeasured = profile_text(profile, get_optional_text(reader));
    event->counted_share = sqlite3_column_double(reader->select, reader->field++);
    event->period = get_number(reader);
    event->is_peak = get_number(reader) != 0;
}

static void read_event_run(struct reader *reader, struct profile *profile) {
    uint32_t event = get_index(reader, arrlenu(profile->events));
    if (!reader->damaged) {
        arrput(profile->events[event].runs, get_number(reader));
    }
}

static void read_image(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->images));
    const char *name = get_text(reader);
    const char *path = get_optional_text(reader);
    profile_add_image(profile, name, path, get_optional_text(reader));
    arrlast(profile->images).kind = get_choice(reader, store_image_kinds, IMAGE_KIND_COUNT);
    get_cost(reader, arrlast(profile->images).cost);
}

static void read_function(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->functions));
    const char *name = get_text(reader);
    uint32_t image = get_index(reader, arrlenu(profile->images));
    profile_add_function(profile, image, name, get_number(reader));
    get_cost(reader, arrlast(profile->functions).cost);
}

static void read_alias(struct reader *reader, struct profile *profile) {
    uint32_t function = get_index(reader, arrlenu(profile->functions));
    const char *name = get_text(reader);
    if (!reader->damaged) {
        profile_add_alias(profile, function, name);
    }
}

static void read_context(struct reader *reader, struct profile *profile) {
    size_t id = arrlenu(profile->contexts);
    expect_id(reader, id);
    uint32_t parent = get_optional_index(reader, id);
    uint32_t function = get_index(reader, arrlenu(profile->functions));
    if (!reader->damaged) {
        uint32_t context = profile_context(profile, parent, function);
        profile->contexts[context].calls = get_number(reader);
        get_cost(reader, profile->contexts[context].cost);
    }
}

static void read_process(struct reader *reader, struct profile *profile) {
    const char *name = get_text(reader);
    uint32_t pid = get_number(reader);
    profile_add_process(profile, pid, get_number(reader), name);
    get_cost(reader, arrlast(profile->processes).cost);
}

static void read_thread(struct reader *reader, struct profile *profile) {
    const char *name = get_text(reader);
    uint32_t pid = get_number(reader);
    profile_add_thread(profile, pid, get_number(reader), name);
    get_cost(reader, arrlast(profile->threads).cost);
}

static void read_region(struct reader *reader, struct profile *profile) {
    uint32_t region = profile_region(profile, get_text(reader));
    profile->regions[region].entries += get_number(reader);
    get_cost(reader, profile->regions[region].cost);
}

static void read_region_run(struct reader *reader, struct profile *profile) {
    uint32_t region = profile_find_region(profile, get_text(reader));
    reader->damaged |= region == PROFILE_NONE;
    if (!reader->damaged) {
        arrput(profile->regions[region].runs, profile_new_cost(profile));
        get_cost(reader, arrlast(profile->regions[region].runs));
    }
}

static void read_group(struct reader *reader, struct profile *profile) {
    uint32_t group = profile_group(profile, get_text(reader));
    get_cost(reader, profile->groups[group].cost);
}

static void read_opcode(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->opcodes));
    uint32_t opcode = profile_opcode(profile, get_text(reader));
    profile->opcodes[opcode].executions += get_number(reader);
    get_cost(reader, profile->opcodes[opcode].cost);
}

static void read_opcode_inclusive(struct reader *reader, struct profile *profile) {
    uint32_t opcode = get_index(reader, arrlenu(profile->opcodes));
    if (!reader->damaged) {
        get_cost(reader, profile->opcodes[opcode].inclusive);
    }
}

static void read_opcode_pair(struct reader *reader, struct profile *profile) {
    uint32_t first = get_index(reader, arrlenu(profile->opcodes));
    uint32_t pair = profile_opcode_pair(profile, first, get_index(reader, arrlenu(profile->opcodes)));
    profile->opcode_pairs[pair].executions += get_number(reader);
}

static void read_file(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->files));
    profile_file(profile, get_text(reader));
}

static void read_file_hash(struct reader *reader, struct profile *profile) {
    uint32_t file = get_index(reader, arrlenu(profile->files));
    if (!reader->damaged) {
        profile_set_file_md5(profile, file, get_text(reader));
    }
}

/* Unpacking checks the bytes. */
static void get_packed(struct reader *reader, uint8_t **packed) {
    const void *bytes = sqlite3_column_blob(reader->select, reader->field);
    size_t size = sqlite3_column_bytes(reader->select, reader->field);
    if (size > 0) {
        memcpy(arraddnptr(*packed, size), bytes, size);
    }
}

static void read_code(struct reader *reader, struct profile *profile) {
    uint32_t function = get_index(reader, arrlenu(profile->functions));
    if (!reader->damaged) {
        get_packed(reader, &profile->functions[function].instructions.bytes);
    }
}

static void read_code_inlining(struct reader *reader, struct profile *profile) {
    uint32_t function = get_index(reader, arrlenu(profile->functions));
    if (!reader->damaged) {
        get_packed(reader, &profile->functions[function].instructions.inlining);
    }
}

static struct profile_position get_position(struct reader *reader) {
    uint32_t file = get_optional_index(reader, arrlenu(reader->profile->files));
    uint32_t line = get_number(reader);
    reader->damaged |= (file == PROFILE_NONE) != (line == 0);
    return (struct profile_position){line != 0 ? file : 0, line,
                                     get_optional_index(reader, arrlenu(reader->profile->inlined_calls)) + 1};
}

/* Reads the records of a row. `unpack` moves past one, and returns whether it is valid. */
static void get_records(struct reader *reader,
                        bool (*unpack)(struct profile *profile, const uint8_t **in, const uint8_t *end)) {
    const uint8_t *in = sqlite3_column_blob(reader->select, 0);
    reader->damaged |= in == NULL;
    for (const uint8_t *end = in != NULL ? in + sqlite3_column_bytes(reader->select, 0) : NULL;
         !reader->damaged && in != end;) {
        reader->damaged = !unpack(reader->profile, &in, end);
    }
}

static bool unpack_inlined_symbol(struct profile *profile, const uint8_t **in, const uint8_t *end) {
    const uint8_t *zero = memchr(*in, '\0', end - *in);
    if (zero != NULL) {
        arrput(profile->inlined_symbols, profile_text(profile, (const char *)*in));
        *in = zero + 1;
    }
    return zero != NULL;
}

static void read_inlined_symbols(struct reader *reader, struct profile *profile) {
    (void)profile;
    get_records(reader, unpack_inlined_symbol);
}

static bool unpack_inlined_call(struct profile *profile, const uint8_t **in, const uint8_t *end) {
    uint64_t distance, symbol, file, line;
    size_t id = arrlenu(profile->inlined_calls);
    if (!varint_read(in, end, &distance) || !varint_read(in, end, &symbol) || !varint_read(in, end, &file) ||
        !varint_read(in, end, &line) || distance > id || symbol >= arrlenu(profile->inlined_symbols) ||
        line > UINT32_MAX || file >= (line != 0 ? arrlenu(profile->files) : 1)) {
        return false;
    }
    arrput(profile->inlined_calls,
           ((struct profile_inlined_call){symbol, {file, line, distance != 0 ? id + 1 - distance : 0}}));
    return true;
}

static void read_inlined_calls(struct reader *reader, struct profile *profile) {
    (void)profile;
    get_records(reader, unpack_inlined_call);
}

static void read_call_site(struct reader *reader, struct profile *profile) {
    expect_id(reader, arrlenu(profile->call_sites));
    struct profile_call_site site = {.caller = get_optional_index(reader, arrlenu(profile->functions))};
    site.callee = get_index(reader, arrlenu(profile->functions));
    site.address = get_number(reader);
    site.position = get_position(reader);
    arrput(profile->call_sites, site);
}

/* Whether it is a part of its context, and its site leads there from its parent. */
static bool site_context_fits(const struct profile *profile, const struct profile_site_context *node) {
    const struct profile_call_site *site = &profile->call_sites[node->site];
    const struct profile_context *context = &profile->contexts[node->context];
    uint32_t above = node->parent != PROFILE_NONE ? profile->site_contexts[node->parent].context : PROFILE_NONE;
    uint32_t caller = above != PROFILE_NONE ? profile->contexts[above].function : PROFILE_NONE;
    return site->callee == context->function && site->caller == caller && context->parent == above;
}

static bool unpack_site_context(struct profile *profile, const uint8_t **in, const uint8_t *end) {
    uint64_t distance, site, context, calls;
    size_t id = arrlenu(profile->site_contexts);
    if (!varint_read(in, end, &distance) || !varint_read(in, end, &site) || !varint_read(in, end, &context) ||
        !varint_read(in, end, &calls) || distance > id || site >= arrlenu(profile->call_sites) ||
        context >= arrlenu(profile->contexts)) {
        return false;
    }
    struct profile_site_context node = {distance != 0 ? id - distance : PROFILE_NONE, site, context, calls,
                                        profile_new_cost(profile)};
    bool ok = site_context_fits(profile, &node);
    for (uint32_t event = 0; ok && event < profile->row_events; event++) {
        ok = varint_read(in, end, &node.cost[event]);
    }
    arrput(profile->site_contexts, node);
    return ok;
}

static void read_site_contexts(struct reader *reader, struct profile *profile) {
    (void)profile;
    get_records(reader, unpack_site_context);
}

/* Call sites are read only with the instructions. */
static void read_correction(struct reader *reader, struct profile *profile) {
    struct correction_target target = {get_optional_index(reader, arrlenu(profile->functions))};
    target.callee = get_index(reader, arrlenu(profile->functions));
    target.site = get_optional_index(reader, profile->call_sites != NULL ? arrlenu(profile->call_sites) : PROFILE_NONE);
    if (!reader->damaged && (target.site == PROFILE_NONE || profile->call_sites != NULL)) {
        get_cost(reader, profile_correction(profile, target));
    }
}

/* A table comes after those that it refers to. */
static const struct {
    const char *name;
    void (*read_row)(struct reader *reader, struct profile *profile);
    bool is_instructions;
    bool is_optional; /* older files lack it */
} tables[] = {
    {.name = "run", read_run},
    {.name = "command", read_word},
    {.name = "facts", read_fact},
    {.name = "remarks", read_remark},
    {.name = "events", read_event},
    {.name = "event_runs", read_event_run},
    {.name = "images", read_image},
    {.name = "functions", read_function},
    {.name = "aliases", read_alias, .is_optional = true},
    {.name = "contexts", read_context},
    {.name = "processes", read_process},
    {.name = "threads", read_thread},
    {.name = "regions", read_region},
    {.name = "region_runs", read_region_run, .is_optional = true},
    {.name = "groups", read_group},
    {.name = "opcodes", read_opcode},
    {.name = "opcodes_inclusive", read_opcode_inclusive},
    {.name = "opcode_pairs", read_opcode_pair},
    {.name = "files", read_file, true},
    {.name = "file_hashes", read_file_hash, true, .is_optional = true},
    {.name = "code", read_code, true},
    {.name = "inlined_symbols", read_inlined_symbols, true, .is_optional = true},
    {.name = "inlined_calls", read_inlined_calls, true, .is_optional = true},
    {.name = "code_inlining", read_code_inlining, true, .is_optional = true},
    {.name = "call_sites", read_call_site, true, .is_optional = true},
    {.name = "site_contexts", read_site_contexts, true, .is_optional = true},
    {.name = "corrections", read_correction, .is_optional = true},
};

static bool has_table(sqlite3 *database, const char *prefix, const char *name) {
    char *whole = xformat("%s%s", prefix, name);
    int status = sqlite3_table_column_metadata(database, NULL, whole, NULL, NULL, NULL, NULL, NULL, NULL);
    free(whole);
    return status != SQLITE_ERROR;
}

static bool read_table(sqlite3 *database, const char *prefix, size_t table, struct profile *profile,
                       struct error *error) {
    if (tables[table].is_optional && !has_table(database, prefix, tables[table].name)) {
        return true;
    }
    struct reader reader = {.profile = profile};
    char *sql = xformat("SELECT * FROM %s%s ORDER BY rowid", prefix, tables[table].name);
    int status = sqlite3_prepare_v2(database, sql, -1, &reader.select, NULL);
    free(sql);
    reader.fields = sqlite3_column_count(reader.select);
    while (status == SQLITE_OK && !reader.damaged && (status = sqlite3_step(reader.select)) == SQLITE_ROW) {
        reader.field = 0;
        tables[table].read_row(&reader, profile);
        status = SQLITE_OK;
    }
    bool ok = reader.damaged ? fail(error, "a row of its table %s%s is not valid", prefix, tables[table].name)
                             : status == SQLITE_DONE || fail(error, "%s", sqlite3_errmsg(database));
    sqlite3_finalize(reader.select);
    return ok;
}

static bool site_contexts_add_up(const struct profile *profile) {
    uint64_t parts[PROFILE_MAX_ROW_EVENTS] = {0}, wholes[PROFILE_MAX_ROW_EVENTS] = {0};
    for (size_t i = 0; i < arrlenu(profile->site_contexts); i++) {
        profile_add_cost(profile, parts, profile->site_contexts[i].cost);
    }
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        profile_add_cost(profile, wholes, profile->contexts[i].cost);
    }
    return memcmp(parts, wholes, sizeof parts) == 0;
}

/* SQLite has no checksums, but a count that changed no longer adds up. */
static bool check_sums(const struct profile *profile, struct error *error) {
    if (profile->collector == NULL || profile->events == NULL) {
        return fail(error, "it has no run or no events");
    }
    if (profile->row_events == 0 && (profile->images || profile->threads || profile->processes || profile->regions ||
                                     profile->groups || profile->opcodes)) {
        return fail(error, "its rows have no events");
    }
    uint64_t sums[PROFILE_MAX_ROW_EVENTS] = {0};
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        profile_add_cost(profile, sums, profile->functions[i].cost);
    }
    for (uint32_t event = 0; profile->images != NULL && event < profile->row_events; event++) {
        if (sums[event] != profile->events[event].total) {
            return fail(error, "the %s of its functions do not add up to its total", profile->events[event].name);
        }
    }
    return profile->site_contexts == NULL || site_contexts_add_up(profile) ||
           fail(error, "its call sites do not add up to its contexts");
}

/* The first bytes of every SQLite file; numbers are big-endian. */
struct file_header {
    char magic[16];
    uint8_t page_size[2], unused[10], page_count[4], unused_too[28], user_version[4], vacuum[4], application_id[4];
};

static uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) {
        value = value << 8 | bytes[i];
    }
    return value;
}

static bool check_header(const char *path, const struct file_header *header, uint64_t size, struct error *error) {
    static const char magic[] = "SQLite format 3";
    if (size == 0) {
        return fail(error, "%s is empty, not a profile", path);
    }
    if (memcmp(header->magic, magic, size < sizeof magic ? size : sizeof magic) != 0) {
        return fail(error, "%s is not a tally profile%s; profiles are saved with -o", path,
                    header->magic[0] == '{' ? " (it looks like JSON)" : "");
    }
    if (size < sizeof *header) {
        return fail(error, "%s is truncated", path);
    }
    if (big_endian(header->application_id, 4) == STORE_SUITE_ID) {
        return fail(error, "%s holds a suite's results, not one profile; choose a benchmark with --benchmark NAME",
                    path);
    }
    if (big_endian(header->application_id, 4) != STORE_APPLICATION_ID) {
        return fail(error, "%s is an SQLite database, but not a tally profile", path);
    }
    unsigned version = big_endian(header->user_version, 4);
    if (version != STORE_VERSION) {
        return fail(error, "%s has format %u, and this tally reads format %d%s", path, version, STORE_VERSION,
                    version > STORE_VERSION ? "; use a newer tally" : "");
    }
    uint64_t whole = big_endian(header->page_size, 2) * big_endian(header->page_count, 4);
    return size >= whole || fail(error, "%s is truncated: it has %llu of its %llu bytes", path,
                                 (unsigned long long)size, (unsigned long long)whole);
}

/* SQLite itself would take an empty file for an empty database, and would not say why it refuses others. */
static bool check_file(const char *path, struct error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        return fail(error, "%s is %s, not a profile", path,
                    S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
    }
    FILE *file = fopen(path, "r");
    if (file == NULL) {
        return fail(error, "cannot read %s: %m", path);
    }
    struct file_header header = {0};
    size_t size = fread(&header, 1, sizeof header, file);
    fclose(file);
    return check_header(path, &header, size < sizeof header ? size : (uint64_t)status.st_size, error);
}

static bool read_tables(sqlite3 *database, const char *prefix, bool with_instructions, struct profile *profile,
                        struct error *error) {
    bool ok = true;
    profile->is_outline = !with_instructions;
    for (size_t i = 0; ok && i < COUNT_OF(tables); i++) {
        ok = (tables[i].is_instructions && !with_instructions) || read_table(database, prefix, i, profile, error);
    }
    ok = ok && check_sums(profile, error);
    if (ok && with_instructions) {
        profile_supply_sites(profile);
    }
    return ok;
}

/* Reads one of the profiles of profile/script.h, if it is there. Lines are few, so they are always read. */
static bool read_inner(sqlite3 *database, const char *prefix, const struct profile *whole, struct profile **inner,
                       struct error *error) {
    if (!has_table(database, prefix, "run")) {
        return true;
    }
    struct profile *profile = *inner = profile_new(NULL, NULL);
    if (!read_tables(database, prefix, true, profile, error)) {
        return false;
    }
    bool fits = profile_is_of_scripts(profile) == (profile == whole->script) && whole->script != NULL &&
                profile->row_events == whole->row_events && profile->contexts != NULL;
    for (uint32_t i = 0; fits && i < whole->row_events; i++) {
        fits = profile_events_alike(&profile->events[i], &whole->events[i]);
    }
    return fits || fail(error, "the costs of its scripts are not of its own events");
}

/* Closes the database. `status` is that of opening it. */
static struct profile *read_database(sqlite3 *database, int status, bool with_instructions, struct error *error) {
    struct profile *profile = profile_new(NULL, NULL);
    bool ok = status == SQLITE_OK || fail(error, "%s", sqlite3_errmsg(database));
    if (ok) {
        store_distrust(database);
    }
    ok = ok && read_tables(database, "", with_instructions, profile, error) &&
         read_inner(database, STORE_SCRIPT_PREFIX, profile, &profile->script, error) &&
         read_inner(database, STORE_MIXED_PREFIX, profile, &profile->mixed, error);
    sqlite3_close(database);
    if (!ok) {
        profile_free(profile);
        return NULL;
    }
    return profile;
}

struct profile *profile_load(const char *path, bool with_instructions, struct error *error) {
    if (!check_file(path, error)) {
        return NULL;
    }
    sqlite3 *database;
    int status = store_open(path, &database);
    struct profile *profile = read_database(database, status, with_instructions, error);
    if (profile == NULL) {
        fail_within(error, "%s is damaged", path);
    }
    return profile;
}

struct profile *profile_read(const void *bytes, size_t size, bool with_instructions, struct error *error) {
    struct file_header header = {0};
    if (size > 0) {
        memcpy(&header, bytes, size < sizeof header ? size : sizeof header);
    }
    if (!check_header("its profile", &header, size, error)) {
        return NULL;
    }
    sqlite3 *database;
    int status = sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK) {
        status = sqlite3_deserialize(database, "main", (void *)bytes, size, size, SQLITE_DESERIALIZE_READONLY);
    }
    return read_database(database, status, with_instructions, error);
}
