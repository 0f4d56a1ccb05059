#include "engine/core/tool.h"

#include "engine/arch/emit.h"
#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/runtime/lock.h"

#include <string.h>

struct core core;

/* Takes the name out of a list in which each is followed by a comma. False if it is not there. */
static bool take_name(char *list, const char *name) {
    size_t length = strlen(name);
    for (char *at = list; *at != '\0'; at++) {
        if ((at == list || at[-1] == ',') && starts_with(at, name) && at[length] == ',') {
            memmove(at, at + length + 1, strlen(at + length));
            return true;
        }
    }
    return false;
}

bool tool_is_named(const struct tool *tool) {
    return take_name(core.unclaimed_names, tool->name);
}

void tools_start(struct tool *const *all) {
    memcpy(core.unclaimed_names, ledger.settings.tools, sizeof core.unclaimed_names - 1);
    for (unsigned count = 0, readers = 0; *all != NULL; all++) {
        struct tool *tool = *all;
        ASSERT(count < MAX_TOOLS && (tool->read == NULL) == (tool->prepare == NULL));
        tool->slot = count;
        if (tool->start != NULL && !tool->start()) {
            continue;
        }
        core.tools[count++] = tool;
        core.uses_fuel |= tool->refuel != NULL;
        if (tool->read != NULL) {
            tool->summaries = allocate_pages(ledger.bank_capacity * sizeof *tool->summaries);
            core.readers[readers++] = tool;
        }
    }
    __atomic_store_n(&ledger.header->events.is_complete, true, __ATOMIC_RELEASE);
    if (core.unclaimed_names[0] != '\0') {
        core.unclaimed_names[strlen(core.unclaimed_names) - 1] = '\0';
        engine_fail(0, "TALLY_TOOLS: the engine has no tool to turn on by the name of %s", core.unclaimed_names);
    }
}

void tools_adopt(struct thread *thread, const struct thread *parent) {
    for (struct tool *const *tool = core.tools; *tool != NULL; tool++) {
        size_t size = (*tool)->state_size;
        void **state = &thread->tool_states[(*tool)->slot];
        if (*state == NULL && size != 0) {
            *state = size < runtime.page_size ? arena_allocate(&core.small_states, size) : allocate_pages(size);
        }
    }
    EACH_TOOL(tool, inherit) {
        tool->inherit(thread, parent);
    }
}

void tools_notice(struct thread *thread, enum happening happening) {
    ASSERT_LOCKED();
    log_drain(thread);
    EACH_TOOL(tool, notice) {
        tool->notice(thread, happening);
    }
}

void tools_note_jump(struct thread *thread) {
    EACH_TOOL(tool, jumped) {
        if (thread->scratch->watched_frame != NO_FRAME) {
            tool->jumped(thread);
        }
    }
}
