#include "collect/exact/calls.h"

#include "collect/exact/fold.h"
#include "profile/index.h"
#include "profile/sites.h"

#include <gelf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* ---- Bounds ---- */

struct code_section {
    uint64_t start, end;
    bool holds_stubs;
};

static int compare_sections(const void *left, const void *right) {
    return ORDER(((const struct code_section *)left)->start, ((const struct code_section *)right)->start);
}

static struct code_section *code_sections(Elf *elf) {
    struct code_section *sections = NULL;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        if (gelf_getshdr(section, &header) != NULL && (header.sh_flags & SHF_EXECINSTR) &&
            header.sh_type == SHT_PROGBITS && elf_rawdata(section, NULL) != NULL) {
            const char *name = elf_strptr(elf, names, header.sh_name);
            bool holds_stubs = name != NULL && strstr(name, "plt") != NULL;
            arrput(sections, ((struct code_section){header.sh_addr, header.sh_addr + header.sh_size, holds_stubs}));
        }
    }
    arrsort(sections, compare_sections);
    return sections;
}

/* The dynamic linker's trampoline ends by jumping to the function that it has looked up. */
static bool is_resolver(const struct function *function) {
    static const char prefix[] = "_dl_runtime_resolve";
    return function->symbol != NULL && strncmp(function->symbol, prefix, sizeof prefix - 1) == 0;
}

/* A function's number is one more than the index of the bound at its start. Code in no function has 0. */
static uint32_t number_of(const struct counts_hook *bounds, uint64_t start) {
    size_t count = arrlenu(bounds);
    while (count > 0 && bounds[count - 1].address >= start) {
        count--;
    }
    return count + 1;
}

static void add_bound(struct counts_hook **bounds, uint64_t address, uint32_t value) {
    if (arrlenu(*bounds) == 0 || (arrlast(*bounds).value | BOUND_ENTRY) != (value | BOUND_ENTRY)) {
        arrput(*bounds, ((struct counts_hook){address, HOOK_FUNCTION, value}));
    }
}

void calls_add_bounds(struct image *image, uint64_t bias, struct counts_hook **hooks) {
    struct code_section *sections = code_sections(image_elf(image));
    struct counts_hook *bounds = NULL;
    uint64_t address = 0;
    for (const struct code_section *section = sections; section < sections + arrlen(sections); section++) {
        if (address != 0 && address < section->start) {
            add_bound(&bounds, address, 0);
        }
        for (address = MAX(address, section->start); address < section->end;) {
            struct function function = image_function_at(image, address);
            uint32_t flags = (address == function.start ? BOUND_ENTRY : 0) |
                             (section->holds_stubs || is_resolver(&function) ? BOUND_STUB : 0);
            bool known = function.kind != FUNCTION_UNKNOWN;
            add_bound(&bounds, address, known ? number_of(bounds, function.start) * BOUND_NUMBER | flags : 0);
            address = MAX(function.end, address + 1);
        }
    }
    arrput(bounds, ((struct counts_hook){address, HOOK_FUNCTION, 0}));
    for (size_t i = 0; i < arrlenu(bounds); i++) {
        bounds[i].address += bias;
        arrput(*hooks, bounds[i]);
    }
    arrfree(bounds);
    arrfree(sections);
}

/* ---- Contexts ---- */

struct walk {
    struct fold *fold;
    struct places *places;
    const struct counts_file *file;
    uint32_t *rows;        /* for each context, its context in the profile, or its site context if there are sites;
                            * PROFILE_NONE for one with no cost in or below it */
    uint32_t *sums;        /* for each context, one more than its row of CONTEXT_SUMS; or 0 */
    uint32_t *functions;   /* for each block, one more than the function of its first instruction; 0 until needed */
    struct by_pair *sites; /* rows of the profile's, by the engine's site and the callee */
};

static bool contexts_are_sound(const struct counts_file *file) {
    const uint32_t *rows = file->header.rows;
    bool sound = true;
    for (uint32_t i = 0; sound && i < rows[TABLE_CONTEXTS]; i++) {
        const struct counts_context *context = &file->CONTEXTS[i];
        sound = (context->parent < i || context->parent == COUNTS_NONE) && context->block < rows[TABLE_BLOCKS] &&
                context->instruction < file->BLOCKS[context->block].instructions &&
                (context->site < rows[TABLE_BLOCKS] || context->site == COUNTS_NONE);
    }
    for (uint32_t i = 0; i < rows[TABLE_CONTEXT_SUMS]; i++) {
        sound &= file->CONTEXT_SUMS[i].context < rows[TABLE_CONTEXTS];
    }
    return sound;
}

