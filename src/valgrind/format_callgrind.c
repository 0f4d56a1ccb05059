/* See "Callgrind Format Specification" in Valgrind's manual. */
#include "base/memory.h"
#include "valgrind/formats.h"

#include <inttypes.h>
#include <string.h>

/* Objects, files and functions share one series of numbers, but each kind defines a number for itself. */
enum name_kind { OBJECT_NAME, FILE_NAME, FUNCTION_NAME, NAME_KINDS };

struct numbered_name {
    char *key;
    bool is_defined[NAME_KINDS]; /* in this part */
};

struct writer {
    FILE *out;
    const struct heading *heading;
    const struct table *table;
    struct columns columns;
    const char *object, *own_file, *file; /* that the last lines named; the last is for costs */
    struct spot last;
    bool is_relative; /* `last` may serve as a base */
};

static void put_name(struct writer *writer, const char *label, enum name_kind kind, const char *name) {
    if (!writer->heading->options->compresses_strings) {
        put_line(writer->out, label, name);
        return;
    }
    struct numbered_name *names = *writer->heading->names;
    if (names == NULL) {
        sh_new_arena(names);
    }
    ptrdiff_t row = shgeti(names, name);
    if (row < 0) {
        row = shlen(names);
        shputs(names, (struct numbered_name){(char *)name});
    }
    fprintf(writer->out, "%s(%td)", label, row + 1);
    put_line(writer->out, names[row].is_defined[kind] ? "" : " ", names[row].is_defined[kind] ? "" : name);
    names[row].is_defined[kind] = true;
    *writer->heading->names = names;
}

static void put_function(struct writer *writer, const char *label, uint32_t function, unsigned level) {
    const char *name = writer->table->functions[function].name;
    char *recursive = level != 0 ? xformat("%s'%u", name, level + 1) : NULL;
    put_name(writer, label, FUNCTION_NAME, level != 0 ? recursive : name);
    free(recursive);
}

static void put_part_of_position(struct writer *writer, uint64_t value, uint64_t base, bool is_address) {
    enum { NEAR = 100 };
    uint64_t distance = value > base ? value - base : base - value;
    if (writer->is_relative && base != 0 && distance < NEAR) {
        fputc(distance == 0 ? '*' : value > base ? '+' : '-', writer->out);
        if (distance != 0) {
            put_number(writer->out, distance);
        }
    } else if (is_address) {
        fprintf(writer->out, "%#" PRIx64, value);
    } else {
        put_number(writer->out, value);
    }
}

static void put_position(struct writer *writer, const struct spot *spot) {
    const struct valgrind_options *options = writer->heading->options;
    if (options->dumps_instructions) {
        put_part_of_position(writer, spot->address, writer->last.address, true);
        fputs(options->dumps_lines ? " " : "", writer->out);
    }
    if (options->dumps_lines) {
        put_part_of_position(writer, spot->line, writer->last.line, false);
    }
}

static void begin_function(struct writer *writer, const struct row_key *key) {
    const struct table_function *function = &writer->table->functions[key->spot.function];
    if (writer->file != writer->own_file) {
        put_name(writer, "fe=", FILE_NAME, writer->own_file);
    }
    fputc('\n', writer->out);
    if (writer->object == NULL || strcmp(writer->object, function->object) != 0) {
        put_name(writer, "ob=", OBJECT_NAME, function->object);
    }
    if (writer->own_file != function->file) {
        put_name(writer, "fl=", FILE_NAME, function->file);
    }
    put_function(writer, "fn=", key->spot.function, key->level);
    writer->object = function->object;
    writer->own_file = writer->file = function->file;
    writer->is_relative = false;
}

