/* An annotated function as tables and as JSON. */
#include "base/text.h"
#include "profile/inlining.h"
#include "profile/script.h"
#include "report/annotate.h"
#include "report/figures.h"

#include <inttypes.h>

struct table_plan {
    const struct annotation *annotation;
    const struct figures *figures;
    bool is_data;
};

static struct table *begin_table(const struct table_plan *plan, struct document *document) {
    struct table *table = document_table(document);
    for (size_t i = 0; i < plan->figures->count; i++) {
        const struct figure *figure = &plan->figures->columns[i];
        bool is_lead = figure->event == plan->figures->lead;
        table_column(table, figure_title(figure, plan->annotation->profile), is_lead ? COLUMN_NUMBER : COLUMN_OPTIONAL);
        if (is_lead) {
            table_column(table, "share", COLUMN_NUMBER);
        }
    }
    return table;
}

/* Zeros are left out, so that the work stands out. `cost` may be NULL. */
static void add_cost(const struct table_plan *plan, const uint64_t *cost, bool is_own, struct table *table) {
    const struct profile *profile = plan->annotation->profile;
    for (size_t i = 0; i < plan->figures->count; i++) {
        const struct figure *figure = &plan->figures->columns[i];
        bool is_shown = cost != NULL && (figure->rate != NULL || cost[figure->event] != 0 || plan->is_data);
        is_shown ? figure_add_cell(figure, profile, cost, table) : table_blank(table);
        if (figure->event == plan->figures->lead) {
            uint64_t whole = profile->functions[plan->annotation->function].cost[figure->event];
            is_shown &&is_own ? table_percent(table, (double)cost[figure->event], (double)whole) : table_blank(table);
        }
    }
}

static void add_gap(struct table *table) {
    for (size_t i = 0; i < arrlenu(table->columns); i++) {
        (table->columns[i].flags & COLUMN_NAME) == COLUMN_NAME && !(table->columns[i].flags & COLUMN_DIM)
            ? table_text(table, "…")
            : table_blank(table);
    }
}

/* Calls have no share, since the function's own cost does not hold them. Those that cost next to nothing beside the
 * line's costliest are left out. */
static void add_calls(const struct table_plan *plan, const struct annotated_line *line, struct table *table) {
    enum { ALWAYS_SHOWN = 3, LEAST_PART = 100 };
    uint32_t lead = plan->figures->lead;
    for (const struct annotated_call *call = line->calls; call < line->calls + line->call_count; call++) {
        if (call - line->calls >= ALWAYS_SHOWN && call->cost[lead] < line->calls->cost[lead] / LEAST_PART) {
            continue;
        }
        char count[COUNT_TEXT_SIZE];
        add_cost(plan, call->cost, false, table);
        table_blank(table);
        table_format(table, "→ %s%s%s%s%s", call->count != 0 ? text_count(call->count, count) : "",
                     call->count != 0 ? " × " : "", call->short_name, call->is_inlined ? " (inlined)" : "",
                     call->is_recursive ? " (recursive)" : "");
        if (call->image != NULL) {
            table_link(table, call->name, call->image);
        }
    }
}

static void add_source(const struct table_plan *plan, struct document *document) {
    const struct annotated_line *lines = plan->annotation->lines;
    struct table *table = NULL;
    for (size_t i = 0; i < arrlenu(lines); i++) {
        if (i == 0 || lines[i].file != lines[i - 1].file) {
            table = begin_table(plan, document);
            table_column(table, "line", COLUMN_DIM);
            table_column(table, plan->annotation->profile->files[lines[i].file].path, COLUMN_NAME);
        } else if (lines[i].line != lines[i - 1].line + 1 && lines[i].text != NULL) {
            add_gap(table);
        }
        add_cost(plan, lines[i].cost, true, table);
        table_format(table, "%u", lines[i].line);
        table_text(table, lines[i].text);
        add_calls(plan, &lines[i], table);
    }
}

