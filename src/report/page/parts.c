#include "report/page/parts.h"

#include "report/page/html.h"
#include "report/page/table.h"

#include <string.h>

void page_begin(struct page *page, const char *title) {
    page->options.view = NULL;
    page->options.format = NULL;
    html_begin(page->out, title, asset_report_css, true);
}

void page_end(struct page *page) {
    fprintf(page->out, "<script>\n\"use strict\";\n%s%s%s%s%s%s</script>\n</html>\n", asset_view_js, asset_functions_js,
            asset_flame_js, asset_tables_js, asset_code_js, asset_report_js);
    document_free(&page->header);
    page_free_texts(page);
}

void page_write_header(struct page *page) {
    const struct block *blocks = page->header.blocks;
    fputs("<header>", page->out);
    html_element(page->out, "h1", NULL, blocks[0].text);
    for (size_t i = 1; i < arrlenu(blocks); i++) {
        page_write_block(page, &blocks[i], (struct table_style){0});
    }
    fputs("</header>\n", page->out);
}

void page_write_card(struct page *page, const char *name, const struct cell *figure, const char *detail,
                     enum profile_source source) {
    char *text = cell_text(figure);
    int change = cell_direction(figure);
    fputs("<div class=\"card\"><div>", page->out);
    html_text(page->out, name);
    html_origin(page->out, profile_source_names[source]);
    fputs("</div>", page->out);
    html_element(page->out, "strong", change > 0 ? "rise" : change < 0 ? "fall" : NULL, text);
    if (detail != NULL) {
        html_element(page->out, "p", "note", detail);
    }
    fputs("</div>\n", page->out);
    free(text);
}

static bool is_in_header(const struct page *page, const struct block *block) {
    for (size_t i = 0; i < arrlenu(page->header.blocks); i++) {
        const struct block *said = &page->header.blocks[i];
        if (said->kind != BLOCK_TABLE && strcmp(said->text, block->text) == 0) {
            return true;
        }
    }
    return false;
}

static void write_blocks(struct page *page, const char *title, const struct document *document,
                         const uint64_t *wholes) {
    fprintf(page->out, "<section class=\"panel\" aria-label=\"%s\">", title);
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        if (document->blocks[i].kind == BLOCK_TABLE || !is_in_header(page, &document->blocks[i])) {
            page_write_block(page, &document->blocks[i], (struct table_style){true, wholes});
        }
    }
    fputs("</section>\n", page->out);
}

void page_write_panel(struct page *page, const char *title, struct document *document, const uint64_t *wholes) {
    bool has_table = false;
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        has_table |= document->blocks[i].kind == BLOCK_TABLE;
    }
    if (has_table) {
        write_blocks(page, title, document, wholes);
    }
    document_free(document);
    *document = (struct document){0};
}

void page_write_document(struct page *page, const struct document *document) {
    document_add(&page->header, BLOCK_HEADING, "%s", document->blocks[0].text);
    page_begin(page, page->header.blocks[0].text);
    fputs("<article>", page->out);
    page_write_header(page);
    write_blocks(page, "Summary", document, NULL);
    fputs("</article>\n", page->out);
    page_end(page);
}
