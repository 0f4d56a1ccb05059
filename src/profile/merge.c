#include "profile/merge.h"

#include "profile/corrections.h"
#include "profile/index.h"
#include "profile/inlining.h"
#include "profile/instructions.h"
#include "profile/sites.h"

#include <inttypes.h>
#include <string.h>

const char *fact_plural(const char *key) {
    static const struct profile_fact plurals[] = {
        {FACT_ARCHITECTURE, "architectures"}, {FACT_CPU, "CPU identities"}, {FACT_MODE, "modes"},
        {FACT_LIBC, "libc builds"},           {FACT_SEED, "seeds"},         {FACT_CACHE, "simulated caches"},
        {FACT_SCOPE, "choices of --only-in"},
    };
    for (size_t i = 0; i < COUNT_OF(plurals); i++) {
        if (strcmp(plurals[i].key, key) == 0) {
            return plurals[i].value;
        }
    }
    return NULL;
}

static struct profile *empty_like(const struct profile *part) {
    struct profile *sum = profile_new(part->collector, NULL);
    for (size_t i = 0; i < arrlenu(part->command); i++) {
        arrput(sum->command, profile_text(sum, part->command[i]));
    }
    for (size_t i = 0; i < arrlenu(part->events); i++) {
        const struct profile_event *event = &part->events[i];
        sum->has_rows = i >= part->row_events;
        profile_add_event(sum, event->name, event->source);
        sum->events[i].unit = profile_text(sum, event->unit);
        sum->events[i].period = event->period;
        sum->events[i].is_peak = event->is_peak;
    }
    return sum;
}

static bool check_alike(const struct profile *sum, const struct profile *part, struct error *error) {
    if (strcmp(sum->collector, part->collector) != 0) {
        return fail(error, "it is from `tally %s` and the first from `tally %s`", part->collector, sum->collector);
    }
    if (arrlenu(sum->events) != arrlenu(part->events) || sum->row_events != part->row_events) {
        return fail(error, "it has %zu events and the first has %zu; make them with the same options",
                    arrlenu(part->events), arrlenu(sum->events));
    }
    for (size_t i = 0; i < arrlenu(sum->events); i++) {
        if (!profile_events_alike(&sum->events[i], &part->events[i])) {
            return fail(error, "its event %s was not measured as the first's %s was; make them with the same options",
                        part->events[i].name, sum->events[i].name);
        }
    }
    if ((sum->script != NULL) != (part->script != NULL)) {
        return fail(error, "only one of it and the first has the costs of scripts; make all with --script, or none");
    }
    if (sum->script != NULL && !check_alike(sum->script, part->script, error)) {
        return false;
    }
    return (sum->contexts != NULL) == (part->contexts != NULL) ||
           fail(error, "only one of it and the first has a call graph; make all with --calls, or none");
}

static bool check_instructions(const struct profile *part, struct error *error) {
    struct instruction_list list = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(part->functions); i++) {
        ok = profile_read_instructions(part, i, &list) || profile_fail_instructions(part, i, error);
    }
    instruction_list_free(&list);
    return ok && (part->script == NULL || check_instructions(part->script, error));
}

/* The first failure stands for all. */
static void add_outcome(struct profile *sum, const struct profile *part) {
    if (profile_exit_status(sum) == 0) {
        sum->exit_code = part->exit_code;
        sum->exit_signal = part->exit_signal;
        sum->exit_unknown = profile_exit_status(sum) == 0 && (sum->exit_unknown || part->exit_unknown);
    }
    sum->complete &= part->complete;
    for (int kind = 0; kind < REMARK_KIND_COUNT; kind++) {
        profile_copy_remarks(sum, part, kind);
    }
}

static void add_run(struct profile *sum, const struct profile *part) {
    add_outcome(sum, part);
    for (size_t i = 0; i < arrlenu(part->facts); i++) {
        const struct profile_fact *fact = &part->facts[i];
        const char *known = profile_fact(sum, fact->key);
        if (known == NULL) {
            profile_set_fact(sum, fact->key, fact->value);
        } else if (strcmp(known, fact->value) != 0 && fact_plural(fact->key) != NULL) {
            profile_remark(sum, REMARK_WARNING, "merged from different %s: %s and %s", fact_plural(fact->key), known,
                           fact->value);
        }
    }
    for (size_t i = 0; i < arrlenu(part->events); i++) {
        struct profile_event *event = &sum->events[i];
        const struct profile_event *more = &part->events[i];
        event->total = !event->is_peak              ? event->total + more->total
                       : more->total > event->total ? more->total
                                                    : event->total;
        event->counted_share = more->counted_share < event->counted_share ? more->counted_share : event->counted_share;
        event->unmeasured = event->unmeasured != NULL ? event->unmeasured : profile_text(sum, more->unmeasured);
    }
}

