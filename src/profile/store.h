/* Saved profiles: one SQLite file, whose schema is in docs/profiles.md. */
#pragma once

#include "base/output.h"
#include "profile/profile.h"

extern const struct output_kind profile_output;

/* Errors of the stream are left for its owner to find. */
bool profile_write(const struct profile *profile, FILE *out, struct error *error);
/* The file appears whole or not at all. */
bool profile_save(const struct profile *profile, const char *path, struct error *error);
/* Costs by instruction are most of a file, and are read only on request. Trusts nothing in the file. */
struct profile *profile_load(const char *path, bool with_instructions, struct error *error);
/* The same for what profile_write wrote, as a suite holds it. */
struct profile *profile_read(const void *bytes, size_t size, bool with_instructions, struct error *error);
