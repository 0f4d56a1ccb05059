/* What all of tally's pages share: the head, the look, and the way that text and tables are written. */
#pragma once

#include "base/output.h"
#include "report/document.h"

extern const struct output_kind html_output;

/* The files in assets/. */
extern const char asset_base_css[], asset_handlers_css[], asset_report_css[];
extern const char asset_view_js[], asset_functions_js[], asset_flame_js[], asset_tables_js[], asset_code_js[],
    asset_report_js[];

/* Up to the start of the body. `style` adds to base.css. The page is forbidden to load anything. */
void html_begin(FILE *out, const char *title, const char *style, bool has_scripts);

/* The text as a page shows it: printable, and cut short if it is very long. Free it. */
char *html_label(const char *text) __attribute__((returns_nonnull));
/* That label, escaped for an element or a quoted attribute. */
void html_text(FILE *out, const char *text);
/* `class` may be NULL. */
void html_element(FILE *out, const char *tag, const char *class, const char *text);
/* What a page says in place of a source, of the inclusive costs of a profile whose contexts were merged. */
#define HTML_APPROXIMATE "approximate"
/* Says where a figure came from. */
void html_origin(FILE *out, const char *origin);

const char *html_column_class(const struct column *column);
void html_cell(FILE *out, const struct column *column, const struct cell *cell);
