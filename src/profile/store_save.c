/* A profile is built as a database in memory and then written out, so no journal or half-made file ever exists. */
#include "base/varint.h"
#include "profile/store.h"
#include "profile/store_format.h"

#include <string.h>

/* STORE_APPLICATION_ID, in the header of the database. */
const struct output_kind profile_output = {"a profile", 68, "TALY"};

struct writer {
    const struct profile *profile;
    const char *prefix; /* of its tables' names */
    sqlite3 *database;
    sqlite3_stmt *insert;
    int field;
    int status; /* the first failure */
};

static void check(struct writer *writer, int status) {
    if (writer->status == SQLITE_OK && status != SQLITE_DONE) {
        writer->status = status;
    }
}

static void execute(struct writer *writer, char *sql) {
    check(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
    sqlite3_free(sql);
}

/* Rows go to this table from now on. With `has_cost`, its last columns are the row events, under their own names. */
static void begin_table(struct writer *writer, const char *name, const char *columns, bool has_cost) {
    sqlite3_str *sql = sqlite3_str_new(writer->database);
    sqlite3_str_appendf(sql, "CREATE TABLE %s%s (", writer->prefix, name);
    int fields = 1;
    for (const char *next = columns, *table = NULL; *next != '\0'; next++) {
        table = strncmp(next, "REFERENCES ", strlen("REFERENCES ")) == 0 ? next + strlen("REFERENCES ") : table;
        sqlite3_str_appendf(sql, "%s%c", next == table ? writer->prefix : "", *next);
        fields += *next == ',';
    }
    for (uint32_t event = 0; has_cost && event < writer->profile->row_events; event++, fields++) {
        const char *title = writer->profile->events[event].name;
        bool is_repeat = false;
        for (uint32_t earlier = 0; earlier < event; earlier++) {
            is_repeat |= sqlite3_stricmp(writer->profile->events[earlier].name, title) == 0;
        }
        sqlite3_str_appendf(sql, is_repeat ? ", \"%w#%u\" INTEGER" : ", \"%w\" INTEGER", title, event);
    }
    sqlite3_str_appendall(sql, ")");
    execute(writer, sqlite3_str_finish(sql));

    sql = sqlite3_str_new(writer->database);
    sqlite3_str_appendf(sql, "INSERT INTO %s%s VALUES (?", writer->prefix, name);
    while (--fields > 0) {
        sqlite3_str_appendall(sql, ", ?");
    }
    sqlite3_str_appendall(sql, ")");
    sqlite3_finalize(writer->insert);
    check(writer, sqlite3_prepare_v2(writer->database, sqlite3_str_value(sql), -1, &writer->insert, NULL));
    sqlite3_free(sqlite3_str_finish(sql));
}

static void put_number(struct writer *writer, uint64_t number) {
    check(writer, sqlite3_bind_int64(writer->insert, ++writer->field, (int64_t)number));
}

static void put_text(struct writer *writer, const char *text) {
    check(writer, sqlite3_bind_text(writer->insert, ++writer->field, text, -1, SQLITE_STATIC));
}

static void put_bytes(struct writer *writer, const void *bytes, size_t size) {
    check(writer, sqlite3_bind_blob64(writer->insert, ++writer->field, bytes, size, SQLITE_STATIC));
}

static void put_optional(struct writer *writer, bool is_present, uint64_t number) {
    is_present ? put_number(writer, number) : put_text(writer, NULL);
}

static void end_row(struct writer *writer, const uint64_t *cost) {
    for (uint32_t event = 0; cost != NULL && event < writer->profile->row_events; event++) {
        put_optional(writer, writer->profile->events[event].unmeasured == NULL, cost[event]);
    }
    check(writer, sqlite3_step(writer->insert));
    sqlite3_reset(writer->insert);
    writer->field = 0;
}

static void write_run(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "run", "collector TEXT, exit_code INTEGER, exit_signal INTEGER, complete INTEGER", false);
    put_text(writer, profile->collector);
    put_optional(writer, profile->exit_signal == 0 && !profile->exit_unknown, profile->exit_code);
    put_optional(writer, profile->exit_signal != 0, profile->exit_signal);
    put_number(writer, profile->complete);
    end_row(writer, NULL);

    begin_table(writer, "command", "id INTEGER PRIMARY KEY, word TEXT", false);
    for (size_t i = 0; i < arrlenu(profile->command); i++) {
        put_number(writer, i);
        put_text(writer, profile->command[i]);
        end_row(writer, NULL);
    }
    begin_table(writer, "facts", "key TEXT, value TEXT", false);
    for (size_t i = 0; i < arrlenu(profile->facts); i++) {
        put_text(writer, profile->facts[i].key);
        put_text(writer, profile->facts[i].value);
        end_row(writer, NULL);
    }
    begin_table(writer, "remarks", "kind TEXT, text TEXT", false);
    for (int kind = 0; kind < REMARK_KIND_COUNT; kind++) {
        for (size_t i = 0; i < arrlenu(profile->remarks[kind]); i++) {
            put_text(writer, store_remark_kinds[kind]);
            put_text(writer, profile->remarks[kind][i]);
            end_row(writer, NULL);
        }
    }
}

