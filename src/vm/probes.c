#include "vm/probes.h"

#include "base/memory.h"

#include <assert.h>
#include <elf.h>

/* In instructions: how far into a handler its store can be, and a fetch after the load of its counter. */
enum { REACH = 64 };

/* A fetch may come before or after the counter has been advanced. */
enum { FURTHEST_FETCH = 8 };

struct search {
    struct vm *vm;
    const struct runtime_script *script;
    enum counts_runtime runtime;
    uint8_t stack_pointer, first_argument;
    struct probe *probes;
    struct seen_address {
        uint64_t key;
    } * seen;
};

static void add(struct search *search, uint64_t address, union counts_probe probe) {
    probe.runtime = search->runtime;
    arrput(search->probes, ((struct probe){address, probe}));
}

static bool is_field(const struct search *search, const struct effect *access, unsigned offset) {
    return access->width == search->vm->binary->pointer_size && access->offset == offset &&
           access->index == REGISTER_NONE && access->base != REGISTER_NONE && access->base != search->stack_pointer;
}

/* A handler saves the counter before it does anything that could look at it. Later stores to that field may be to the
 * frames of callees and generators. Returns whether any path has such a store. */
static bool find_first_stores(struct search *search, uint64_t address, unsigned reach) {
    struct instruction instruction;
    bool found = false;
    for (; reach > 0 && decode(&search->vm->decoder, address, false, &instruction); reach--) {
        if (hmgeti(search->seen, address) >= 0) {
            return true;
        }
        hmputs(search->seen, (struct seen_address){address});
        const struct effect *store = &instruction.effect;
        if (store->kind == EFFECT_STORE && is_field(search, store, search->script->counter_in_frame)) {
            add(search, address,
                (union counts_probe){.role = PROBE_STORE, .first = store->source, .second = store->base});
            return true;
        }
        if (instruction.flow == FLOW_JUMP && !instruction.is_indirect) {
            found |= find_first_stores(search, instruction.reference, reach - 1);
        }
        if (!instruction_falls_through(&instruction) || instruction.flow == FLOW_CALL) {
            break;
        }
        address += instruction.size;
    }
    return found;
}

/* Other loads of that shape do no harm: the engine sees that they read no function's instructions. */
static bool is_fetch(const struct search *search, const struct effect *load) {
    return load->kind == EFFECT_LOAD && load->width == search->script->fetch_width && load->base != REGISTER_NONE &&
           load->base != search->stack_pointer && load->offset > -FURTHEST_FETCH && load->offset < FURTHEST_FETCH &&
           (load->index == REGISTER_NONE || 1U << load->shift == load->width);
}

/* Whether one of a set of registers, or a copy of it, is the base of the next fetch. */
static bool leads_to_fetch(struct search *search, uint64_t address, uint64_t registers, unsigned reach) {
    struct instruction instruction;
    for (; reach > 0 && registers != 0 && decode(&search->vm->decoder, address, false, &instruction); reach--) {
        const struct effect *effect = &instruction.effect;
        if (is_fetch(search, effect) && registers >> effect->base & 1) {
            return true;
        }
        bool is_copy = effect->kind == EFFECT_SUM && (registers >> effect->base & 1 || registers >> effect->index & 1);
        registers = (registers & ~instruction.clobbered) | (is_copy ? UINT64_C(1) << effect->destination : 0);
        if (instruction.flow == FLOW_JUMP && !instruction.is_indirect &&
            leads_to_fetch(search, instruction.reference, registers,
                           instruction.is_conditional ? reach / 2 : reach - 1)) {
            return true;
        }
        if (!instruction_falls_through(&instruction) || instruction.flow == FLOW_CALL) {
            break;
        }
        address += instruction.size;
    }
    return false;
}

static void find_load(struct search *search, const struct instruction *instruction) {
    const struct effect *load = &instruction->effect;
    if (is_fetch(search, load)) {
        add(search, instruction->address,
            (union counts_probe){.role = PROBE_FETCH,
                                 .first = load->base,
                                 .second = load->index != REGISTER_NONE ? load->index : PROBE_NO_REGISTER,
                                 .shift = load->shift,
                                 .offset = (int32_t)load->offset});
    } else if (load->kind == EFFECT_LOAD && load->destination < REGISTER_TARGET &&
               is_field(search, load, search->script->counter_in_frame) &&
               leads_to_fetch(search, instruction->address + instruction->size, UINT64_C(1) << load->destination,
                              REACH)) {
        add(search, instruction->address,
            (union counts_probe){.role = PROBE_SWITCH, .first = load->destination, .second = load->base});
    }
}

