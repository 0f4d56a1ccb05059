/* Tables, as assets/tables.js reads them. They can be read without it too, as far as their rows are not packed. */
#pragma once

#include "report/page/page.h"

struct table_style {
    bool packs;             /* all but the first rows */
    const uint64_t *wholes; /* for each event, what shares are of; NULL if the table cannot follow the chosen event */
};

/* A table or any other block. */
void page_write_block(struct page *page, const struct block *block, struct table_style style);
void page_free_texts(struct page *page);
