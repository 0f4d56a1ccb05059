/* The parts that pages are made of. assets/report.js turns panels into tabs. */
#pragma once

#include "report/figures.h"
#include "report/page/page.h"

/* A sort or a filter is right only if it sees every row. */
#define PAGE_ROWS SIZE_MAX

enum { PAGE_CARDS = 6 };

void page_begin(struct page *page, const char *title);
void page_end(struct page *page);

/* Writes the header's first block as the title, and the others under it. */
void page_write_header(struct page *page);
/* A headline figure. `detail` may be NULL. */
void page_write_card(struct page *page, const char *name, const struct cell *figure, const char *detail,
                     enum profile_source source);
/* Writes nothing if the document has no table. Empties it. `wholes` is as in a table_style. */
void page_write_panel(struct page *page, const char *title, struct document *document, const uint64_t *wholes);
