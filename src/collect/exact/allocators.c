#include "collect/exact/allocators.h"

#include "base/memory.h"
#include "contract/allocations.h"

#include <string.h>

/* Spaces separate the names. */
static const struct {
    union counts_allocator arguments;
    const char *names;
} allocators[] = {
    {{{.size = 1}}, "malloc valloc pvalloc mallocx"},
    {{{.size = 2, .count = 1}}, "calloc"},
    {{{.size = 2}}, "memalign aligned_alloc"},
    {{{.size = 3, .stored_at = 1}}, "posix_memalign"},
    {{{.size = 2, .old = 1}}, "realloc reallocf rallocx"},
    {{{.size = 3, .count = 2, .old = 1}}, "reallocarray"},
    {{{.old = 1}}, "free cfree free_sized free_aligned_sized dallocx sdallocx"},

    /* operator new and delete, in all the forms that a program can replace. */
    {{{.size = 1}},
     "_Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t"
     " _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t"},
    {{{.old = 1}},
     "_ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t"
     " _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_t"
     " _ZdaPvmSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t"},
    /* The way out of an operator new that throws. */
    {{{0}}, "__cxa_allocate_exception"},

    {{{.size = 1}}, "__rust_alloc __rust_alloc_zeroed __rg_alloc __rg_alloc_zeroed"},
    {{{.size = 4, .old = 1}}, "__rust_realloc __rg_realloc"},
    {{{.old = 1}}, "__rust_dealloc __rg_dealloc"},

    {{{.size = 1}},
     "mi_zalloc mi_malloc_small mi_zalloc_small mi_malloc_aligned mi_zalloc_aligned mi_malloc_aligned_at"
     " mi_zalloc_aligned_at mi_new mi_new_nothrow mi_new_aligned mi_new_aligned_nothrow"},
    {{{.size = 2, .count = 1}}, "mi_mallocn mi_calloc_aligned mi_calloc_aligned_at mi_new_n"},
    {{{.size = 2}}, "mi_heap_malloc mi_heap_zalloc mi_heap_malloc_small mi_heap_malloc_aligned mi_heap_zalloc_aligned"},
    {{{.size = 3, .count = 2}}, "mi_heap_calloc mi_heap_mallocn mi_heap_calloc_aligned"},
    {{{.size = 2, .old = 1}}, "mi_rezalloc mi_realloc_aligned mi_rezalloc_aligned mi_new_realloc"},
    {{{.size = 3, .count = 2, .old = 1}}, "mi_reallocn mi_recalloc mi_new_reallocn"},
    {{{.size = 3, .old = 2}}, "mi_heap_realloc mi_heap_rezalloc mi_heap_realloc_aligned"},
    {{{.text = 1}}, "mi_strdup mi_strndup"},
    {{{.old = 1}}, "mi_free_size mi_free_aligned mi_free_size_aligned"},
};

/* What glibc, jemalloc, its Rust crate, mimalloc and tcmalloc put before the usual names. */
static const char *const prefixes[] = {"__libc_", "je_", "_rjem_", "mi_", "tc_"};

struct allocator_by_name {
    char *key;
    uint32_t value;
};

static struct allocator_by_name *index_names(void) {
    struct allocator_by_name *index = NULL;
    sh_new_arena(index);
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        char *names = xstrdup(allocators[i].names), *rest = NULL;
        for (char *name = strtok_r(names, " ", &rest); name != NULL; name = strtok_r(NULL, " ", &rest)) {
            shput(index, name, allocators[i].arguments.value);
        }
        free(names);
    }
    return index;
}

/* Newer Rust compilers mangle these names into a crate of their own. */
static const char *without_crate(const char *symbol) {
    const char *crate = strncmp(symbol, "_RNvC", strlen("_RNvC")) == 0 ? strstr(symbol, "7___rustc") : NULL;
    if (crate == NULL) {
        return symbol;
    }
    const char *length = crate + strlen("7___rustc"), *name = length + strspn(length, "0123456789");
    return name + (*name == '_');
}

static ptrdiff_t find(struct allocator_by_name *index, const char *symbol) {
    char name[64];
    symbol = without_crate(symbol);
    size_t length = strcspn(symbol, "@");
    if (length >= sizeof name) {
        return -1;
    }
    *(char *)mempcpy(name, symbol, length) = '\0';
    ptrdiff_t row = shgeti(index, name);
    for (size_t i = 0; row < 0 && i < COUNT_OF(prefixes); i++) {
        row = strncmp(name, prefixes[i], strlen(prefixes[i])) == 0 ? shgeti(index, name + strlen(prefixes[i])) : -1;
    }
    return row;
}

void allocators_add_hooks(struct image *image, uint64_t bias, struct counts_hook **hooks) {
    struct allocator_by_name *index = index_names();
    for (size_t i = 0, count = image_symbol_count(image); i < count; i++) {
        struct symbol symbol;
        ptrdiff_t row = image_symbol(image, i, &symbol) && symbol.type == STT_FUNC ? find(index, symbol.name) : -1;
        if (row >= 0) {
            arrput(*hooks, ((struct counts_hook){symbol.address + bias, HOOK_ALLOCATOR, index[row].value}));
        }
    }
    shfree(index);
}
