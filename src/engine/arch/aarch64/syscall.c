/* The program's system calls. */
#include "engine/arch/aarch64/cpu.h"
#include "engine/arch/switch.h"

#include <string.h>

const struct old_syscall old_syscalls[] = {{0}};

void syscall_divert(unsigned number) {
    ((volatile uint8_t *)LAYOUT_DIVERTED)[number] = true;
}

void syscall_divert_unknown(void) {
    memset((uint8_t *)LAYOUT_DIVERTED + SYSCALL_LIMIT, true, LAYOUT_LOOKUP - LAYOUT_DIVERTED - SYSCALL_LIMIT);
}

long syscall_read(const struct registers *registers, uint64_t arguments[6]) {
    for (int i = 0; i < 6; i++) {
        arguments[i] = registers->r[X0 + i];
    }
    return (int32_t)registers->r[X8];
}

void syscall_return(struct registers *registers, long result) {
    registers->r[X0] = result;
}

/* No call stands for SYSCALL_OF_PROCESSOR. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the seam's */
bool syscall_of_processor(struct scratch *scratch, const uint64_t arguments[6], long *result) {
    (void)scratch, (void)arguments, (void)result;
    return false;
}

bool syscall_routine_holds(uint64_t pc) {
    return pc >= (uintptr_t)switch_syscall && pc < (uintptr_t)switch_lookup_end;
}

/* To restart a call, the kernel goes back to its instruction, and restores its first argument. */
bool syscall_routine_recover(struct scratch *scratch, uint64_t pc) {
    struct registers *registers = &scratch->cpu->registers;
    cpu_recover_stolen(scratch, registers);
    registers->pc = scratch->target;
    return pc >= (uintptr_t)switch_syscall_returned;
}
