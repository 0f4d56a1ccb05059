#include "base/text.h"
#include "profile/instructions.h"
#include "profile/script.h"
#include "report/page/code.h"
#include "report/page/flame.h"
#include "report/page/functions.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/stat.h"

#include <string.h>

enum { USUAL_CARDS = 4 };

static void add_header(const struct comparison *comparison, struct document *header) {
    const struct diff *diff = &comparison->diff;
    comparison_add_headline(diff, header);
    diff_causes_add_sentence(&comparison->causes, header);
    document_add(header, BLOCK_LINE, "From %s to %s", diff->labels[OLD], diff->labels[NEW]);
    comparison_add_remarks(diff, header);
    comparison_add_verdict(comparison, header);
}

static void write_card(struct page *page, const struct diff *diff, const struct diff_event *event) {
    struct cell amounts[SIDES];
    char *texts[SIDES];
    for (int side = OLD; side < SIDES; side++) {
        amounts[side] = report_amount(event->sides[side], &page->header.arena);
        texts[side] = cell_text(&amounts[side]);
    }
    const char *unit = amounts[NEW].kind == CELL_COUNT ? event->sides[NEW]->unit : NULL;
    struct cell change = {.kind = CELL_CHANGE, .change = diff_total_change(event)};
    if (change.change != 0 && event->sides[OLD]->total != 0) {
        change = (struct cell){.kind = CELL_PERCENT_CHANGE,
                               .real = 100 * (double)change.change / (double)event->sides[OLD]->total};
    }
    bool is_noise = diff_total_change(event) != 0 && diff_has_runs(diff) && !diff_is_beyond_noise(event);
    char *detail = xformat("%s → %s%s%s%s", texts[OLD], texts[NEW], unit != NULL ? " " : "", unit != NULL ? unit : "",
                           is_noise ? " (within the noise)" : "");
    page_write_card(page, event->name, &change, detail, event->sides[NEW]->source);
    free(detail);
    free(texts[OLD]);
    free(texts[NEW]);
}

static void write_cards(struct page *page, const struct diff *diff) {
    fputs("<section class=\"cards\">", page->out);
    write_card(page, diff, diff->lead);
    for (size_t i = 0, cards = 1; i < arrlenu(diff->events) && cards < USUAL_CARDS; i++) {
        const struct diff_event *event = &diff->events[i];
        if (event != diff->lead && diff_total_change(event) != 0) {
            write_card(page, diff, event);
            cards++;
        }
    }
    fputs("</section>\n", page->out);
}

static bool both(const struct diff *diff, bool (*has)(const struct profile *profile)) {
    return has(diff->profiles[OLD]) && has(diff->profiles[NEW]);
}

static bool has_lines(const struct profile *profile) {
    return profile->files != NULL && profile_has_instructions(profile);
}

static bool has_own_lines(const struct profile *profile) {
    return has_lines(profile) && profile->script == NULL;
}

static bool has_machine_code(const struct profile *profile) {
    return profile_has_instructions(profile) && !profile_is_of_scripts(profile);
}

static bool has_contexts(const struct profile *profile) {
    return profile->contexts != NULL;
}

static const struct panel {
    const char *title;
    const struct listing_kind *kind;
    bool (*applies)(const struct profile *profile); /* or NULL */
} panels[] = {
    {"Opcodes", &opcode_listing, NULL},
    {"Regions", &region_listing, NULL},
    {"Functions", &function_listing, NULL},
    {"Lines", &line_listing, has_lines},
    {"Your lines", &own_line_listing, has_own_lines},
    {"Calls", &call_listing, has_contexts},
    {"Groups", &group_listing, NULL},
    {"Images", &image_listing, NULL},
    {"Mnemonics", &mnemonic_listing, has_machine_code},
};