/* A forked child inherits its parent's contexts, and most of them never run in it. */
static void mark_unused(const struct walk *walk) {
    const struct counts_file *file = walk->file;
    memset(walk->rows, 0xff, file->header.rows[TABLE_CONTEXTS] * sizeof *walk->rows);
    for (uint32_t i = 0; i < file->header.rows[TABLE_CONTEXT_SUMS]; i++) {
        const struct counts_context_sum *sum = &file->CONTEXT_SUMS[i];
        if (memcmp(sum->events, &(struct events){0}, sizeof sum->events) != 0) {
            walk->rows[sum->context] = 0;
        }
        walk->sums[sum->context] = i + 1;
    }
    for (uint32_t i = file->header.rows[TABLE_CONTEXTS]; i-- > 0;) {
        const struct counts_context *context = &file->CONTEXTS[i];
        walk->rows[i] = context->packed[0] != 0 ? 0 : walk->rows[i];
        if (walk->rows[i] == 0 && context->parent != COUNTS_NONE) {
            walk->rows[context->parent] = 0;
        }
    }
}

static uint32_t function_of(const struct walk *walk, const struct counts_context *context) {
    uint32_t *known = &walk->functions[context->block];
    if (context->instruction == 0 && *known != 0) {
        return *known - 1;
    }
    const struct counts_block *block = &walk->file->BLOCKS[context->block];
    uint64_t address = block->address;
    for (unsigned i = 0; i < context->instruction; i++) {
        address += counts_shapes(walk->file, block)[i] & SHAPE_LENGTH;
    }
    uint32_t function = places_find(walk->places, context->block, address)->function;
    *known = context->instruction == 0 ? function + 1 : *known;
    return function;
}

static uint32_t context_of(const struct fold *fold, uint32_t row) {
    return fold->instructions ? fold->profile->site_contexts[row].context : row;
}

/* A signal's handler, and a function that another runs on into, are called from no place. */
static uint32_t find_site(const struct walk *walk, uint32_t index, uint32_t caller, uint32_t callee) {
    struct profile_call_site site = {.caller = caller, .callee = callee};
    if (index != COUNTS_NONE && walk->file->BLOCKS[index].instructions != 0) {
        const struct counts_block *block = &walk->file->BLOCKS[index];
        unsigned length = counts_shapes(walk->file, block)[block->instructions - 1] & SHAPE_LENGTH;
        uint64_t address = block->address + block->size - length;
        const struct place *place = places_find(walk->places, index, address);
        if (place->function == caller) {
            site.address = address - place->bias;
            site.position = places_position(walk->places, place, address);
        }
    }
    return profile_call_site(walk->fold->profile, &site);
}

static uint32_t descend(struct walk *walk, uint32_t parent, uint32_t caller, uint32_t site, uint32_t callee) {
    struct profile *profile = walk->fold->profile;
    if (!walk->fold->instructions) {
        return profile_context(profile, parent, callee);
    }
    uint32_t row = hmget(walk->sites, PAIR_KEY(site, callee));
    if (row == PROFILE_NONE || profile->call_sites[row].caller != caller) {
        row = find_site(walk, site, caller, callee);
        hmput(walk->sites, PAIR_KEY(site, callee), row);
    }
    return profile_site_context(profile, parent, row);
}

/* Contexts may never claim more of a function than the counters gave it, so that every view of a profile agrees. */
static void charge(struct fold *fold, uint32_t row, uint64_t calls, const struct events *events) {
    struct profile *profile = fold->profile;
    struct profile_context *context = &profile->contexts[context_of(fold, row)];
    uint64_t cost[PROFILE_MAX_ROW_EVENTS];
    memset(cost, 0, profile->row_events * sizeof *cost);
    fold_charge(fold, cost, events);
    const uint64_t *whole = profile->functions[context->function].cost;
    uint64_t *claimed = fold->claimed + (size_t)context->function * profile->row_events;
    for (uint32_t event = 0; event < profile->row_events; event++) {
        cost[event] = MIN(cost[event], whole[event] - claimed[event]);
        claimed[event] += cost[event];
    }
    if (fold->instructions) {
        profile_charge_site_context(profile, row, calls, cost);
    } else {
        profile_add_cost(profile, context->cost, cost);
        context->calls += calls;
    }
}

