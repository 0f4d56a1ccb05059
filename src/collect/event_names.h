/* Event names as the commands take them: libtally's, and this processor's own from libpfm4. */
#pragma once

#include "base/error.h"
#include "lib/events.h"

/* Appends a comma-separated list, but for the names that `events` has already. */
bool event_names_parse(struct tally_events *events, const char *list, struct error *error);

/* ---- What each system provides ---- */

tally_event_resolver native_event_resolve;
/* Calls `visit` for each of the processor's own events. Fails if they cannot be listed. */
bool native_events_visit(void (*visit)(void *context, const char *name, const char *description), void *context,
                         struct error *error);
