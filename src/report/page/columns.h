/* What a page says about a table's column. */
#pragma once

#include "report/page/page.h"

struct column_label {
    const char *title;   /* no other column of the table has it */
    const char *meaning; /* a sentence or two */
    const char *origin;  /* where its figures came from; or NULL */
    uint32_t event;      /* the one that it counts, or is a share or an inclusive cost of; or PROFILE_NONE */
    enum column_role { ROLE_OTHER, ROLE_COUNT, ROLE_SHARE, ROLE_INCLUSIVE } role;
};

/* One for each column, in the table's arena. */
struct column_label *columns_label(const struct page *page, const struct table *table);
