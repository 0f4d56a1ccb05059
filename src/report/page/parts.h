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
/* Writes nothing if the document has no table. Empties it. */
void page_write_panel(struct page *page, const char *title, struct document *document);

/* A panel of annotated functions; each call of page_write_function() between these two adds one. */
void page_begin_code(struct page *page);
void page_end_code(struct page *page);
bool page_has_room_for_code(const struct page *page);

/* How the panel lists a function. */
struct code_entry {
    const char *name, *image;
    struct cell figure;
};

void page_begin_function(struct page *page, const struct code_entry *entry);
/* `version` is NULL, "old" or "new". */
bool page_write_code(struct page *page, const struct profile *profile, uint32_t function, const char *version,
                     struct error *error);
void page_end_function(struct page *page);