static void write_events(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "events",
                "id INTEGER PRIMARY KEY, name TEXT, source TEXT, in_rows INTEGER, total INTEGER, unit TEXT, "
                "unmeasured TEXT, counted_share REAL, period INTEGER, is_peak INTEGER",
                false);
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        const struct profile_event *event = &profile->events[i];
        put_number(writer, i);
        put_text(writer, event->name);
        put_text(writer, profile_source_names[event->source]);
        put_number(writer, i < profile->row_events);
        put_optional(writer, event->unmeasured == NULL, event->total);
        put_text(writer, event->unit);
        put_text(writer, event->unmeasured);
        check(writer, sqlite3_bind_double(writer->insert, ++writer->field, event->counted_share));
        put_optional(writer, event->period != 0, event->period);
        put_number(writer, event->is_peak);
        end_row(writer, NULL);
    }
    begin_table(writer, "event_runs", "event INTEGER REFERENCES events, total INTEGER", false);
    for (size_t i = 0; i < arrlenu(profile->events); i++) {
        for (size_t run = 0; run < arrlenu(profile->events[i].runs); run++) {
            put_number(writer, i);
            put_number(writer, profile->events[i].runs[run]);
            end_row(writer, NULL);
        }
    }
}

static void write_code(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "images", "id INTEGER PRIMARY KEY, name TEXT, path TEXT, build_id TEXT, kind TEXT", true);
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        const struct profile_image *image = &profile->images[i];
        put_number(writer, i);
        put_text(writer, image->name);
        put_text(writer, image->path);
        put_text(writer, image->build_id);
        put_text(writer, store_image_kinds[image->kind]);
        end_row(writer, image->cost);
    }
    begin_table(writer, "functions",
                "id INTEGER PRIMARY KEY, name TEXT, image INTEGER REFERENCES images, address INTEGER", true);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        put_number(writer, i);
        put_text(writer, function->name);
        put_number(writer, function->image);
        put_number(writer, function->address);
        end_row(writer, function->cost);
    }
    begin_table(writer, "aliases", "function INTEGER REFERENCES functions, name TEXT", false);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        for (size_t alias = 0; alias < arrlenu(profile->functions[i].aliases); alias++) {
            put_number(writer, i);
            put_text(writer, profile->functions[i].aliases[alias]);
            end_row(writer, NULL);
        }
    }
    begin_table(writer, "contexts",
                "id INTEGER PRIMARY KEY, parent INTEGER REFERENCES contexts, function INTEGER REFERENCES functions, "
                "call_count INTEGER",
                true);
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        put_number(writer, i);
        put_optional(writer, context->parent != PROFILE_NONE, context->parent);
        put_number(writer, context->function);
        put_number(writer, context->calls);
        end_row(writer, context->cost);
    }
}

static void write_files(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "files", "id INTEGER PRIMARY KEY, path TEXT", false);
    for (size_t i = 0; i < arrlenu(profile->files); i++) {
        put_number(writer, i);
        put_text(writer, profile->files[i].path);
        end_row(writer, NULL);
    }
    begin_table(writer, "file_hashes", "file INTEGER PRIMARY KEY REFERENCES files, md5 TEXT", false);
    for (size_t i = 0; i < arrlenu(profile->files); i++) {
        if (profile->files[i].md5 != NULL) {
            put_number(writer, i);
            put_text(writer, profile->files[i].md5);
            end_row(writer, NULL);
        }
    }
}

static void write_instructions(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "code", "function INTEGER PRIMARY KEY REFERENCES functions, packed BLOB", false);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const uint8_t *bytes = profile->functions[i].instructions.bytes;
        if (bytes != NULL) {
            put_number(writer, i);
            put_bytes(writer, bytes, arrlenu(bytes));
            end_row(writer, NULL);
        }
    }
}

