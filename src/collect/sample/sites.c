#include "collect/sample/sites.h"

#include "collect/sample/kernel.h"
#include "collect/sample/registers.h"
#include "collect/source_files.h"
#include "lib/ticks.h"
#include "profile/instructions.h"
#include "profile/sites.h"

#include <sys/stat.h>

struct site_key {
    const void *owner; /* the image or the JIT; NULL for the kernel */
    uint64_t place, generation;
};

struct site_by_key {
    struct site_key key;
    struct site *value;
};

/* A node of the tree of stacks. Its key pairs its parent with its site. */
struct stack_node {
    uint64_t key;
    uint64_t *cost;
};

struct frames_by_image {
    struct image *key;
    Dwarf_CFI *value;
};

/* Returns the site, with `is_new` set if it is still to be resolved. */
static struct site *find_site(struct sites *sites, struct site_key key, bool *is_new) {
    struct site *site = hmget(sites->by_key, key);
    *is_new = site == NULL;
    if (site == NULL) {
        site = xcalloc(1, sizeof *site);
        *site = (struct site){.function = PROFILE_NONE, .index = hmlenu(sites->by_key), .address = key.place};
        hmput(sites->by_key, key, site);
    }
    return site;
}

struct site *site_in_file(struct sites *sites, struct code_image *image, uint64_t offset) {
    bool is_new;
    struct site *site = find_site(sites, (struct site_key){image, offset, 0}, &is_new);
    if (is_new) {
        struct image *symbols = code_image_check(image) == NULL ? code_image_symbols(image) : NULL;
        struct function function = {.kind = FUNCTION_UNKNOWN};
        if (symbols != NULL && image_address_of(symbols, offset, &site->address)) {
            site->image = image;
            function = image_function_at(symbols, site->address);
        }
        site->function = code_function_row(&sites->images, image, &function);
    }
    return site;
}

/* An address may be other code whenever the jitdump has grown. So samples share a site only if they were taken since
 * it was last seen to grow. */
static uint64_t jit_generation(struct jit_source *source, uint64_t time) {
    if (source->dump_path == NULL) {
        return 0;
    }
    if (time > source->checked) {
        struct stat dump;
        source->checked = tally_clock_ns(CLOCK_MONOTONIC);
        if (stat(source->dump_path, &dump) == 0 && (uint64_t)dump.st_size != source->dump_size) {
            source->dump_size = dump.st_size;
            source->grown = source->checked;
        }
    }
    return time < source->grown ? time : source->grown;
}

struct site *site_in_jit(struct sites *sites, struct jit_source *source, uint64_t address, uint64_t time) {
    bool is_new;
    struct site *site = find_site(sites, (struct site_key){source, address, jit_generation(source, time)}, &is_new);
    if (is_new) {
        site->jit = source;
        site->time = time;
    }
    return site;
}

struct site *site_in_kernel(struct sites *sites, uint64_t address) {
    bool is_new;
    struct site *site = find_site(sites, (struct site_key){NULL, address, 0}, &is_new);
    if (is_new) {
        site->function = kernel_function_row(&sites->kernel, sites->images.profile, address);
    }
    return site;
}

static struct site *site_named(struct sites *sites, struct site **kept, const char *name) {
    if (*kept == NULL) {
        bool is_new;
        struct profile *profile = sites->images.profile;
        *kept = find_site(sites, (struct site_key){kept, 0, 0}, &is_new);
        (*kept)->function = profile_add_function(profile, profile_add_image(profile, name, NULL, NULL), name, 0);
    }
    return *kept;
}

struct site *site_unknown(struct sites *sites) {
    return site_named(sites, &sites->unknown, UNKNOWN_FUNCTION);
}

struct site *site_truncated(struct sites *sites) {
    return site_named(sites, &sites->truncated, "[truncated]");
}

Dwarf_Frame *site_frame(struct sites *sites, struct site *site) {
    struct image *image = site->frame_sought || site->image == NULL ? NULL : code_image_symbols(site->image);
    site->frame_sought = true;
    if (image != NULL) {
        if (hmgeti(sites->frames, image) < 0) {
            hmput(sites->frames, image, dwarf_getcfi_elf(image_elf(image)));
        }
        Dwarf_CFI *table = hmget(sites->frames, image);
        bool found = table != NULL && dwarf_cfi_addrframe(table, site->address, &site->frame) == 0;
        /* A program built without unwind tables has .debug_frame. A library's debug file is too slow to ask idly. */
        if (!found && (table == NULL || image_is_executable(image))) {
            table = dwarf_getcfi(image_dwarf(image));
            found = table != NULL && dwarf_cfi_addrframe(table, site->address, &site->frame) == 0;
        }
        site->frame = found ? site->frame : NULL;
    }
    return site->frame;
}

static void count_in(struct profile *profile, uint64_t **cost, uint32_t event) {
    *cost = *cost != NULL ? *cost : profile_new_cost(profile);
    (*cost)[event]++;
}

void sites_count(struct sites *sites, struct site *site, uint32_t event) {
    count_in(sites->images.profile, &site->cost, event);
}

void sites_count_stack(struct sites *sites, struct site *const *stack, uint32_t event) {
    ptrdiff_t node = -1; /* which is PROFILE_NONE in a key */
    for (size_t i = arrlenu(stack); i-- > 0;) {
        uint64_t key = PAIR_KEY((uint32_t)node, stack[i]->index);
        node = hmgeti(sites->nodes, key);
        if (node < 0) {
            node = hmlen(sites->nodes);
            hmputs(sites->nodes, ((struct stack_node){.key = key}));
        }
    }
    count_in(sites->images.profile, &sites->nodes[node].cost, event);
}

