/* Inlined calls. An instruction or a call site lies in a chain of them, which its position leads to. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Finds a row of `inlined_symbols`, or adds it. */
uint32_t profile_inlined_symbol(struct profile *profile, const char *symbol);
/* Finds an inlined call, or adds it. Returns it as a position's `inlined`. */
uint32_t profile_inlined_call(struct profile *profile, uint32_t symbol, struct profile_position site);

/* A number for what a call inlined. Symbols that spell the same name, as a constructor's do, get the same number. */
uint32_t profile_inlined_callee(const struct profile *profile, const struct profile_inlined_call *call);
/* The name of such a callee. It lives as long as the profile. */
const char *profile_inlined_name(const struct profile *profile, uint32_t callee);

/* The call that a position lies within; NULL if it is in its function itself. */
static inline const struct profile_inlined_call *profile_call_around(const struct profile *profile,
                                                                     struct profile_position position) {
    return position.inlined != 0 ? &profile->inlined_calls[position.inlined - 1] : NULL;
}

/* The line of the function itself that a position stems from. */
struct profile_position profile_outermost(const struct profile *profile, struct profile_position position);
/* The innermost function at a position of `function`. */
const char *profile_name_at(const struct profile *profile, uint32_t function, struct profile_position position);

/* Makes inlined functions functions, with their instructions, contexts and call sites. The copies of one name in an
 * image share a row, which is that of the function itself if it ran too. Fails on damaged instructions. */
bool profile_expand_inlined(struct profile *profile, struct error *error);
