/* --html. Each function does nothing unless it was given. */
#pragma once

#include "cli/outputs.h"
#include "report/comparison.h"

bool page_output_profile(struct outputs *outputs, const struct profile *profile, struct error *error);
/* `comparisons` is an stb_ds array. */
bool page_output_comparisons(struct outputs *outputs, const struct comparison *comparisons, struct error *error);
bool page_output_document(const struct outputs *outputs, const struct document *document, struct error *error);