/* For tables with up to millions of records, where a row for each would double the time to save and to load. */
static void write_packed(struct writer *writer, const char *table, size_t count,
                         void (*pack)(const struct profile *profile, size_t record, uint8_t **bytes)) {
    enum { ROW_SIZE = 1 << 16 };
    uint8_t *bytes = NULL;
    begin_table(writer, table, "packed BLOB", false);
    for (size_t i = 0; i < count; i++) {
        pack(writer->profile, i, &bytes);
        if (arrlen(bytes) >= ROW_SIZE || i + 1 == count) {
            put_bytes(writer, bytes, arrlenu(bytes));
            end_row(writer, NULL);
            arrclear(bytes);
        }
    }
    arrfree(bytes);
}

static void pack_numbers(uint8_t **bytes, const uint64_t *numbers, size_t count) {
    size_t room = count * VARINT_MAX_SIZE;
    uint8_t *out = arraddnptr(*bytes, room);
    for (size_t i = 0; i < count; i++) {
        out = varint_write(out, numbers[i]);
    }
    arrsetlen(*bytes, (size_t)(out - *bytes));
}

static void pack_inlined_symbol(const struct profile *profile, size_t record, uint8_t **bytes) {
    size_t size = strlen(profile->inlined_symbols[record]) + 1;
    memcpy(arraddnptr(*bytes, size), profile->inlined_symbols[record], size);
}

static void pack_inlined_call(const struct profile *profile, size_t record, uint8_t **bytes) {
    const struct profile_inlined_call *call = &profile->inlined_calls[record];
    uint64_t numbers[] = {call->site.inlined != 0 ? record + 1 - call->site.inlined : 0, call->symbol, call->site.file,
                          call->site.line};
    pack_numbers(bytes, numbers, COUNT_OF(numbers));
}

static void write_inlining(struct writer *writer, const struct profile *profile) {
    write_packed(writer, "inlined_symbols", arrlenu(profile->inlined_symbols), pack_inlined_symbol);
    write_packed(writer, "inlined_calls", arrlenu(profile->inlined_calls), pack_inlined_call);
    begin_table(writer, "code_inlining", "function INTEGER PRIMARY KEY REFERENCES functions, packed BLOB", false);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const uint8_t *bytes = profile->functions[i].instructions.inlining;
        if (bytes != NULL) {
            put_number(writer, i);
            put_bytes(writer, bytes, arrlenu(bytes));
            end_row(writer, NULL);
        }
    }
}

static void pack_site_context(const struct profile *profile, size_t record, uint8_t **bytes) {
    const struct profile_site_context *node = &profile->site_contexts[record];
    uint64_t numbers[] = {node->parent != PROFILE_NONE ? record - node->parent : 0, node->site, node->context,
                          node->calls};
    pack_numbers(bytes, numbers, COUNT_OF(numbers));
    pack_numbers(bytes, node->cost, profile->row_events);
}

static void write_corrections(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "corrections",
                "caller INTEGER REFERENCES functions, callee INTEGER REFERENCES functions, "
                "site INTEGER REFERENCES call_sites",
                true);
    for (size_t i = 0; i < hmlenu(profile->corrections); i++) {
        const struct correction_target *target = &profile->corrections[i].key;
        put_optional(writer, target->caller != PROFILE_NONE, target->caller);
        put_number(writer, target->callee);
        put_optional(writer, target->site != PROFILE_NONE, target->site);
        end_row(writer, profile->corrections[i].value);
    }
}

static void write_sites(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "call_sites",
                "id INTEGER PRIMARY KEY, caller INTEGER REFERENCES functions, callee INTEGER REFERENCES functions, "
                "address INTEGER, file INTEGER REFERENCES files, line INTEGER, within INTEGER",
                false);
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        const struct profile_call_site *site = &profile->call_sites[i];
        put_number(writer, i);
        put_optional(writer, site->caller != PROFILE_NONE, site->caller);
        put_number(writer, site->callee);
        put_optional(writer, site->address != 0, site->address);
        put_optional(writer, site->position.line != 0, site->position.file);
        put_optional(writer, site->position.line != 0, site->position.line);
        put_optional(writer, site->position.inlined != 0, site->position.inlined - 1);
        end_row(writer, NULL);
    }
    write_packed(writer, "site_contexts", arrlenu(profile->site_contexts), pack_site_context);
}

