#include "report/page/columns.h"

#include "contract/cycles.h"
#include "report/figures.h"
#include "report/page/html.h"

#include <string.h>

struct meaning {
    const char *title, *text;
};

static const struct meaning events[] = {
    {"instructions", "Instructions completed"},
    {"loads", "Instructions that read memory"},
    {"stores", "Instructions that write memory"},
    {"prefetches", "Software prefetch instructions"},
    {"branches", "Jumps, calls and returns, taken or not"},
    {"conditional_branches", "Conditional jumps, taken or not"},
    {"calls", "Call instructions that it executed"},
    {"returns", "Return instructions"},
    {"indirect_branches", "Jumps and calls through a register or memory"},
    {"syscalls", "System calls"},
    {"rep_iterations", "Elements that string instructions processed"},
    {"atomics", "Locked instructions and fences"},
    {"divisions", "Divisions and square roots"},
    {"data_reads", "Reads of a line of the data cache"},
    {"data_writes", "Writes to a line of the data cache"},
    {"i1_misses", "Lines brought into the instruction cache"},
    {"d1_read_misses", "Lines that reads brought into the data cache"},
    {"d1_write_misses", "Lines that writes brought into the data cache"},
    {"ll_instruction_misses", "Lines of code that the last level of cache lacked"},
    {"ll_read_misses", "Lines that were read and that the last level of cache lacked"},
    {"ll_write_misses", "Lines that were written and that the last level of cache lacked"},
    {"ll_bytes", "Bytes moved from the last level of cache into the first"},
    {"memory_bytes", "Bytes moved from memory into the last level of cache"},
    {"estimated_cycles", "Cycles by tally's model of a processor"},
    {"mispredictions", "Branches that tally's model of a processor got wrong"},
#define X(NAME, name, words) {#name "_cycles", "Estimated cycles that are due to " words},
    COUNTS_CAUSES(X)
#undef X
        {"allocations", "Blocks taken from the heap"},
    {"allocated_bytes", "Bytes taken from the heap"},
    {"peak_heap_bytes", "Bytes held when the heap was at its largest"},
    {"samples", "Times that the program was found here"},
    {0},
};

static const struct meaning others[] = {
    {"i1_hit_rate", "The share of instructions that were in the instruction cache."},
    {"d1_hit_rate", "The share of reads and writes that found their line in the data cache."},
    {"ll_hit_rate", "The share of the first level's misses that the last level of cache served."},
    {"main cause", "What most of the row's estimated cycles, or of their change, are due to."},
    {"cause", "What the estimated cycles are due to."},
    {"most in", "The function with most of them."},
    {"call_count", "How many times it was called."},
    {"function", "The function that the code is in."},
    {"caller", "The function that made the calls."},
    {"callee", "The function that was called. The figures are all that ran within those calls."},
    {"image", "The program or library that holds the code."},
    {"file", "The source file and line."},
    {"line", "The line of the source file."},
    {"address", "The instruction's address, as objdump shows it."},
    {"instruction", "The machine instruction."},
    {"mnemonic", "The name of a machine instruction, whatever its operands."},
    {"class", "The kind of work that the instruction does."},
    {"region", "A part of the run that the program marked, or that an option selected."},
    {"entries", "How many times the region was entered."},
    {"group", "A named set of functions."},
    {"thread", "The thread's name."},
    {"process", "The process's command line."},
    {"pid", "The number of the process."},
    {"tid", "The number of the thread."},
    {"opcode", "An instruction of the interpreter."},
    {"IR opcode", "An instruction of LLVM's IR."},
    {"executions", "How many times it was executed."},
    {"first", "The opcode that ran first."},
    {"second", "The opcode that ran right after it."},
    {"of all", "The pair's share of all executions."},
    {"of first", "How often the first opcode was followed by the second."},
    {"per opcode", "The total, divided by the opcodes executed."},
    {"per reduction", "The total, divided by the reductions."},
    {"total", "The sum over the whole run."},
    {"mean", "The average."},
    {"margin", "The true mean is this near, 19 times in 20."},
    {"ratio", "The figure, set against a related event."},
    {"event", "What was counted."},
    {"source", "Where the figure came from: exact, hardware, kernel, sampled or simulated."},
    {"change", "New minus old."},
    {"change with calls",
     "The change in the line and in the code of libraries that it inlines or, with --calls, calls."},
    {"percent", "The change, as a share of the old figure."},
    {"old", "The figure in the old version."},
    {"new", "The figure in the new version."},
    {"old line", "The line's number in the old version, where that differs."},
    {"old spread", "The old version's largest run less its smallest."},
    {"new spread", "The new version's largest run less its smallest."},
    {"old each", "The cost of one execution in the old version, inside the handler."},
    {"new each", "The cost of one execution in the new version, inside the handler."},
    {"old with calls", "The cost of one execution in the old version, with what the handler calls."},
    {"new with calls", "The cost of one execution in the new version, with what the handler calls."},
    {"verdict", "Whether the runs differ by more than chance."},
    {"in", "What the limit applies to: the total, a region or an opcode."},
    {"probe", "The probe's name."},
    {"count", "How many spans the probe timed."},
    {"min", "The shortest span."},
    {"max", "The longest span."},
    {"p50", "Half of the spans took no longer."},
    {"p90", "90% of the spans took no longer."},
    {"p99", "99% of the spans took no longer."},
    {"p99.9", "99.9% of the spans took no longer."},
    {"throughput", "The bytes that the spans reported, for each second within them."},
    {"migrated", "Spans that ended on another CPU."},
    {0},
};

