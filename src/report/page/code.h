/* The panel of annotated source and assembly. assets/code.js adds each function's callers and callees. */
#pragma once

#include "report/figures.h"
#include "report/page/page.h"

/* The user's own functions, and the costliest by each of the events. */
bool page_write_costly_code(struct page *page, const struct figures *events, struct error *error);
/* `functions` are the rows of the diff by function. */
bool page_write_changed_code(struct page *page, const struct diff *diff, const struct diff_row *functions,
                             bool has_own_lines, struct error *error);

/* What those two share. */
bool function_is_own(const struct profile *profile, uint32_t function);
bool page_has_room_for_code(const struct page *page);
void page_begin_code(struct page *page);
void page_begin_function(struct page *page, const char *name, const char *image, bool is_own);
/* `wholes` is as in a table_style. */
void page_write_code_blocks(struct page *page, const struct document *document, const uint64_t *wholes);
/* `version` is "old" or "new". */
bool page_write_assembly(struct page *page, const struct profile *profile, uint32_t function, const char *version,
                         struct error *error);
void page_end_function(struct page *page);
void page_end_code(struct page *page);
