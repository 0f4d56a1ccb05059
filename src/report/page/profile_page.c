#include "base/text.h"
#include "profile/instructions.h"
#include "profile/script.h"
#include "report/page/code.h"
#include "report/page/flame.h"
#include "report/page/functions.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/stat.h"
#include "report/views.h"

#include <string.h>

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
    page_write_panel(page, title, &document, NULL);
    return ok;
}

static bool write_listing(struct page *page, const char *title, const struct listing_kind *kind, struct error *error) {
    struct report_options options = page->options;
    struct document document = {0};
    uint64_t wholes[PROFILE_MAX_ROW_EVENTS];
    for (uint32_t i = 0; i < page->profile->row_events; i++) {
        const struct profile_event *event = &page->profile->events[i];
        wholes[i] = kind->ignores_filters ? profile_event_whole(event) : event->total;
    }
    options.every_inclusive = true;
    bool ok = report_add_listing(page->profile, kind, &options, PAGE_ROWS, &document, error);
    page_write_panel(page, title, &document, wholes);
    return ok;
}

static bool write_panels(struct page *page, const struct figures *events, struct error *error) {
    const struct profile *profile = page->profile;
    bool has_code = profile_has_instructions(profile);
    const struct {
        const char *title;
        const struct listing_kind *kind; /* NULL for the code */
        bool applies;
    } panels[] = {
        {"Regions", &region_listing, true},
        {"Functions", &function_listing, true},
        {"Code", NULL, true},
        {"Lines", &line_listing, has_code && profile->files != NULL},
        {"Your lines", &own_line_listing, has_code && profile->files != NULL && profile->script == NULL},
        {"Calls", &call_listing, profile->contexts != NULL},
        {"Groups", &group_listing, true},
        {"Images", &image_listing, true},
        {"Mnemonics", &mnemonic_listing, has_code && !profile_is_of_scripts(profile)},
        {"Threads", &thread_listing, arrlenu(profile->threads) > 1},
        {"Processes", &process_listing, arrlenu(profile->processes) > 1},
    };
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(panels); i++) {
        if (panels[i].applies) {
            ok = panels[i].kind != NULL ? write_listing(page, panels[i].title, panels[i].kind, error)
                                        : page_write_costly_code(page, events, error);
        }
    }
    return ok;
}

static bool write_article(struct page *page, const struct profile *profile, const struct profile *run,
                          struct error *error) {
    struct figures figures = {0}, events = {0};
    bool has_rows = profile->functions != NULL;
    page->profile = profile;
    document_free(&page->header);
    page->header = (struct document){0};
    page->code_rows = 0;
    if (profile->script != NULL) {
        document_add(&page->header, BLOCK_HEADING, "The same run, by machine code");
    } else {
        report_add_heading(run, &page->header);
        add_facts(run, &page->header);
        report_add_remarks(run, &page->header);
    }
    bool ok = !has_rows || (figures_choose(&figures, profile, &page->options, error) &&
                            figures_choose_events(&events, profile, &page->options, error));
    page->functions = page_functions_new();
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        page_functions_add(page->functions, profile->functions[i].name,
                           profile->images[profile->functions[i].image].name);
    }
    fputs("<article>", page->out);
    page_write_header(page);
    write_cards(page, &figures);
    if (ok && has_rows) {
        page->profile = profile != run && run->mixed != NULL ? run->mixed : profile;
        flame_write_profile(page, &events);
        page->profile = profile;
    }
    ok = ok && (profile->opcodes == NULL || write_summary(page, "Opcodes", PAGE_ROWS, error)) &&
         (!has_rows || write_panels(page, &events, error)) &&
         (profile->opcodes != NULL || profile != run || write_summary(page, "Summary", 0, error));
    page_functions_finish(page->functions, page->out);
    fputs("</article>\n", page->out);
    return ok;
}

/* Scripts have an article of their own, which comes first. */
bool page_write_profile(struct page *page, const struct profile *profile, struct error *error) {
    report_add_heading(profile, &page->header);
    page_begin(page, page->header.blocks[0].text);
    bool ok = (profile->script == NULL || write_article(page, profile->script, profile, error)) &&
              write_article(page, profile, profile, error);
    page_end(page);
    return ok;
}
