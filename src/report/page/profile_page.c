#include "base/text.h"
#include "profile/instructions.h"
#include "report/page/flame.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/stat.h"
#include "report/views.h"

#include <string.h>

enum { HOT_FUNCTIONS = 30 };

/* A build-id tells a reader nothing, and the other two have remarks of their own. */
static void add_facts(const struct profile *profile, struct document *document) {
    char *facts = NULL;
    for (size_t i = 0; i < arrlenu(profile->facts); i++) {
        const struct profile_fact *fact = &profile->facts[i];
        if (strcmp(fact->key, FACT_LIBC) != 0 && strcmp(fact->key, FACT_CACHE) != 0 &&
            strcmp(fact->key, FACT_CONTEXTS) != 0) {
            text_append_item(&facts, arena_format(&document->arena, "%s: %s", fact->key, fact->value));
        }
    }
    if (facts != NULL) {
        document_add(document, BLOCK_NOTE, "%s", facts);
    }
    free(facts);
}

static void write_event_card(struct page *page, const struct profile_event *event) {
    struct cell amount = report_amount(event, &page->header.arena);
    const char *detail = amount.kind == CELL_COUNT ? event->unit : NULL;
    if (event->counted_share < 1) {
        detail = arena_format(&page->header.arena, "scaled from %.0f%% of the time", 100 * event->counted_share);
    }
    page_write_card(page, event->name, &amount, detail, event->source);
}

/* The figures that the tables show, then those known only for the whole run. */
static void write_cards(struct page *page, const struct figures *figures) {
    const struct profile *profile = page->profile;
    size_t cards = 0;
    fputs("<section class=\"cards\">", page->out);
    for (; cards < figures->count && cards < PAGE_CARDS; cards++) {
        const struct hit_rate *rate = figures->columns[cards].rate;
        if (rate == NULL) {
            write_event_card(page, &profile->events[figures->columns[cards].event]);
            continue;
        }
        struct document scratch = {0};
        struct table *table = document_table(&scratch);
        table_percent(table, hit_rate_of(rate, profile, NULL), 1);
        page_write_card(page, rate->name, &table->cells[0], NULL, SOURCE_SIMULATED);
        document_free(&scratch);
    }
    for (size_t i = figures->count > 0 ? profile->row_events : 0; i < arrlenu(profile->events); i++) {
        if (profile->events[i].unmeasured == NULL && cards++ < PAGE_CARDS) {
            write_event_card(page, &profile->events[i]);
        }
    }
    fputs("</section>\n", page->out);
}

static bool write_summary(struct page *page, const char *title, size_t rows, struct error *error) {
    struct report_options options = page->options;
    struct document document = {0};
    options.top = options.top != 0 ? options.top : rows;
    bool ok = report_build(page->profile, &options, &document, error);
    page_write_panel(page, title, &document);
    return ok;
}

static bool write_listing(struct page *page, const char *title, const struct listing_kind *kind,
                          const struct figures *figures, struct error *error) {
    struct document document = {0};
    report_add_lead(page->profile, figures, &document);
    bool ok = report_add_listing(page->profile, kind, &page->options, PAGE_ROWS, &document, error);
    page_write_panel(page, title, &document);
    return ok;
}

static bool write_code(struct page *page, uint32_t event, struct error *error) {
    const struct profile *profile = page->profile;
    struct listing listing;
    bool ok = listing_build(&listing, &function_listing, profile, error);
    listing_sort(&listing, BY_COST, event);
    page_begin_code(page);
    for (size_t i = 0; ok && i < arrlenu(listing.rows) && i < HOT_FUNCTIONS && page_has_room_for_code(page); i++) {
        const struct listing_row *row = &listing.rows[i];
        if (row->cost[event] != 0 && profile->functions[row->function].instructions.bytes != NULL) {
            double share = 100 * (double)row->cost[event] / (double)profile->events[event].total;
            page_begin_function(page, &(struct code_entry){row->name,
                                                           profile->images[row->image].name,
                                                           {.kind = CELL_PERCENT, .decimals = 1, .real = share}});
            ok = page_write_code(page, profile, row->function, NULL, error);
            page_end_function(page);
        }
    }
    page_end_code(page);
    listing_free(&listing);
    return ok;
}

static bool write_panels(struct page *page, const struct figures *figures, struct error *error) {
    const struct profile *profile = page->profile;
    bool has_code = profile_has_instructions(profile);
    const struct {
        const char *title;
        const struct listing_kind *kind; /* NULL for the code */
        bool applies;
    } panels[] = {
        {"Regions", &region_listing, true},
        {"Functions", &function_listing, true},
        {"Code", NULL, has_code && (profile->files != NULL || !profile_is_of_ir(profile))},
        {"Lines", &line_listing, has_code && profile->files != NULL},
        {"Calls", &call_listing, profile->contexts != NULL},
        {"Groups", &group_listing, true},
        {"Images", &image_listing, true},
        {"Mnemonics", &mnemonic_listing, has_code},
        {"Threads", &thread_listing, arrlenu(profile->threads) > 1},
        {"Processes", &process_listing, arrlenu(profile->processes) > 1},
    };
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(panels); i++) {
        if (panels[i].applies) {
            ok = panels[i].kind != NULL ? write_listing(page, panels[i].title, panels[i].kind, figures, error)
                                        : write_code(page, figures->lead, error);
        }
    }
    return ok;
}

bool page_write_profile(struct page *page, const struct profile *profile, struct error *error) {
    struct figures figures = {0}, events = {0};
    bool has_rows = profile->functions != NULL;
    page->profile = profile;
    report_add_heading(profile, &page->header);
    add_facts(profile, &page->header);
    report_add_remarks(profile, &page->header);
    page_begin(page, page->header.blocks[0].text);
    bool ok = !has_rows || (figures_choose(&figures, profile, &page->options, error) &&
                            figures_choose_events(&events, profile, &page->options, error));
    fputs("<article>", page->out);
    page_write_header(page);
    write_cards(page, &figures);
    if (ok && has_rows) {
        flame_write_profile(page->out, profile, &events);
    }
    ok = ok && (profile->opcodes == NULL || write_summary(page, "Opcodes", PAGE_ROWS, error)) &&
         (!has_rows || write_panels(page, &figures, error)) &&
         (profile->opcodes != NULL || write_summary(page, "Summary", 0, error));
    fputs("</article>\n", page->out);
    page_end(page);
    return ok;
}