static bool write_panel(struct page *page, const struct diff *diff, const struct panel *panel, struct error *error) {
    struct diff_listing listing;
    struct document document = {0};
    bool ok = diff_listing_build(&listing, diff, panel->kind, error);
    if (ok && listing.rows != NULL) {
        document_add(&document, BLOCK_LINE, "What changed in %s (%s).", diff->lead->name,
                     diff_listing_is_approximate(&listing, diff)
                         ? HTML_APPROXIMATE
                         : profile_source_names[diff->lead->sides[NEW]->source]);
        comparison_add_listing(diff, &listing, &page->options, PAGE_ROWS, &document);
        page_write_panel(page, panel->title, &document, NULL);
        if (panel->kind == &function_listing) {
            ok = page_write_changed_code(page, diff, listing.rows, both(diff, has_own_lines), error);
        }
    }
    diff_listing_free(&listing);
    return ok;
}

static struct page_functions *find_functions(const struct diff *diff) {
    struct page_functions *functions = page_functions_new();
    struct arena arena = {0};
    for (int side = OLD; side < SIDES; side++) {
        const struct profile *profile = diff->profiles[side];
        for (size_t i = 0; i < arrlenu(profile->functions); i++) {
            const struct profile_function *function = &profile->functions[i];
            page_functions_add(functions, diff_function_name(diff, side, function->image, function->name, &arena),
                               diff->images.keys[side][function->image]);
        }
    }
    arena_free(&arena);
    return functions;
}

static bool write_comparison(struct page *page, const struct diff *diff, size_t index, struct error *error) {
    bool ok = true;
    page->functions = find_functions(diff);
    page->profile = diff->profiles[NEW];
    fprintf(page->out, "<article id=\"%s%zu\">", diff->script != NULL ? "machine-code" : "comparison", index);
    page_write_header(page);
    write_cards(page, diff);
    if (diff->lead->in_rows && diff->profiles[NEW]->functions != NULL) {
        flame_write_diff(page, diff);
    }
    for (size_t i = 0; ok && diff->lead->in_rows && i < COUNT_OF(panels); i++) {
        ok =
            (panels[i].applies != NULL && !both(diff, panels[i].applies)) || write_panel(page, diff, &panels[i], error);
    }
    struct document totals = {0};
    comparison_add_totals(diff, &totals);
    page_write_panel(page, "Totals", &totals, NULL);
    page_functions_finish(page->functions, page->out);
    fputs("</article>\n", page->out);
    return ok;
}

/* Each comparison fills a screen or more, so several get a list of their outcomes first. */
static void write_overview(struct page *page, const struct comparison *comparisons) {
    fputs("<nav><h1>Compared with ", page->out);
    html_text(page->out, comparisons[0].diff.labels[OLD]);
    fputs("</h1>", page->out);
    for (size_t i = 0; i < arrlenu(comparisons); i++) {
        struct document headline = {0};
        comparison_add_headline(&comparisons[i].diff, &headline);
        fprintf(page->out, "<p><a href=\"#comparison%zu\">", i);
        html_text(page->out, comparisons[i].diff.labels[NEW]);
        fputs("</a>: ", page->out);
        html_text(page->out, headline.blocks[0].text);
        fputs(comparisons[i].gate.failures != NULL ? " <b class=\"rise\">The gate failed.</b></p>" : "</p>", page->out);
        document_free(&headline);
    }
    fputs("</nav>\n", page->out);
}

bool page_write_comparisons(struct page *page, const struct comparison *comparisons, struct error *error) {
    char *title = xformat("tally: from %s to %s", comparisons[0].diff.labels[OLD], comparisons[0].diff.labels[NEW]);
    for (size_t i = 1; i < arrlenu(comparisons); i++) {
        text_append_item(&title, comparisons[i].diff.labels[NEW]);
    }
    page->shows_changes = true;
    page_begin(page, title);
    free(title);
    if (arrlenu(comparisons) > 1) {
        write_overview(page, comparisons);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(comparisons); i++) {
        document_free(&page->header);
        page->header = (struct document){0};
        add_header(&comparisons[i], &page->header);
        if (comparisons[i].diff.script != NULL) {
            ok = write_comparison(page, comparisons[i].diff.script, i, error);
            arrclear(page->header.blocks);
            document_add(&page->header, BLOCK_HEADING, "The same change, by machine code");
        }
        ok = ok && write_comparison(page, &comparisons[i].diff, i, error);
    }
    page_end(page);
    return ok;
}
