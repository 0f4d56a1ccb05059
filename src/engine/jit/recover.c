#include "engine/jit/recover.h"

#include "engine/arch/switch.h"
#include "engine/core/fuel.h"
#include "engine/core/log.h"
#include "engine/jit/block.h"
#include "engine/runtime/lock.h"

bool recover_covers(uint64_t address) {
    return fragments_hold(address) || syscall_routine_holds(address);
}

void recover_before_syscall(struct thread *thread) {
    uint32_t block = thread->scratch->syscall_block;
    thread->cpu.registers.pc = block_row(block)->address;
    path_count(thread_counters(thread), path_extend(NONE, block), 1, -1);
    thread->scratch->fuel--;
    log_take_back(thread, path_extend(NONE, block));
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
    if (place == AT_REGISTER) {
        return recover_branch_target(&thread->cpu.registers);
    }
    return place == AT_SCRATCH ? thread->scratch->target : block_instruction_address(block, done);
}

static void take_back_iterations(struct thread *thread, uint32_t block, unsigned index) {
    const struct counts_block *row = block_row(block);
    struct instruction instruction = block_instruction_at(row, block_instruction_address(block, index) - row->address);
    uint64_t left = thread->cpu.registers.r[arch.iteration_register] & instruction_iteration_mask(&instruction);
    thread_counters(thread)[instruction_counter(block, index, EVENT_REP_ITERATIONS)] -= left;
    thread->scratch->iterations -= left;
}

/* The state is whole at a block's first mark, but for those of the entries that come before it. */
void recover_poison(const struct fragment *fragment) {
    uint32_t depth = NONE;
    const struct mark *end = fragment_marks_end(fragment);
    for (const struct mark *mark = ARRAY_AT(&jit.space.marks, struct mark, fragment->first_mark); mark < end; mark++) {
        if (mark->depth != depth && mark->place <= IN_COPY && !(mark->flags & MARK_CALLING)) {
            depth = mark->depth;
            poison_code(code_at(fragment->start + mark->offset));
        }
    }
}

/* A block that is only a jump has no code in a trace, and so no poison of its own. */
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
    ASSERT_LOCKED();
    if (syscall_routine_holds(address)) {
        if (!syscall_routine_recover(thread->scratch, address)) {
            recover_before_syscall(thread);
        }
        return RECOVERED;
    }
    const struct fragment *fragment = NULL;
    const struct mark *mark = fragment_find_mark(address, &fragment);
    if (mark->place == ENTERING_ENGINE) {
        return NEEDS_ENGINE;
    }
    if ((mark->flags & MARK_UNSETTLED) && !faulted) {
        return NEEDS_STEP;
    }
    enum recovery recovered = mark->flags & MARK_IN_CHECK    ? RECOVERED_IN_CHECK
                              : mark->flags & MARK_OWN_STORE ? RECOVERED_AT_OWN_STORE
                                                             : RECOVERED;
    uint32_t path = fragment->path;
    if (path == NONE) { /* the stray return */
        thread->cpu.registers.pc = thread->scratch->target;
        recover_registers(thread->scratch, mark);
        return recovered;
    }
    for (unsigned i = 0; i < mark->depth; i++) {
        path = path_row(path)->parent;
    }
    if (is_poisoned((const uint8_t *)address)) {
        recovered = RECOVERED_AT_POISON;
        path = mark->instruction == 0 ? back_over_jumps(path) : path;
    }
    uint32_t block = *block_found = path_row(path)->block;
    unsigned offset = code_offset((const uint8_t *)address) - fragment->start - mark->offset;
    unsigned done = mark->place == IN_COPY ? instruction_in_copy(block, mark->instruction, offset) : mark->instruction;
    thread->cpu.registers.pc = next_pc(thread, mark->place, block, done);
    recover_registers(thread->scratch, mark);

    if (mark->flags & (MARK_IN_ITERATIONS | MARK_PAST_ITERATIONS)) {
        take_back_iterations(thread, block, mark->flags & MARK_IN_ITERATIONS ? done : done - 1);
    }
    if (mark->flags & MARK_COUNTED) {
        thread_counters(thread)[path_counter(fragment->path)]--;
        thread->scratch->fuel -= mark->flags & MARK_OWES_FUEL ? 0 : fuel_of_path(fragment->path);
    }
    if (mark->flags & MARK_LOGGED) {
        log_take_back(thread, fragment->path);
    }
    path_count(thread_counters(thread), path, done, 1);
    thread->scratch->fuel += fuel_of_path(path_row(path)->parent) + done;
    log_add(thread, path, done, mark->flags & MARK_IN_ITERATIONS);
    return recovered;
}
