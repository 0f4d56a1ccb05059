/* The data of a flame graph, which assets/flame.js draws: calling contexts if there are any, else images and their
 * functions. */
#pragma once

#include "report/figures.h"
#include "report/page/page.h"

/* One graph for each of the figures, which must all be events. */
void flame_write_profile(struct page *page, const struct figures *figures);
/* Both profiles in one graph, of the leading event. */
void flame_write_diff(struct page *page, const struct diff *diff);
