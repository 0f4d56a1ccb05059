#include "collect/exact/stack_hooks.h"

#include "base/memory.h"

static const struct {
    const char *symbol;
    enum counts_stack_hook hook;
} go_functions[] = {
    {"runtime.schedule", STACK_GO_SCHEDULE},  {"runtime.runqput", STACK_GO_QUEUE},
    {"runtime.stackfree", STACK_GO_FREE},     {"runtime.mstart0", STACK_GO_THREAD},
    {"runtime.goexit1", STACK_GO_DETACH},     {"runtime.gcBgMarkWorker", STACK_GO_DETACH},
    {"runtime.runfinq", STACK_GO_DETACH},     {"runtime.runFinalizers", STACK_GO_DETACH},
    {"runtime.runCleanups", STACK_GO_DETACH},
};

static bool add(struct image *image, uint64_t bias, const char *name, enum counts_stack_hook hook,
                struct counts_hook **hooks) {
    struct symbol symbol;
    bool found = image_find_symbol(image, name, &symbol) && symbol.is_code;
    if (found) {
        arrput(*hooks, ((struct counts_hook){symbol.address + bias, HOOK_STACK, hook}));
    }
    return found;
}

/* In a symbol table, Go's assembly functions have a suffix, and the plain name may be a wrapper's. */
void stack_hooks_add(struct image *image, uint64_t bias, struct counts_hook **hooks) {
    add(image, bias, "makecontext", STACK_MAKE_CONTEXT, hooks);
    add(image, bias, "pthread_create", STACK_MAKE_THREAD, hooks);
    bool is_go = add(image, bias, "runtime.gogo.abi0", STACK_GO_RESUME, hooks) ||
                 add(image, bias, "runtime.gogo", STACK_GO_RESUME, hooks);
    for (size_t i = 0; is_go && i < COUNT_OF(go_functions); i++) {
        add(image, bias, go_functions[i].symbol, go_functions[i].hook, hooks);
    }
}