static void put_call(struct writer *writer, const struct table_row *row) {
    const struct table_function *callee = &writer->table->functions[row->key.callee];
    if (strcmp(callee->object, writer->object) != 0) {
        put_name(writer, "cob=", OBJECT_NAME, callee->object);
    }
    if (callee->file != writer->file) {
        put_name(writer, "cfi=", FILE_NAME, callee->file);
    }
    put_function(writer, "cfn=", row->key.callee, row->key.callee_level);
    fprintf(writer->out, "calls=%" PRIu64 " ", row->calls);
    put_position(writer, &row->target);
    fputs(" \n", writer->out);
}

static void put_row(struct writer *writer, const struct table_row *row) {
    const struct spot *spot = &row->key.spot;
    if (spot->file != writer->file) {
        put_name(writer, spot->file == writer->own_file ? "fe=" : "fi=", FILE_NAME, spot->file);
        writer->file = spot->file;
    }
    if (row->key.callee != COUNTS_NONE) {
        put_call(writer, row);
    }
    put_position(writer, spot);
    put_columns(writer->out, &writer->columns, row->events, true);
    if (row->key.callee == COUNTS_NONE) { /* readers disagree on whether a call's line is a base */
        writer->last = *spot;
    }
    writer->is_relative = writer->heading->options->compresses_positions && writer->last.line == spot->line &&
                          writer->last.address == spot->address;
}

static void put_time_units(FILE *out, const struct counts_callgrind *settings) {
    if (settings->events >> CG_SYSCALL_TIME & 1) {
        const char *unit = settings->time_unit == 1 ? "ns" : settings->time_unit == 1000 ? "us" : "ms";
        fprintf(out, "event: sysTime : sysTime (elapsed %s)\n", unit);
    }
    if (settings->events >> CG_SYSCALL_CPU_TIME & 1) {
        fputs("event: sysCpuTime : sysCpuTime (system cpu ns)\n", out);
    }
}

static void put_heading(const struct writer *writer) {
    FILE *out = writer->out;
    const struct heading *heading = writer->heading;
    const struct valgrind_options *options = heading->options;
    if (!heading->goes_on) {
        fprintf(out, "# callgrind format\nversion: 1\ncreator: callgrind-" VALGRIND_VERSION "\npid: %u\n",
                heading->pid);
        put_line(out, "cmd:  ", heading->command);
    }
    fprintf(out, "%spart: %u\n", heading->goes_on ? "\n" : "", heading->part);
    if (heading->thread != 0) {
        fprintf(out, "thread: %u\n", heading->thread);
    }
    if (!heading->goes_on) {
        fputs("\n\n", out);
        put_caches(out, options, " ");
    }
    fprintf(out, "\ndesc: Timerange: Basic block %" PRIu64 " - %" PRIu64 "\n", heading->first_block,
            heading->first_block + writer->table->blocks);
    put_line(out, "desc: Trigger: ", writer->table->trigger);
    fprintf(out, "\npositions:%s%s\n", options->dumps_instructions ? " instr" : "",
            options->dumps_lines ? " line" : "");
    put_time_units(out, &options->settings);
    fputs("events:", out);
    put_column_names(out, &writer->columns);
    fputs("summary:", out);
    put_columns(out, &writer->columns, writer->table->totals, true);
    fputc('\n', out);
}

void format_callgrind(FILE *out, const struct heading *heading, const struct table *table) {
    struct writer writer = {out, heading, table, columns_of(heading->options)};
    for (ptrdiff_t i = 0; i < shlen(*heading->names); i++) {
        memset((*heading->names)[i].is_defined, 0, sizeof(*heading->names)->is_defined);
    }
    put_heading(&writer);
    for (size_t i = 0; i < arrlenu(table->order); i++) {
        const struct row_key *key = &table->order[i]->key, *before = i > 0 ? &table->order[i - 1]->key : NULL;
        if (before == NULL || before->spot.function != key->spot.function || before->level != key->level) {
            begin_function(&writer, key);
        }
        put_row(&writer, table->order[i]);
    }
    fputs("\ntotals:", out);
    put_columns(out, &writer.columns, table->totals, true);
}

void format_free_names(struct numbered_name **names) {
    shfree(*names);
}
