#include "engine/tools/jit_names/jit_names.h"

#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/linux/maps.h"
#include "engine/runtime/sys.h"

static void retire_if_generated(uint32_t block) {
    if (block_is_generated(block_row(block))) {
        block_retire(block);
    }
}

void jit_names_change(uint64_t start, uint64_t size) {
    const struct area *area = maps_find(start);
    if (area != NULL && (area->flags & AREA_HAS_CODE) && size != 0) {
        block_visit_range(start, size < area->end - start ? start + size : area->end, retire_if_generated);
    }
    block_forget_retired();
}

static bool start(void) {
    syscall_watch(&jit_names_tool, SYS_openat);
    syscall_watch(&jit_names_tool, SYS_openat2);
    return true;
}

/* Most programs have no JIT, and so are spared the search for its hooks. */
static void look_for_jit(uint32_t mapping) {
    if (mapping_row(mapping)->kind == MAPPING_ANONYMOUS) {
        hooks_want(&jit_names_tool, 1 << HOOK_JIT_REGISTER | 1 << HOOK_JIT_DESCRIPTOR);
    }
}

static bool take_hook(uint32_t mapping, const struct counts_hook *hook) {
    if (hook->kind == HOOK_JIT_DESCRIPTOR) {
        gdb_add_descriptor(mapping, hook->address);
    }
    return hook->kind == HOOK_JIT_REGISTER;
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    (void)traits;
    return hooks_find(block, HOOK_JIT_REGISTER) != NULL ? BLOCK_VISITED : 0;
}

static void visit(struct thread *thread, uint32_t block) {
    (void)thread;
    if (hooks_find(block, HOOK_JIT_REGISTER) != NULL) {
        gdb_registered(block_row(block)->mapping);
    }
}

struct tool jit_names_tool = {"jit_names",
                              start,
                              .new_mapping = look_for_jit,
                              .take_hook = take_hook,
                              .new_block = mark_block,
                              .visit = visit,
                              .filter = name_files_filter};