/* Each of these returns, for every row of the part, its row in the sum. */
static uint32_t *add_images(struct merger *merger, const struct profile *part) {
    struct profile *sum = merger->sum;
    uint32_t *rows = xcalloc(arrlenu(part->images), sizeof *rows);
    for (size_t i = 0; i < arrlenu(part->images); i++) {
        const struct profile_image *image = &part->images[i];
        const char *identity = image->build_id != NULL ? image->build_id : image->path != NULL ? image->path : "";
        rows[i] = find_keyed_row(&merger->rows, xformat("image %s/%s", image->name, identity), arrlenu(sum->images));
        if (rows[i] == arrlenu(sum->images)) {
            profile_add_image(sum, image->name, image->path, image->build_id);
            sum->images[rows[i]].kind = image->kind;
        }
        profile_add_cost(sum, sum->images[rows[i]].cost, image->cost);
    }
    return rows;
}

static uint32_t *add_functions(struct merger *merger, const struct profile *part, const uint32_t *images) {
    struct profile *sum = merger->sum;
    uint32_t *rows = xcalloc(arrlenu(part->functions), sizeof *rows);
    for (size_t i = 0; i < arrlenu(part->functions); i++) {
        const struct profile_function *function = &part->functions[i];
        enum profile_image_kind kind = part->images[function->image].kind;
        uint64_t address = kind == IMAGE_JIT || kind == IMAGE_KERNEL ? 0 : function->address; /* these move */
        char *key = xformat("%u %" PRIx64 " %s", images[function->image], address, function->name);
        rows[i] = find_keyed_row(&merger->rows, key, arrlenu(sum->functions));
        if (rows[i] == arrlenu(sum->functions)) {
            profile_add_function(sum, images[function->image], function->name, function->address);
        }
        bool lacks_aliases = sum->functions[rows[i]].aliases == NULL;
        for (size_t alias = 0; lacks_aliases && alias < arrlenu(function->aliases); alias++) {
            profile_add_alias(sum, rows[i], function->aliases[alias]);
        }
        profile_add_cost(sum, sum->functions[rows[i]].cost, function->cost);
    }
    return rows;
}

/* For each file of a part, its row in the sum; and the same for a position's `inlined`. */
struct source_rows {
    uint32_t *files, *inlined;
};

static struct profile_position position_in_sum(const struct source_rows *rows, struct profile_position position) {
    return (struct profile_position){position.line != 0 ? rows->files[position.file] : 0, position.line,
                                     rows->inlined[position.inlined]};
}

static struct source_rows add_source(struct profile *sum, const struct profile *part) {
    struct source_rows rows = {xcalloc(arrlenu(part->files), sizeof(uint32_t)),
                               xcalloc(arrlenu(part->inlined_calls) + 1, sizeof(uint32_t))};
    for (size_t i = 0; i < arrlenu(part->files); i++) {
        rows.files[i] = profile_file(sum, part->files[i].path);
        profile_set_file_md5(sum, rows.files[i], part->files[i].md5);
    }
    for (size_t i = 0; i < arrlenu(part->inlined_calls); i++) {
        const struct profile_inlined_call *call = &part->inlined_calls[i];
        uint32_t symbol = profile_inlined_symbol(sum, part->inlined_symbols[call->symbol]);
        rows.inlined[i + 1] = profile_inlined_call(sum, symbol, position_in_sum(&rows, call->site));
    }
    return rows;
}

static void add_instructions(struct profile *sum, const struct profile *part, const uint32_t *functions,
                             const struct source_rows *source) {
    struct instruction_list list = {0};
    for (size_t function = 0; function < arrlenu(part->functions); function++) {
        profile_read_instructions(part, function, &list);
        for (size_t i = 0; i < arrlenu(list.rows); i++) {
            struct profile_instruction *row = &list.rows[i];
            instruction_set_position(row, position_in_sum(source, instruction_position(row)));
            profile_add_instruction(sum, functions[function], row);
        }
        profile_compact_instructions(sum, functions[function], &list);
    }
    instruction_list_free(&list);
}

