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
                (union counts_probe){.role = PROBE_PLACE, .first = store->source, .second = store->base});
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

static enum counts_probe_role role_of(const struct runtime_script *script, const char *opcode) {
    return script->schedule == NULL                  ? PROBE_PLACE
           : globs_match(script->tail_calls, opcode) ? PROBE_TAIL_CALL
           : globs_match(script->calls, opcode)      ? PROBE_CALL
           : globs_match(script->returns, opcode)    ? PROBE_RETURN
                                                     : PROBE_STEP;
}

/* Most handlers begin by reading an operand at the counter, which shows that it is in the register that it should be.
 */
static bool find_at_handlers(struct search *search) {
    enum { NEAR = 6 };
    struct vm *vm = search->vm;
    const struct runtime_registers *registers = search->script->registers;
    while (registers->machine != 0 && registers->machine != vm->binary->machine) {
        registers++;
    }
    size_t reading = 0;
    for (size_t i = 0; registers->machine != 0 && i < arrlenu(vm->handlers); i++) {
        uint64_t at = vm->handlers[i].address;
        add(search, at,
            (union counts_probe){.role = role_of(search->script, vm->handlers[i].name),
                                 .first = registers->counter,
                                 .second = registers->frame});
        struct instruction next;
        bool reads = false;
        for (int step = 0; step < NEAR && decode(&vm->decoder, at, false, &next); step++, at += next.size) {
            reads |= next.effect.kind != EFFECT_NONE && next.effect.base == registers->counter;
        }
        reading += reads;
    }
    return reading > arrlenu(vm->handlers) / 4;
}

/* A few handlers only report that they should never run. */
static bool find_stores(struct search *search) {
    const struct vm *vm = search->vm;
    size_t storing = 0;
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        storing += find_first_stores(search, vm->handlers[i].address, REACH);
    }
    return storing >= arrlenu(vm->handlers) - arrlenu(vm->handlers) / 20;
}

/* Adds a probe at the start of a function, for its first argument. Returns its range, which is empty if it is absent.
 */
static struct range add_at(struct search *search, const char *name, enum counts_probe_role role) {
    struct symbol symbol = {0};
    if (image_find_symbol(search->vm->binary->image, name, &symbol)) {
        add(search, symbol.address,
            (union counts_probe){.role = role, .first = search->first_argument, .second = PROBE_NO_REGISTER});
    }
    return (struct range){symbol.address, symbol.address + symbol.size};
}

/* The loop gets its next task as the scheduler's result, which is in register 0 on each processor. */
static bool find_switches(struct search *search) {
    struct vm *vm = search->vm;
    uint64_t schedule = add_at(search, search->script->schedule, PROBE_SUSPEND).start;
    struct instruction call;
    for (const struct range *range = vm->loop; range < arrend(vm->loop); range++) {
        for (uint64_t at = range->start; at < range->end && decode(&vm->decoder, at, false, &call); at += call.size) {
            if (call.flow == FLOW_CALL && !call.is_indirect && call.reference == schedule) {
                add(search, at + call.size, (union counts_probe){.role = PROBE_RESUME, .second = PROBE_NO_REGISTER});
            }
        }
    }
    return count_role(search, PROBE_RESUME) != 0 && add_at(search, search->script->end_task, PROBE_END).start != 0;
}

static bool find_entries(struct search *search) {
    const struct vm *vm = search->vm;
    struct symbol loop = {.address = vm->loop[0].start};
    image_find_symbol(vm->binary->image, vm->runtime.loop, &loop);
    add(search, loop.address, (union counts_probe){.role = PROBE_ENTER});
    for (size_t i = 0; i < arrlenu(vm->loop); i++) {
        sweep(search, vm->loop[i], vm->loop, PROBE_LEAVE);
    }
    return count_role(search, PROBE_LEAVE) != 0;
}

static bool find_in_loop(struct search *search) {
    const struct runtime_script *script = search->script;
    if (!(script->schedule != NULL ? find_switches(search) : find_entries(search))) {
        return false;
    }
    return script->registers != NULL  ? find_at_handlers(search)
           : script->fetch_width != 0 ? count_role(search, PROBE_FETCH) != 0 && count_role(search, PROBE_SWITCH) != 0
                                      : find_stores(search);
}

static bool find_lifetimes(struct search *search) {
    const struct runtime_script *script = search->script;
    uint64_t symbol = script->symbol != NULL ? add_at(search, script->symbol, PROBE_SYMBOL).start : 0, destructor = 0;
    if (script->destructor_in_type != 0 &&
        binary_code_pointer(search->vm->binary, symbol + script->destructor_in_type, &destructor)) {
        add(search, destructor, (union counts_probe){.role = PROBE_FREE, .first = search->first_argument});
    } else if (script->load != NULL) {
        sweep(search, add_at(search, script->load, PROBE_LOAD), NULL, PROBE_LOADED);
    } else if (script->loaded != NULL) {
        add_at(search, script->loaded, PROBE_ADD);
    }
    return (script->symbol == NULL || symbol != 0) &&
           count_role(search, PROBE_FREE) + count_role(search, PROBE_LOADED) + count_role(search, PROBE_ADD) != 0;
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

/* The search's `vm` is to be freed in any case. */
static bool begin_search(struct search *search, struct image *image, struct error *error) {
    struct vm *vm = search->vm = vm_recognise(image, &(struct runtime){0}, error);
    if (vm == NULL || vm->is_jit) {
        error->status = VM_ABSENT;
        return false;
    }
    bool is_x86 = vm->binary->machine == EM_X86_64;
    *search =
        (struct search){vm, vm->runtime.script, .stack_pointer = is_x86 ? 4 : 31, .first_argument = is_x86 ? 7 : 0};
    vm->skips_names = search->script != NULL && search->script->schedule == NULL;
    if (search->script == NULL) {
        fail(error, "%s is %s's interpreter, which --script cannot look into", image_path(image), vm->runtime.name);
        error->status = PROBES_OTHER_RUNTIME;
        return false;
    }
    return identify(search, error);
}

bool probes_are_known(struct image *image, struct error *error) {
    struct search search = {0};
    bool is_known = begin_search(&search, image, error);
    vm_free(search.vm);
    return is_known;
}

struct probe *probes_find(struct image *image, struct error *error) {
    struct search search = {0};
    bool found = begin_search(&search, image, error) && vm_find_handlers(search.vm, error) &&
                 ((find_in_loop(&search) && find_lifetimes(&search)) ||
                  fail(error, "%s is a build of %s in whose machine code --script cannot find what is running",
                       image_path(image), search.vm->runtime.name));
    if (!found) {
        arrfree(search.probes);
    }
    hmfree(search.seen);
    vm_free(search.vm);
    return search.probes;
}