static const char *look_up(const struct meaning *meanings, const char *title) {
    while (meanings->title != NULL && strcmp(meanings->title, title) != 0) {
        meanings++;
    }
    return meanings->text;
}

static uint32_t event_named(const struct page *page, const char *name) {
    return page->profile != NULL ? profile_find_event(page->profile, name) : PROFILE_NONE;
}

static void label_event(const struct page *page, const struct column *column, struct column_label *label,
                        struct arena *arena) {
    const struct profile_event *event = &page->profile->events[label->event];
    const char *text = look_up(events, event->name);
    text = text != NULL ? text
                        : arena_format(arena, "The event %s%s%s", event->name, event->unit != NULL ? ", in " : "",
                                       event->unit != NULL ? event->unit : "");
    label->origin = profile_source_names[event->source];
    if ((column->flags & COLUMN_AVERAGE) != 0) {
        label->title = arena_format(arena, "%s each", column->title);
        label->meaning = arena_format(arena, "%s, on average for each of what the heading names.", text);
        label->event = PROFILE_NONE;
    } else {
        label->meaning = arena_format(arena, "%s%s.", text, page->shows_changes ? ": new minus old" : "");
        label->role = ROLE_COUNT;
    }
}

/* A share or an inclusive cost is that of the event before it. */
static struct column_label label_column(const struct page *page, const struct table *table, size_t index,
                                        uint32_t before) {
    const struct column *column = &table->columns[index];
    bool is_figure = (column->flags & COLUMN_TEXT) == 0;
    struct column_label label = {column->title, look_up(others, column->title), .event = PROFILE_NONE};
    if (is_figure && (label.event = event_named(page, column->title)) != PROFILE_NONE) {
        label_event(page, column, &label, table->arena);
    } else if (strcmp(column->title, "share") == 0) {
        label = (struct column_label){column->title, "The row's part of the whole.", NULL, before, ROLE_SHARE};
    } else if (strncmp(column->title, "inclusive", strlen("inclusive")) == 0) {
        label = (struct column_label){column->title, "Its own cost, with that of all that it calls.", NULL, before,
                                      ROLE_INCLUSIVE};
    } else if (label.meaning == NULL) {
        bool is_source = !is_figure && index > 0 && strcmp(table->columns[index - 1].title, "line") == 0;
        label.meaning = is_source ? "The text of the line." : arena_format(table->arena, "The row's %s.", label.title);
    }
    for (const struct hit_rate *rate = hit_rates; rate->name != NULL; rate++) {
        label.origin = strcmp(rate->name, column->title) == 0 ? profile_source_names[SOURCE_SIMULATED] : label.origin;
    }
    label.origin = (column->flags & COLUMN_APPROXIMATE) != 0 ? HTML_APPROXIMATE : label.origin;
    return label;
}

static bool is_taken(const struct column_label *labels, size_t index) {
    for (size_t i = 0; i < index; i++) {
        if (strcmp(labels[i].title, labels[index].title) == 0) {
            return true;
        }
    }
    return false;
}

struct column_label *columns_label(const struct page *page, const struct table *table) {
    struct column_label *labels = arena_allocate(table->arena, arrlenu(table->columns) * sizeof *labels);
    const struct column_label *counted = NULL;
    for (size_t i = 0; i < arrlenu(table->columns); i++) {
        labels[i] = label_column(page, table, i, counted != NULL ? counted->event : PROFILE_NONE);
        if (i > 0 && is_taken(labels, i)) {
            const char *before = (counted != NULL ? counted : &labels[i - 1])->title;
            labels[i].title = arena_format(table->arena, "%s %s", before, labels[i].title);
        }
        counted = labels[i].role == ROLE_COUNT ? &labels[i] : counted;
    }
    return labels;
}