static void add_corrections(struct profile *sum, const struct profile *part, const uint32_t *functions,
                            const uint32_t *sites) {
    for (size_t i = 0; i < hmlenu(part->corrections); i++) {
        struct correction_target target = part->corrections[i].key;
        if (target.site != PROFILE_NONE && sites == NULL) {
            continue;
        }
        target.caller = target.caller != PROFILE_NONE ? functions[target.caller] : PROFILE_NONE;
        target.callee = functions[target.callee];
        target.site = target.site != PROFILE_NONE ? sites[target.site] : PROFILE_NONE;
        profile_add_cost(sum, profile_correction(sum, target), part->corrections[i].value);
    }
    if (profile_has_inexact_calls(part)) {
        profile_set_fact(sum, FACT_CONTEXTS, CONTEXTS_MERGED);
    }
}

static void add_site_contexts(struct profile *sum, const struct profile *part, const uint32_t *functions,
                              const struct source_rows *source) {
    uint32_t *sites = xcalloc(arrlenu(part->call_sites), sizeof *sites);
    for (size_t i = 0; i < arrlenu(part->call_sites); i++) {
        struct profile_call_site site = part->call_sites[i];
        site.caller = site.caller != PROFILE_NONE ? functions[site.caller] : PROFILE_NONE;
        site.callee = functions[site.callee];
        site.position = position_in_sum(source, site.position);
        sites[i] = profile_call_site(sum, &site);
    }
    uint32_t *rows = xcalloc(arrlenu(part->site_contexts), sizeof *rows);
    for (size_t i = 0; i < arrlenu(part->site_contexts); i++) {
        const struct profile_site_context *node = &part->site_contexts[i];
        rows[i] = profile_site_context(sum, node->parent != PROFILE_NONE ? rows[node->parent] : PROFILE_NONE,
                                       sites[node->site]);
        profile_charge_site_context(sum, rows[i], node->calls, node->cost);
    }
    add_corrections(sum, part, functions, sites);
    free(rows);
    free(sites);
}

static void add_contexts(struct profile *sum, const struct profile *part, const uint32_t *functions) {
    uint32_t *rows = xcalloc(arrlenu(part->contexts), sizeof *rows);
    for (size_t i = 0; i < arrlenu(part->contexts); i++) {
        const struct profile_context *context = &part->contexts[i];
        uint32_t parent = context->parent != PROFILE_NONE ? rows[context->parent] : PROFILE_NONE;
        rows[i] = profile_context(sum, parent, functions[context->function]);
        sum->contexts[rows[i]].calls += context->calls;
        profile_add_cost(sum, sum->contexts[rows[i]].cost, context->cost);
    }
    add_corrections(sum, part, functions, NULL);
    free(rows);
}

static void add_parts(struct profile *sum, const struct profile *part) {
    for (size_t i = 0; i < arrlenu(part->processes); i++) {
        const struct profile_process *process = &part->processes[i];
        profile_add_process(sum, process->pid, process->parent_pid, process->name);
        profile_add_cost(sum, arrlast(sum->processes).cost, process->cost);
    }
    for (size_t i = 0; i < arrlenu(part->threads); i++) {
        const struct profile_thread *thread = &part->threads[i];
        profile_add_thread(sum, thread->pid, thread->tid, thread->name);
        profile_add_cost(sum, arrlast(sum->threads).cost, thread->cost);
    }
    for (size_t i = 0; i < arrlenu(part->regions); i++) {
        uint32_t row = profile_region(sum, part->regions[i].name);
        sum->regions[row].entries += part->regions[i].entries;
        profile_add_cost(sum, sum->regions[row].cost, part->regions[i].cost);
    }
    for (size_t i = 0; i < arrlenu(part->groups); i++) {
        uint32_t row = profile_group(sum, part->groups[i].name);
        profile_add_cost(sum, sum->groups[row].cost, part->groups[i].cost);
    }
}

