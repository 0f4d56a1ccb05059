#include "collect/sample/kernel.h"

#include "symbols/image.h"

struct kernel_symbol {
    uint64_t address;
    const char *name; /* then a tab and "[module]", if it is in one */
    uint32_t order, row;
};

struct kernel_symbols {
    struct kernel_symbol *list; /* stb_ds array, by address */
    struct {
        const char *key;
        uint32_t value;
    } * images;
    struct arena arena;
};

/* Lines are "ADDRESS TYPE NAME". Those who may not see addresses get zeros. */
static void read_symbols(struct kernel_symbols *symbols, size_t most) {
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];
    while (file != NULL && arrlenu(symbols->list) < most && fgets(line, sizeof line, file) != NULL) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        rest[strcspn(rest, "\n")] = '\0';
        if (strlen(rest) <= 3 || strchr("tTwW", rest[1]) == NULL) {
            continue;
        }
        if (address == 0) {
            break;
        }
        struct kernel_symbol symbol = {address, arena_text(&symbols->arena, rest + 3), arrlenu(symbols->list),
                                       PROFILE_NONE};
        arrput(symbols->list, symbol);
    }
    if (file != NULL) {
        fclose(file);
    }
}

/* Of several names for one address, the last listed is used, as by perf. */
static int by_address(const void *left, const void *right) {
    const struct kernel_symbol *a = left, *b = right;
    return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->order, b->order);
}

bool kernel_symbols_visible(void) {
    struct kernel_symbols *symbols = xcalloc(1, sizeof *symbols);
    read_symbols(symbols, 1);
    bool visible = symbols->list != NULL;
    kernel_symbols_free(symbols);
    return visible;
}

static struct kernel_symbols *load(struct profile *profile) {
    struct kernel_symbols *symbols = xcalloc(1, sizeof *symbols);
    read_symbols(symbols, SIZE_MAX);
    if (symbols->list == NULL) {
        profile_remark(profile, REMARK_NOTE,
                       "The kernel's functions have no names; to see them, run `sudo sysctl kernel.kptr_restrict=0`.");
    }
    arrput(symbols->list, ((struct kernel_symbol){.name = UNKNOWN_FUNCTION, .row = PROFILE_NONE}));
    arrsort(symbols->list, by_address);
    return symbols;
}

static uint32_t add_row(struct kernel_symbols *symbols, struct profile *profile, const struct kernel_symbol *symbol) {
    int length = (int)strcspn(symbol->name, "\t");
    const char *module = symbol->name[length] != '\0' ? symbol->name + length + 1 : "[kernel]";
    if (shgeti(symbols->images, module) < 0) {
        uint32_t image = profile_add_image(profile, module, NULL, NULL);
        profile->images[image].kind = IMAGE_KERNEL;
        shput(symbols->images, module, image);
    }
    const char *name = arena_format(&symbols->arena, "%.*s", length, symbol->name);
    return profile_add_function(profile, shget(symbols->images, module), name, symbol->address);
}

uint32_t kernel_function_row(struct kernel_symbols **symbols, struct profile *profile, uint64_t address) {
    *symbols = *symbols != NULL ? *symbols : load(profile);
    struct kernel_symbol *found = (*symbols)->list;
    for (size_t count = arrlenu(found); count > 1; count -= count / 2) {
        found += found[count / 2].address <= address ? count / 2 : 0;
    }
    found->row = found->row != PROFILE_NONE ? found->row : add_row(*symbols, profile, found);
    return found->row;
}

void kernel_symbols_free(struct kernel_symbols *symbols) {
    if (symbols != NULL) {
        arrfree(symbols->list);
        shfree(symbols->images);
        arena_free(&symbols->arena);
        free(symbols);
    }
}
