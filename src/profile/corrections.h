/* Where the tree of contexts has been cut, a cost lies in some context of the right call, but not always below the
 * right callers. Corrections say what the inclusive costs that follow from such a tree lack, modulo 2^64. */
#pragma once

#include "profile/profile.h"

/* Finds or adds the correction for a function, a call or a call site, and returns its cost. */
uint64_t *profile_correction(struct profile *profile, struct correction_target target);

/* Adds the target's correction, if it has one, to an inclusive cost. */
void profile_apply_correction(const struct profile *profile, struct correction_target target, uint64_t *cost);

/* Adds the inclusive costs that follow from the tree alone to the corrections, or takes them away. */
void profile_correct_by_tree(struct profile *profile, bool adds);

void profile_drop_empty_corrections(struct profile *profile);

/* The calls are about to change, so only the corrections of functions will hold. */
void profile_drop_call_corrections(struct profile *profile);