/* For programs, all functions share one table, and each row names its own. */
static struct table *begin_assembly(const struct table_plan *plan, struct document *document) {
    for (size_t i = 0; plan->is_data && i < arrlenu(document->blocks); i++) {
        if (document->blocks[i].table != NULL) {
            return document->blocks[i].table;
        }
    }
    struct table *table = begin_table(plan, document);
    table_column(table, "address", COLUMN_DIM);
    table_column(table, plan->annotation->lines != NULL || plan->is_data ? "line" : "", COLUMN_PATH | COLUMN_DIM);
    table_column(table, "instruction", COLUMN_NAME);
    if (plan->is_data) {
        table_column(table, "function", COLUMN_NAME);
        table_column(table, "image", COLUMN_NAME);
    }
    return table;
}

static void add_assembly(const struct table_plan *plan, struct document *document) {
    const struct annotation *annotation = plan->annotation;
    const struct profile_instruction *rows = annotation->instructions.rows;
    const struct profile_function *function = &annotation->profile->functions[annotation->function];
    struct table *table = begin_assembly(plan, document);
    bool marks_gaps = !plan->is_data && annotation->profile->events[plan->figures->lead].source != SOURCE_SAMPLED;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        if (i > 0 && marks_gaps && rows[i].address > rows[i - 1].address + rows[i - 1].size) {
            add_gap(table);
        }
        add_cost(plan, rows[i].cost, true, table);
        table_format(table, "0x%" PRIx64, rows[i].address);
        bool is_repeat =
            i > 0 && !plan->is_data && rows[i].line == rows[i - 1].line && rows[i].file == rows[i - 1].file;
        rows[i].line == 0 || is_repeat
            ? table_blank(table)
            : table_format(table, "%s:%u", text_file_name(annotation->profile->files[rows[i].file].path), rows[i].line);
        table_text(table, annotation->assembly[i]);
        if (annotation->targets[i] != NULL) {
            table_link(table, annotation->targets[i], annotation->profile->images[function->image].name);
        }
        if (plan->is_data) {
            table_text(table, function->name);
            table_text(table, annotation->profile->images[function->image].name);
        }
    }
}

/* Where there is no assembly to show what the lines leave out. */
static void add_lineless(const struct table_plan *plan, struct document *document) {
    const struct annotation *annotation = plan->annotation;
    uint32_t event = plan->figures->lead;
    uint64_t rest = annotation->profile->functions[annotation->function].cost[event];
    for (size_t i = 0; i < arrlenu(annotation->lines); i++) {
        rest -= annotation->lines[i].cost != NULL ? annotation->lines[i].cost[event] : 0;
    }
    if (rest != 0 && annotation->lines != NULL) {
        char buffer[COUNT_TEXT_SIZE];
        document_add(document, BLOCK_NOTE, "%s more are on no line shown.", text_count(rest, buffer));
    }
}

void annotation_add_to_document(const struct annotation *annotation, const struct figures *figures, bool is_data,
                                struct document *document) {
    const struct profile *profile = annotation->profile;
    const struct profile_function *function = &profile->functions[annotation->function];
    const struct profile_event *lead = &profile->events[figures->lead];
    struct table_plan plan = {annotation, figures, is_data};
    char part[COUNT_TEXT_SIZE];
    char whole[COUNT_TEXT_SIZE];
    document_add(document, BLOCK_HEADING, "%s in %s", function->name, profile->images[function->image].name);
    document_add(document, BLOCK_LINE, "%s of the %s %s (%s). Shares are of this function.%s",
                 text_count(function->cost[figures->lead], part), text_count(lead->total, whole), lead->name,
                 profile_source_names[lead->source], figures_caveat(figures, profile));
    if (annotation->lines == NULL) {
        document_add(document, BLOCK_NOTE,
                     "It has no source lines: build it with -g, or install its debug file, and run it again.");
    }
    if (!is_data) {
        add_source(&plan, document);
    }
    is_data || !(profile_is_of_ir(profile) || profile_is_of_scripts(profile)) ? add_assembly(&plan, document)
                                                                              : add_lineless(&plan, document);
}