static void add_opcodes(struct profile *sum, const struct profile *part) {
    for (size_t i = 0; i < arrlenu(part->opcodes); i++) {
        uint32_t row = profile_opcode(sum, part->opcodes[i].name);
        sum->opcodes[row].executions += part->opcodes[i].executions;
        profile_add_cost(sum, sum->opcodes[row].cost, part->opcodes[i].cost);
        profile_add_cost(sum, sum->opcodes[row].inclusive, part->opcodes[i].inclusive);
    }
    for (size_t i = 0; i < arrlenu(part->opcode_pairs); i++) {
        const struct profile_opcode_pair *pair = &part->opcode_pairs[i];
        uint32_t row = profile_opcode_pair(sum, profile_opcode(sum, part->opcodes[pair->first].name),
                                           profile_opcode(sum, part->opcodes[pair->second].name));
        sum->opcode_pairs[row].executions += pair->executions;
    }
}

/* The part has been checked with the profile that it is in. */
static void add_inner(struct profile **sum, struct by_name **rows, const struct profile *part) {
    struct merger inner = {*sum, *rows};
    if (part != NULL && merger_add(&inner, part, &(struct error){0})) {
        *sum = inner.sum;
        *rows = inner.rows;
    }
}

bool merger_add(struct merger *merger, const struct profile *part, struct error *error) {
    if (!check_instructions(part, error) || (merger->sum != NULL && !check_alike(merger->sum, part, error))) {
        return false;
    }
    if (merger->sum == NULL) {
        merger->sum = empty_like(part);
        sh_new_arena(merger->rows);
    }
    add_run(merger->sum, part);
    uint32_t *images = add_images(merger, part);
    uint32_t *functions = add_functions(merger, part, images);
    struct source_rows source = add_source(merger->sum, part);
    add_instructions(merger->sum, part, functions, &source);
    part->site_contexts != NULL ? add_site_contexts(merger->sum, part, functions, &source)
                                : add_contexts(merger->sum, part, functions);
    add_parts(merger->sum, part);
    add_opcodes(merger->sum, part);
    free(source.files);
    free(source.inlined);
    free(images);
    free(functions);
    add_inner(&merger->sum->script, &merger->script_rows, part->script);
    add_inner(&merger->sum->mixed, &merger->mixed_rows, part->mixed);
    return true;
}

void merger_free(struct merger *merger) {
    shfree(merger->rows);
    shfree(merger->script_rows);
    shfree(merger->mixed_rows);
}

struct filtered_run {
    uint64_t totals[PROFILE_MAX_ROW_EVENTS];
};

static size_t median_run(const struct filtered_run *runs, size_t count) {
    for (size_t i = 0;; i++) {
        size_t rank = 0;
        for (size_t other = 0; other < count; other++) {
            int order = ORDER(runs[other].totals[0], runs[i].totals[0]);
            rank += order < 0 || (order == 0 && other < i);
        }
        if (rank == (count - 1) / 2) {
            return i;
        }
    }
}

static void add_region_runs(struct profile *kept, const struct profile *run, const struct selection *selection) {
    for (size_t i = 0; i < arrlenu(kept->regions); i++) {
        uint32_t row = profile_find_region(run, kept->regions[i].name);
        arrput(kept->regions[i].runs, profile_new_cost(kept));
        if (row != PROFILE_NONE) {
            profile_add_cost(kept, arrlast(kept->regions[i].runs), run->regions[row].cost);
        }
    }
    arrput(kept->selected_runs, profile_new_cost(kept));
    selection_sum_within(selection, run, arrlast(kept->selected_runs));
}

struct profile *profile_from_runs(struct profile **runs, size_t count, const struct selection *selection) {
    if (count == 1) {
        return runs[0];
    }
    struct filtered_run *filtered = xcalloc(count, sizeof *filtered);
    for (size_t run = 0; run < count; run++) {
        selection_sum(selection, runs[run], filtered[run].totals);
    }
    struct profile *kept = runs[median_run(filtered, count)];
    for (size_t run = 0; run < count; run++) {
        for (size_t i = 0; i < kept->row_events; i++) {
            arrput(kept->events[i].runs, runs[run]->events[i].total);
            arrput(kept->events[i].filtered_runs, filtered[run].totals[i]);
        }
        add_region_runs(kept, runs[run], selection);
        if (runs[run] != kept) {
            add_outcome(kept, runs[run]);
            profile_free(runs[run]);
        }
    }
    free(filtered);
    return kept;
}