static void write_parts(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "processes", "name TEXT, pid INTEGER, parent_pid INTEGER", true);
    for (size_t i = 0; i < arrlenu(profile->processes); i++) {
        put_text(writer, profile->processes[i].name);
        put_number(writer, profile->processes[i].pid);
        put_number(writer, profile->processes[i].parent_pid);
        end_row(writer, profile->processes[i].cost);
    }
    begin_table(writer, "threads", "name TEXT, pid INTEGER, tid INTEGER", true);
    for (size_t i = 0; i < arrlenu(profile->threads); i++) {
        put_text(writer, profile->threads[i].name);
        put_number(writer, profile->threads[i].pid);
        put_number(writer, profile->threads[i].tid);
        end_row(writer, profile->threads[i].cost);
    }
    begin_table(writer, "regions", "name TEXT, entries INTEGER", true);
    for (size_t i = 0; i < arrlenu(profile->regions); i++) {
        put_text(writer, profile->regions[i].name);
        put_number(writer, profile->regions[i].entries);
        end_row(writer, profile->regions[i].cost);
    }
    begin_table(writer, "region_runs", "name TEXT", true);
    for (size_t i = 0; i < arrlenu(profile->regions); i++) {
        for (size_t run = 0; run < arrlenu(profile->regions[i].runs); run++) {
            put_text(writer, profile->regions[i].name);
            end_row(writer, profile->regions[i].runs[run]);
        }
    }
    begin_table(writer, "groups", "name TEXT", true);
    for (size_t i = 0; i < arrlenu(profile->groups); i++) {
        put_text(writer, profile->groups[i].name);
        end_row(writer, profile->groups[i].cost);
    }
}

static void write_opcodes(struct writer *writer, const struct profile *profile) {
    begin_table(writer, "opcodes", "id INTEGER PRIMARY KEY, name TEXT, executions INTEGER", true);
    for (size_t i = 0; i < arrlenu(profile->opcodes); i++) {
        put_number(writer, i);
        put_text(writer, profile->opcodes[i].name);
        put_number(writer, profile->opcodes[i].executions);
        end_row(writer, profile->opcodes[i].cost);
    }
    begin_table(writer, "opcodes_inclusive", "opcode INTEGER PRIMARY KEY REFERENCES opcodes", true);
    for (size_t i = 0; i < arrlenu(profile->opcodes); i++) {
        put_number(writer, i);
        end_row(writer, profile->opcodes[i].inclusive);
    }
    begin_table(writer, "opcode_pairs",
                "first INTEGER REFERENCES opcodes, second INTEGER REFERENCES opcodes, executions INTEGER", false);
    for (size_t i = 0; i < arrlenu(profile->opcode_pairs); i++) {
        put_number(writer, profile->opcode_pairs[i].first);
        put_number(writer, profile->opcode_pairs[i].second);
        put_number(writer, profile->opcode_pairs[i].executions);
        end_row(writer, NULL);
    }
}

static void write_tables(struct writer *writer, const struct profile *profile, const char *prefix) {
    writer->profile = profile;
    writer->prefix = prefix;
    write_run(writer, profile);
    write_events(writer, profile);
    write_code(writer, profile);
    write_parts(writer, profile);
    write_opcodes(writer, profile);
    write_files(writer, profile);
    write_instructions(writer, profile);
    write_inlining(writer, profile);
    write_sites(writer, profile);
    write_corrections(writer, profile);
}

static int serialize(sqlite3 *database, FILE *out) {
    sqlite3_int64 size;
    void *bytes = sqlite3_serialize(database, "main", &size, 0);
    if (bytes == NULL) {
        return SQLITE_NOMEM;
    }
    fwrite(bytes, 1, size, out);
    sqlite3_free(bytes);
    return SQLITE_OK;
}

bool profile_write(const struct profile *profile, FILE *out, struct error *error) {
    struct writer writer = {0};
    check(&writer, sqlite3_open_v2(":memory:", &writer.database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    execute(&writer, sqlite3_mprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; BEGIN",
                                     STORE_APPLICATION_ID, STORE_VERSION));
    write_tables(&writer, profile, "");
    if (profile->script != NULL) {
        write_tables(&writer, profile->script, STORE_SCRIPT_PREFIX);
    }
    if (profile->mixed != NULL) {
        write_tables(&writer, profile->mixed, STORE_MIXED_PREFIX);
    }
    sqlite3_finalize(writer.insert);
    execute(&writer, sqlite3_mprintf("COMMIT"));
    int status = writer.status == SQLITE_OK ? serialize(writer.database, out) : writer.status;
    sqlite3_close(writer.database);
    return status == SQLITE_OK || fail(error, "cannot save the profile: %s", sqlite3_errstr(status));
}

bool profile_save(const struct profile *profile, const char *path, struct error *error) {
    struct output output;
    return output_open(&output, path, &profile_output, error) &&
           output_finish(&output, profile_write(profile, output.stream, error), error);
}