/* ---- The end ---- */

static struct jit_function find_jit_function(struct profile *profile, const struct site *site) {
    struct jit_function function = {0};
    for (struct jit_source *source = site->jit; function.symbol == NULL && source != NULL; source = source->parent) {
        if (source->names == NULL) {
            struct error error;
            source->names = jit_names_new();
            jit_names_read_default(source->names, source->pid, source->started_ns, NULL);
            if (source->dump_path != NULL &&
                !jit_names_read(source->names, JIT_JITDUMP, source->dump_path, NULL, &error)) {
                profile_remark(profile, REMARK_WARNING, "%s", error.message);
            }
        }
        function = jit_names_find(source->names, site->address, site->time);
    }
    if (function.symbol == NULL && site->cost != NULL) {
        profile_remark(profile, REMARK_NOTE,
                       "Some JIT code has no name; have the runtime write a perf map or a jitdump, "
                       "as with `node --perf-basic-prof` or `erl +JPperf map`.");
    }
    return function;
}

static void read_code(struct image *image, struct profile_instruction *instruction) {
    size_t file_size = 0;
    uint64_t offset;
    const char *file = elf_rawfile(image_elf(image), &file_size);
    if (file != NULL && image_offset_of(image, instruction->address, &offset) && offset < file_size) {
        instruction->size = instruction_length(file + offset, file_size - offset);
        instruction->code = instruction->size != 0 ? (const uint8_t *)file + offset : NULL;
    }
}

static struct profile_position position_of(struct source_rows *source, const struct site *site) {
    struct image *image = site->image != NULL ? code_image_symbols(site->image) : NULL;
    return image != NULL ? source_position(source, image, site->address)
                         : source_position_of_line(source, &site->jit_line);
}

static void add_instruction(struct source_rows *source, const struct site *site) {
    struct profile *profile = source->profile;
    struct profile_instruction instruction = {.address = site->address, .cost = site->cost};
    const char *problem = site->image != NULL ? code_image_check(site->image) : NULL;
    if (problem != NULL) {
        profile_remark(profile, REMARK_WARNING, "%s, so its samples have no code or source lines", problem);
    }
    struct image *image = site->image != NULL ? code_image_symbols(site->image) : NULL;
    if (image != NULL) {
        read_code(image, &instruction);
    }
    instruction_set_position(&instruction, position_of(source, site));
    profile_add_instruction(profile, site->function, &instruction);
}

static const struct site *site_of(const struct sites *sites, uint32_t node) {
    return sites->by_key[(uint32_t)sites->nodes[node].key].value;
}

/* A node comes after its parent, and nodes in the same function merge. */
static void add_contexts(const struct sites *sites, struct source_rows *source, bool with_lines) {
    struct profile *profile = source->profile;
    uint32_t *rows = xcalloc(hmlenu(sites->nodes), sizeof *rows);
    for (size_t i = 0; i < hmlenu(sites->nodes); i++) {
        uint32_t parent = sites->nodes[i].key >> 32;
        struct profile_call_site call = {.caller = PROFILE_NONE, .callee = site_of(sites, i)->function};
        if (parent != PROFILE_NONE) {
            call.caller = site_of(sites, parent)->function;
            call.address = site_of(sites, parent)->address;
            call.position = with_lines ? position_of(source, site_of(sites, parent)) : call.position;
        }
        rows[i] = profile_site_context(profile, parent != PROFILE_NONE ? rows[parent] : PROFILE_NONE,
                                       profile_call_site(profile, &call));
        profile_charge_site_context(profile, rows[i], 0, sites->nodes[i].cost);
    }
    free(rows);
}

static void free_sites(struct sites *sites) {
    for (size_t i = 0; i < hmlenu(sites->by_key); i++) {
        struct site *site = sites->by_key[i].value;
        for (struct jit_source *source = site->jit; source != NULL && source->names != NULL; source = source->parent) {
            jit_names_free(source->names);
            source->names = NULL;
        }
        free(site->frame);
        free(site);
    }
    for (size_t i = 0; i < hmlenu(sites->frames); i++) {
        dwarf_cfi_end(sites->frames[i].value);
    }
    hmfree(sites->by_key);
    hmfree(sites->nodes);
    hmfree(sites->frames);
    kernel_symbols_free(sites->kernel);
    code_images_close(&sites->images);
}

void sites_finish(struct sites *sites, bool instructions) {
    struct profile *profile = sites->images.profile;
    struct source_rows source = {.profile = profile};
    for (size_t i = 0; i < hmlenu(sites->by_key); i++) {
        struct site *site = sites->by_key[i].value;
        if (site->jit != NULL) {
            struct jit_function function = find_jit_function(profile, site);
            site->function = jit_function_row(&sites->images, &function);
            site->jit_line = function.line;
        }
        if (site->cost != NULL) {
            profile_add_cost(profile, profile->functions[site->function].cost, site->cost);
        }
        if (site->cost != NULL && instructions) {
            add_instruction(&source, site);
        }
    }
    add_contexts(sites, &source, instructions);
    source_rows_free(&source);
    profile_sum_functions(profile);
    free_sites(sites);
}