static void extend_claims(struct fold *fold) {
    size_t needed = arrlenu(fold->profile->functions) * fold->profile->row_events;
    while (arrlenu(fold->claimed) < needed) {
        arrput(fold->claimed, 0);
    }
}

/* The engine takes each block of JIT code for a function. Those that share a name become one again here. */
static void add_context(struct walk *walk, uint32_t index) {
    struct profile *profile = walk->fold->profile;
    const struct counts_context *context = &walk->file->CONTEXTS[index];
    uint32_t parent = context->parent != COUNTS_NONE ? walk->rows[context->parent] : PROFILE_NONE;
    uint32_t function = function_of(walk, context);
    uint32_t caller =
        parent != PROFILE_NONE ? profile->contexts[context_of(walk->fold, parent)].function : PROFILE_NONE;
    bool continues = context->arrival != ARRIVAL_CALL && caller == function;
    walk->rows[index] = continues ? parent : descend(walk, parent, caller, context->site, function);
    struct events events = {0};
    uint64_t entries = counts_unpack_events(events.of, context->packed);
    if (walk->sums[index] != 0) { /* not charged by itself, since its extra reads and writes may be negative */
        const struct counts_context_sum *sum = &walk->file->CONTEXT_SUMS[walk->sums[index] - 1];
        add_events(&events, sum->events);
        entries += sum->entries;
    }
    extend_claims(walk->fold);
    charge(walk->fold, walk->rows[index], continues ? 0 : entries, &events);
}

void calls_fold(struct fold *fold, struct places *places) {
    const struct counts_file *file = places->file;
    const uint32_t *rows = file->header.rows;
    if (!fold->calls || !contexts_are_sound(file)) {
        return;
    }
    struct walk walk = {.fold = fold,
                        .places = places,
                        .file = file,
                        .rows = large_table(rows[TABLE_CONTEXTS], sizeof *walk.rows),
                        .sums = large_table(rows[TABLE_CONTEXTS], sizeof *walk.sums),
                        .functions = large_table(rows[TABLE_BLOCKS], sizeof *walk.functions)};
    hmdefault(walk.sites, PROFILE_NONE);
    mark_unused(&walk);
    for (uint32_t i = 0; i < rows[TABLE_CONTEXTS]; i++) {
        if (walk.rows[i] != PROFILE_NONE) {
            add_context(&walk, i);
        }
    }
    free(walk.rows);
    free(walk.sums);
    free(walk.functions);
    hmfree(walk.sites);
    if (file->header.contexts_merged) {
        profile_set_fact(fold->profile, FACT_CONTEXTS, "merged");
        profile_remark(fold->profile, REMARK_WARNING,
                       "a process had more than %" PRIu32 " calling contexts, and later ones were merged into earlier "
                       "ones: call counts and own costs are exact, but inclusive costs are not; raise --max-contexts",
                       file->header.settings.max_contexts);
    }
}

void calls_close(struct fold *fold) {
    struct profile *profile = fold->profile;
    if (!fold->calls) {
        return;
    }
    extend_claims(fold);
    uint64_t strays = 0;
    for (uint32_t function = 0; function < arrlenu(profile->functions); function++) {
        uint64_t rest[PROFILE_MAX_ROW_EVENTS] = {0};
        for (uint32_t event = 0; event < profile->row_events; event++) {
            rest[event] =
                profile->functions[function].cost[event] - fold->claimed[function * profile->row_events + event];
        }
        if (profile_cost_is_zero(profile, rest)) {
            continue;
        }
        if (fold->instructions) {
            uint32_t site = profile_unplaced_site(profile, PROFILE_NONE, function);
            profile_charge_site_context(profile, profile_site_context(profile, PROFILE_NONE, site), 0, rest);
        } else {
            uint32_t root = profile_context(profile, PROFILE_NONE, function);
            profile_add_cost(profile, profile->contexts[root].cost, rest);
        }
        strays += rest[EVENT_INSTRUCTIONS];
    }
    if (strays != 0) {
        profile_remark(profile, REMARK_NOTE,
                       "%" PRIu64
                       " instructions have no known caller and stand as roots of the call graph, as the last "
                       "ones of a killed thread do",
                       strays);
    }
    arrfree(fold->claimed);
}
