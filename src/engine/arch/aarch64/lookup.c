/* How indirect branches find their targets without leaving the cache.
 *
 *         orr  w16, wTARGET, BUCKET_BITS
 *         ldur x16, [x16, -7]               the first of a chain of entries, the hottest first
 *         ldur x17, [x16, ENTRY_ADDRESS]
 *         eor  x17, x17, TARGET
 *         cbnz x17, other
 *         br   x16
 *  other: str  TARGET, [x18, TARGET]
 *         (on to switch_lookup, which goes through the chain)
 *
 * Each branch has its own `br`, so the processor predicts them apart. An entry is two words of data just before its
 * code. A load that depends on the pointer to one is ordered after the load of that pointer. */
#include "engine/arch/aarch64/sequences.h"
#include "engine/runtime/sys.h"

#include <linux/membarrier.h>
#include <sys/mman.h>

enum { BUCKETS = (LAYOUT_TABLES_END - LAYOUT_LOOKUP) / sizeof(void *) };

static uint8_t **const buckets = (uint8_t **)LAYOUT_LOOKUP;

static uint8_t **bucket_of(uint64_t address) {
    return &buckets[address / sizeof *buckets % BUCKETS];
}

static uint8_t **next_of(uint8_t *entry) {
    return (uint8_t **)(entry + ENTRY_NEXT);
}

static void emit_leaving(struct builder *builder, const struct instruction *branch, unsigned count, enum reg target) {
    emit_str(&builder->code, target, X18, SLOT_TARGET);
    if (form_kind_is_call(branch->form.kind)) {
        emit_constant(builder, LR, instruction_end(branch));
    }
    mark_place(builder, AT_SCRATCH, count);
}

static void write_other(struct builder *builder, const struct detour *detour) {
    mark(builder);
    if (detour->target == X17) { /* it is now the difference */
        emit_ldur(&builder->code, X16, X16, ENTRY_ADDRESS);
        emit_eor(&builder->code, X17, X17, X16);
    }
    emit_leaving(builder, detour->branch, detour->count, detour->target);
    emit_goto_routine(builder, ROUTINE_LOOKUP);
}

void lookup_emit_branch(struct builder *builder, const struct instruction *branch, unsigned count, enum reg target) {
    enum { ORR_BUCKET_BITS = 0x320e4000 };
    struct code *code = &builder->code;
    if (builder->unwinds) {
        emit_leaving(builder, branch, count, target);
        emit_goto(builder, builder->space->miss);
        return;
    }
    emit(code, ORR_BUCKET_BITS | target << FIELD_N | X16);
    emit_ldur(code, X16, X16, -(int)(BUCKET_BITS - LAYOUT_LOOKUP));
    if (target != X17) {
        emit_ldur(code, claim(builder, X17), X16, ENTRY_ADDRESS);
        emit_eor(code, X17, X17, target);
    } else {
        register_set taken = STOLEN;
        enum reg spare = borrow(builder, &taken);
        emit_ldur(code, spare, X16, ENTRY_ADDRESS);
        emit_eor(code, claim(builder, X17), X17, spare);
        end_instruction(builder, &(struct prepared){.slots = X18});
    }
    emit_detour(builder, OPCODE_CBNZ | X17, (struct detour){write_other, branch, count, .target = target});
    if (cpu.lacks_membarrier) {
        emit(code, ISB);
    }
    if (form_kind_is_call(branch->form.kind)) {
        emit_constant(builder, LR, instruction_end(branch));
        mark_place(builder, AT_REGISTER, count);
    }
    emit_br(code, X16);
}

uint64_t recover_branch_target(const struct registers *registers) {
    return *(const uint64_t *)(registers->r[X16] + ENTRY_ADDRESS);
}

uint8_t *emit_lookup_entry(struct builder *builder, uint64_t address) {
    struct code *code = &builder->code;
    code->at += (uintptr_t)code->at % sizeof address - ENTRY_NEXT;
    *(uint64_t *)(code->at + ENTRY_ADDRESS) = address;
    mark_place(builder, AT_INSTRUCTION, 0);
    return code->at;
}

/* A trace goes to the front. Cold code goes behind the traces, so that it never delays them.
 *
 * A processor that fetches a changed branch is sure to fetch the new code that it leads to. One that loads a changed
 * pointer is not, until it has synchronised its context, which the kernel makes every running thread do. Where it
 * refuses to, each lookup has an `isb`. */
void lookup_insert(uint64_t address, uint8_t *entry, const uint8_t *hot) {
    uint8_t **link = bucket_of(address);
    while (entry < hot && *link >= hot && *next_of(*link) != NULL) {
        link = next_of(*link);
    }
    *next_of(entry) = *link;
    sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    __atomic_store_n(link, entry, __ATOMIC_RELEASE);
}

void lookup_remove(uint64_t address, uint8_t *entry) {
    uint8_t **link = bucket_of(address);
    while (*link != entry) {
        link = next_of(*link);
    }
    __atomic_store_n(link, *next_of(entry), __ATOMIC_RELEASE);
}

/* A chain ends in an entry with no code, for an address of another bucket. */
static uint8_t *make_end(unsigned number, uint64_t address) {
    uint64_t entry = LAYOUT_ENDS + (number + 1) * -ENTRY_NEXT;
    *(uint64_t *)(entry + ENTRY_ADDRESS) = address;
    return (uint8_t *)entry;
}

static void make_ends(uint8_t **of_first, uint8_t **of_others) {
    *of_first = make_end(0, sizeof *buckets);
    *of_others = make_end(1, 0);
}

void lookup_clear(const struct code_space *space) {
    uint8_t *of_first = NULL;
    uint8_t *of_others = NULL;
    (void)space;
    make_ends(&of_first, &of_others);
    sys(SYS_madvise, buckets, BUCKETS * sizeof *buckets, MADV_POPULATE_WRITE);
    __atomic_store_n(&buckets[0], of_first, __ATOMIC_RELAXED);
#pragma GCC unroll 8
    for (size_t i = 1; i < BUCKETS; i++) {
        __atomic_store_n(&buckets[i], of_others, __ATOMIC_RELAXED);
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* pairs with that of a thread which is back from a system call */
}

void emit_archive(struct archive *archive, const struct code_space *space) {
    (void)space;
    make_ends(&(uint8_t *){NULL}, &(uint8_t *){NULL});
    archive_memory(archive, (void *)buckets, BUCKETS * sizeof *buckets, PROT_READ | PROT_WRITE);
}