static void write_place(struct json *json, const struct profile *profile, uint32_t file, uint32_t line) {
    json_text(json, "file", line != 0 ? profile->files[file].path : NULL);
    line != 0 ? json_count(json, "line", line) : json_null(json, "line");
}

static void write_in_calls(struct json *json, const struct profile *profile, const uint64_t *cost) {
    if (cost != NULL) {
        json_begin_object(json, "in_calls");
        report_json_cost(json, profile, cost);
        json_end_object(json);
    }
}

/* From the innermost call outward. */
static void write_chain(struct json *json, const struct profile *profile, struct profile_position position) {
    json_begin_array(json, "inlined");
    for (const struct profile_inlined_call *call; (call = profile_call_around(profile, position)) != NULL;) {
        position = call->site;
        json_begin_object(json, NULL);
        json_text(json, "name", profile_inlined_name(profile, profile_inlined_callee(profile, call)));
        write_place(json, profile, position.file, position.line);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_instruction(struct json *json, const struct annotation *annotation, size_t index) {
    const struct profile_instruction *row = &annotation->instructions.rows[index];
    char bytes[2 * PROFILE_MAX_CODE_SIZE + 1] = "";
    for (size_t i = 0; i < row->size; i++) {
        snprintf(bytes + 2 * i, 3, "%02x", row->code[i]);
    }
    json_begin_object(json, NULL);
    json_count(json, "address", row->address);
    json_text(json, "bytes", bytes);
    json_text(json, "text", annotation->assembly[index]);
    write_place(json, annotation->profile, row->file, row->line);
    report_json_cost(json, annotation->profile, row->cost);
    write_in_calls(json, annotation->profile, annotation_in_calls(annotation, row->address));
    if (row->inlined != 0) {
        write_chain(json, annotation->profile, instruction_position(row));
    }
    json_end_object(json);
}

static void write_callees(struct json *json, const struct profile *profile, const struct annotated_line *line) {
    uint64_t sum[PROFILE_MAX_ROW_EVENTS] = {0};
    json_begin_array(json, "callees");
    for (const struct annotated_call *call = line->calls; call < line->calls + line->call_count; call++) {
        json_begin_object(json, NULL);
        json_text(json, "name", call->name);
        json_bool(json, "inlined", call->is_inlined);
        call->is_inlined ? json_null(json, "call_count") : json_count(json, "call_count", call->count);
        report_json_cost(json, profile, call->cost);
        json_end_object(json);
        profile_add_cost(profile, sum, call->cost);
    }
    json_end_array(json);
    write_in_calls(json, profile, sum);
}

void annotation_write_json(const struct annotation *annotation, struct json *json) {
    const struct profile *profile = annotation->profile;
    const struct profile_function *function = &profile->functions[annotation->function];
    json_begin_object(json, NULL);
    json_text(json, "name", function->name);
    json_text(json, "image", profile->images[function->image].name);
    report_json_cost(json, profile, function->cost);
    json_begin_array(json, "lines");
    for (size_t i = 0; i < arrlenu(annotation->lines); i++) {
        const struct annotated_line *line = &annotation->lines[i];
        if (line->cost != NULL) {
            json_begin_object(json, NULL);
            write_place(json, profile, line->file, line->line);
            json_text(json, "text", line->text);
            report_json_cost(json, profile, line->cost);
            if (line->calls != NULL) {
                write_callees(json, profile, line);
            }
            json_end_object(json);
        }
    }
    json_end_array(json);
    json_begin_array(json, "assembly");
    for (size_t i = 0; !profile_is_of_scripts(profile) && i < arrlenu(annotation->instructions.rows); i++) {
        write_instruction(json, annotation, i);
    }
    json_end_array(json);
    json_end_object(json);
}
