/* What the layers above all share: threads, the tools that are on, and the log that tools read. This is what the folder
 * keeps for the process. The engine's lock guards it, but for what never changes once the program has started. */
#pragma once

#include "engine/core/clock.h"
#include "engine/core/route.h"
#include "engine/core/tool.h"

struct core {
    struct thread *threads;  /* every struct thread, live or not */
    struct thread *finished; /* those that can serve again */
    struct map banks_of_threads;

    struct array entries, free_entries; /* scope.c */
    uint32_t first_ground;              /* the row of REGIONS that the process was started in */
    struct array open_regions;          /* other_threads.c: their names */
    struct map peers;                   /* the same: by a thread's row and a name that it has entered */

    struct tool *tools[MAX_TOOLS + 1];   /* those that are on, up to a NULL */
    struct tool *readers[MAX_TOOLS + 1]; /* those of them that read the log */
    const struct machine *machine;       /* that a tool shows the program, or NULL */
    struct run_clock clock;
    bool uses_fuel; /* some tool has `refuel` */
    char unclaimed_names[sizeof ledger.settings.tools];
    struct array small_states;

    bool logs_go_unread;
    uint32_t readings; /* how often that has ended */
    struct array summaries;
    struct step steps[MAX_PATH_INSTRUCTIONS]; /* of the route that was asked for last */
};

extern struct core core;

/* Runs the next statement for each `tool` that is on and has that callback. */
#define EACH_TOOL(tool, callback)                                                                  \
    for (struct tool *const *each = core.tools, *(tool) = *each; (tool) != NULL; (tool) = *++each) \
        if ((tool)->callback != NULL)

static inline bool log_is_on(void) {
    return core.readers[0] != NULL;
}
