/* The calling-context tree, cut down to its dearest contexts. */
#include "report/views.h"

enum { USUAL_CONTEXTS = 60, DEEPEST_INDENT = 40 };

struct node {
    const struct listing_row *row;
    uint32_t first_child, next_sibling, depth; /* 0 is no context, and the parent of the roots */
};

static int compare_contexts(const void *left, const void *right) {
    const struct listing_row *a = left;
    const struct listing_row *b = right;
    return a->rank != b->rank ? ORDER(b->rank, a->rank) : ORDER(a->position, b->position);
}

/* A parent costs at least what its child does and comes before it, so the dearest contexts form a tree. */
static struct node *link_dearest(struct listing *listing, uint32_t event, size_t limit) {
    size_t count = arrlenu(listing->rows);
    for (size_t i = 0; i < count; i++) {
        listing->rows[i].rank = listing->rows[i].inclusive[event];
    }
    arrsort(listing->rows, compare_contexts);
    struct node *nodes = xcalloc(count + 1, sizeof *nodes);
    for (size_t i = count < limit ? count : limit; i-- > 0;) {
        const struct listing_row *row = &listing->rows[i];
        struct node *parent = &nodes[row->numbers[CONTEXT_PARENT]];
        nodes[row->numbers[CONTEXT_ID]].row = row;
        nodes[row->numbers[CONTEXT_ID]].next_sibling = parent->first_child;
        parent->first_child = row->numbers[CONTEXT_ID];
    }
    return nodes;
}

static uint32_t next_node(const struct node *nodes, uint32_t id) {
    if (nodes[id].first_child != 0) {
        return nodes[id].first_child;
    }
    while (id != 0 && nodes[id].next_sibling == 0) {
        id = nodes[id].row->numbers[CONTEXT_PARENT];
    }
    return nodes[id].next_sibling;
}

static void add_tree(const struct profile *profile, struct listing *listing, uint32_t event, size_t limit,
                     struct table *table) {
    table_column(table, "inclusive", COLUMN_NUMBER);
    table_column(table, "share", COLUMN_NUMBER);
    table_column(table, "own", COLUMN_OPTIONAL);
    table_column(table, listing->has_calls ? "call_count" : "", COLUMN_OPTIONAL);
    table_column(table, "function", COLUMN_FUNCTION);
    struct node *nodes = link_dearest(listing, event, limit);
    for (uint32_t id = nodes[0].first_child; id != 0; id = next_node(nodes, id)) {
        const struct listing_row *row = nodes[id].row;
        uint32_t depth = nodes[row->numbers[CONTEXT_PARENT]].depth;
        nodes[id].depth = depth + 1;
        table_count(table, row->inclusive[event]);
        table_percent(table, (double)row->inclusive[event], (double)profile_event_whole(&profile->events[event]));
        table_count(table, row->cost[event]);
        listing->has_calls && !listing_row_lacks_calls(listing, row) ? table_count(table, row->calls)
                                                                     : table_blank(table);
        depth <= DEEPEST_INDENT ? table_format(table, "%*s%s", (int)depth, "", row->name)
                                : table_format(table, "%*s[%u] %s", DEEPEST_INDENT, "", depth, row->name);
    }
    table->omitted = arrlenu(listing->rows) - table_rows(table);
    free(nodes);
}

bool report_contexts(const struct profile *profile, const struct report_options *options, struct document *document,
                     struct error *error) {
    if (report_is_data(options)) {
        return report_listing(profile, options, document, error);
    }
    struct listing listing;
    struct figures figures;
    bool ok = report_prepare_listing(profile, options, &listing, &figures, error);
    if (ok) {
        report_add_lead(profile, &figures, document);
        add_tree(profile, &listing, figures.lead, report_limit(options, USUAL_CONTEXTS), document_table(document));
        report_add_remarks(profile, document);
    }
    listing_free(&listing);
    return ok;
}
