#include "engine/x86_64/recover.h"

#include "engine/block.h"
#include "engine/cache.h"
#include "engine/observe/log.h"
#include "engine/path.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/switch.h"

/* No instruction starts with this byte. */
enum { SEAL = 0x06 };

static bool in_syscall_routine(uint64_t address) {
    return address >= (uintptr_t)switch_syscall && address < (uintptr_t)switch_syscall_end;
}

bool recover_covers(uint64_t address) {
    return cache_holds_piece(address) || in_syscall_routine(address);
}

void recover_before_syscall(struct thread *thread) {
    uint32_t block = thread->bank->syscall_block;
    thread->registers.pc = block_row(block)->address;
    path_count(thread->bank->counters, path_extend(NONE, block), 1, -1);
    log_take_back(thread, path_extend(NONE, block));
}

static void recover_in_syscall_routine(struct thread *thread, uint64_t address) {
    uint64_t *rcx = &thread->registers.r[RCX];
    bool made = address >= (uintptr_t)switch_syscall_returned;
    if (made || (address == (uintptr_t)switch_syscall_instruction && *rcx == (uintptr_t)switch_syscall_returned)) {
        *rcx = thread->registers.pc = thread->bank->target;
    } else if (address >= (uintptr_t)switch_syscall_spilled) {
        *rcx = thread->bank->spill[RCX];
    }
    if (!made) {
        recover_before_syscall(thread);
    }
}

/* Which instruction of a block lies `offset` bytes into a copy that starts with instruction `first`. */
static unsigned instruction_in_copy(uint32_t block, unsigned first, unsigned offset) {
    const struct counts_block *row = block_row(block);
    const uint8_t *shapes = block_shapes(row);
    for (; offset > 0 && first < row->instructions; first++) {
        offset -= shapes[first] & SHAPE_LENGTH;
    }
    return first;
}

static uint64_t next_pc(const struct thread *thread, enum place place, uint32_t block, unsigned done) {
    if (place == AT_TARGET) {
        struct instruction last = block_last_instruction(block);
        return instruction_target(&last);
    }
    if (place == AT_RCX) {
        return thread->registers.r[RCX];
    }
    return place == AT_SLOT ? thread->bank->target : block_instruction_address(block, done);
}

static void restore_registers(struct thread *thread, const struct mark *mark) {
    struct registers *registers = &thread->registers;
    if (mark->flags & MARK_CALLING) {
        call_complete(thread);
    }
    if (mark->flags & MARK_FLAGS_IN_AX) {
        uint8_t al = registers->r[RAX];
        bool overflow = al == 1 || al == 0x80;
        registers->flags &= ~(uint64_t)FLAGS_STATUS;
        registers->flags |= (registers->r[RAX] >> 8 & FLAGS_LOW_STATUS) | (overflow ? FLAG_OVERFLOW : 0);
    }
    for (unsigned spilled = mark->spilled; spilled != 0; spilled &= spilled - 1) {
        registers->r[__builtin_ctz(spilled)] = thread->bank->spill[__builtin_ctz(spilled)];
    }
    if (mark->flags & MARK_GS_SWAPPED) {
        cpu_set_gs((uintptr_t)thread->bank->counters);
    }
}

static void take_back_iterations(struct thread *thread, uint32_t block, unsigned index) {
    struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    block_decode(block, instructions);
    uint64_t left = thread->registers.r[RCX];
    left = instructions[index].form.traits & TRAIT_ADDRESS_32 ? (uint32_t)left : left;
    thread->bank->counters[path_special_counter(path_extend(NONE, block), index + 1, COUNTS_REP_ITERATIONS)] -= left;
}

/* The state is whole at a block's first mark, but for those of the entries that come before it. */
void recover_seal(const struct piece *piece) {
    const struct mark *marks = cache.marks.rows;
    bool newest = piece + 1 == (const struct piece *)cache.pieces.rows + cache.pieces.count;
    uint32_t end = newest ? cache.marks.count : piece[1].first_mark;
    for (uint32_t i = piece->first_mark, depth = NONE; i < end; i++) {
        if (marks[i].depth != depth && marks[i].place <= IN_COPY && !(marks[i].flags & MARK_CALLING)) {
            depth = marks[i].depth;
            *(volatile uint8_t *)(cache.base + piece->start + marks[i].offset) = SEAL;
        }
    }
}

/* A block that is only a jump has no code in a trace, and so no seal of its own. */
static uint32_t back_over_jumps(uint32_t path) {
    for (uint32_t parent = path_row(path)->parent; parent != NONE; parent = path_row(path)->parent) {
        uint32_t block = path_row(parent)->block;
        if (block_get(block)->kind != FORM_JUMP || block_row(block)->instructions != 1) {
            break;
        }
        path = parent;
    }
    return path;
}

enum recovery recover(struct thread *thread, uint64_t address, bool faulted, uint32_t *block_found) {
    if (in_syscall_routine(address)) {
        recover_in_syscall_routine(thread, address);
        return RECOVERED;
    }
    const struct piece *piece = NULL;
    const struct mark *mark = cache_find_mark(address, &piece);
    if (mark->place == ENTERING_ENGINE) {
        return NEEDS_ENGINE;
    }
    if ((mark->flags & MARK_UNSETTLED) && !faulted) {
        return NEEDS_STEP;
    }
    enum recovery recovered = mark->flags & MARK_FLAGS_IN_AX ? RECOVERED_IN_CHECK
                              : mark->flags & MARK_OWN_STORE ? RECOVERED_AT_OWN_STORE
                                                             : RECOVERED;
    uint32_t path = piece->path;
    if (path == NONE) { /* the stray return */
        thread->registers.pc = thread->bank->target;
        restore_registers(thread, mark);
        return recovered;
    }
    for (unsigned i = 0; i < mark->depth; i++) {
        path = path_row(path)->parent;
    }
    if (*(const uint8_t *)address == SEAL) {
        recovered = RECOVERED_AT_SEAL;
        path = mark->instruction == 0 ? back_over_jumps(path) : path;
    }
    uint32_t block = *block_found = path_row(path)->block;
    unsigned offset = cache_offset((const uint8_t *)address) - piece->start - mark->offset;
    unsigned done = mark->place == IN_COPY ? instruction_in_copy(block, mark->instruction, offset) : mark->instruction;
    thread->registers.pc = next_pc(thread, mark->place, block, done);
    restore_registers(thread, mark);

    if (mark->flags & (MARK_IN_REP | MARK_PAST_REP)) {
        take_back_iterations(thread, block, mark->flags & MARK_IN_REP ? done : done - 1);
    }
    if (mark->flags & MARK_COUNTED) {
        thread->bank->counters[path_counter(piece->path)]--;
    }
    if (mark->flags & MARK_LOGGED) {
        log_take_back(thread, piece->path);
    }
    path_count(thread->bank->counters, path, done, 1);
    log_add(thread, path, done, mark->flags & MARK_IN_REP);
    return recovered;
}