/* A jump out of a function may be a tail call. If it is not, the engine can tell by the stack pointer. */
static void sweep(struct search *search, struct range range, const struct range *whole, enum counts_probe_role exit) {
    struct instruction instruction;
    for (uint64_t at = range.start; at < range.end && decode(&search->vm->decoder, at, false, &instruction);
         at += instruction.size) {
        if (instruction.flow == FLOW_RETURN ||
            (exit == PROBE_LEAVE && instruction.flow == FLOW_JUMP && !instruction.is_indirect &&
             !instruction.is_conditional && !ranges_contain(whole, instruction.reference))) {
            add(search, at, (union counts_probe){.role = exit});
        } else if (exit == PROBE_LEAVE && search->script->fetch_width != 0) {
            find_load(search, &instruction);
        }
    }
}

static size_t count_role(const struct search *search, enum counts_probe_role role) {
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(search->probes); i++) {
        count += search->probes[i].what.role == role;
    }
    return count;
}

static bool find_in_loop(struct search *search) {
    const struct vm *vm = search->vm;
    struct symbol loop = {.address = vm->loop[0].start};
    image_find_symbol(vm->binary->image, vm->runtime.loop, &loop);
    add(search, loop.address, (union counts_probe){.role = PROBE_ENTER});
    for (size_t i = 0; i < arrlenu(vm->loop); i++) {
        sweep(search, vm->loop[i], vm->loop, PROBE_LEAVE);
    }
    size_t storing = 0;
    for (size_t i = 0; search->script->fetch_width == 0 && i < arrlenu(vm->handlers); i++) {
        storing += find_first_stores(search, vm->handlers[i].address, REACH);
    }
    /* A few handlers only report that they should never run. */
    bool is_whole = search->script->fetch_width == 0
                        ? storing >= arrlenu(vm->handlers) - arrlenu(vm->handlers) / 20
                        : count_role(search, PROBE_FETCH) != 0 && count_role(search, PROBE_SWITCH) != 0;
    return is_whole && count_role(search, PROBE_LEAVE) != 0;
}

static bool find_lifetimes(struct search *search) {
    const struct runtime_script *script = search->script;
    struct binary *binary = search->vm->binary;
    struct symbol symbol;
    if (script->code_type != NULL) {
        uint64_t destructor;
        if (!image_find_symbol(binary->image, script->code_type, &symbol) ||
            !binary_code_pointer(binary, symbol.address + script->destructor_in_type, &destructor)) {
            return false;
        }
        add(search, symbol.address, (union counts_probe){.role = PROBE_CODE_TYPE});
        add(search, destructor, (union counts_probe){.role = PROBE_FREE, .first = search->first_argument});
        return true;
    }
    if (!image_find_symbol(binary->image, script->load, &symbol)) {
        return false;
    }
    add(search, symbol.address, (union counts_probe){.role = PROBE_LOAD, .first = search->first_argument});
    sweep(search, (struct range){symbol.address, symbol.address + symbol.size}, NULL, PROBE_LOADED);
    return count_role(search, PROBE_LOADED) != 0;
}

static bool identify(struct search *search, struct error *error) {
    assert(search->script != NULL);
    const struct vm *vm = search->vm;
    char version[VERSION_SIZE];
    vm_version(vm, version);
    for (const struct runtime_version *known = search->script->versions; known->version != NULL; known++) {
        if (globs_match(known->version, version)) {
            search->runtime = known->runtime;
            return true;
        }
    }
    return fail(error, "%s is %s %s, and --script knows %s", image_path(vm->binary->image), vm->runtime.name,
                version[0] != '\0' ? version : "of another version", search->script->known);
}

struct probe *probes_find(struct image *image, struct error *error) {
    struct vm *vm = vm_recognise(image, &(struct runtime){0}, error);
    if (vm == NULL || vm->is_jit) {
        error->status = vm != NULL ? VM_ABSENT : error->status;
        vm_free(vm);
        return NULL;
    }
    bool is_x86 = vm->binary->machine == EM_X86_64;
    struct search search = {vm, vm->runtime.script, .stack_pointer = is_x86 ? 4 : 31, .first_argument = is_x86 ? 7 : 0};
    vm->skips_names = true;
    bool found = (search.script != NULL || fail(error, "%s is %s's interpreter, which --script cannot look into",
                                                image_path(image), vm->runtime.name)) &&
                 identify(&search, error) && vm_find_handlers(vm, error) &&
                 ((find_in_loop(&search) && find_lifetimes(&search)) ||
                  fail(error, "%s is a build of %s in whose machine code --script cannot find what is running",
                       image_path(image), vm->runtime.name));
    if (!found) {
        arrfree(search.probes);
    }
    hmfree(search.seen);
    vm_free(vm);
    return search.probes;
}
