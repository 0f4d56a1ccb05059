/* All that sampling knows of this processor. Registers are numbered as DWARF does, with the program counter last. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* REGISTER_RETURN is the column of call frame information that says where a function returns to. */
#ifdef __x86_64__
enum { REGISTER_FRAME = 6, REGISTER_STACK = 7, REGISTER_RETURN = 16, REGISTER_PC = 16, REGISTER_COUNT };
#define SAMPLE_REGISTER_MASK 0xff01ff /* rax to rip, and r8 to r15 */
#else
enum { REGISTER_FRAME = 29, REGISTER_RETURN, REGISTER_STACK, REGISTER_PC, REGISTER_COUNT };
#define SAMPLE_REGISTER_MASK 0x1ffffffff
#endif

/* From the words that perf_event writes for SAMPLE_REGISTER_MASK. */
void registers_from_sample(uint64_t registers[REGISTER_COUNT], const uint64_t *words);

/* Of a thread that is stopped under ptrace. */
bool registers_of_thread(uint64_t registers[REGISTER_COUNT], pid_t tid);

/* Without the signature that pointer authentication may have given it. */
uint64_t plain_return_address(uint64_t address);

/* Of the instruction that `code` starts with, or 0 if there is none. */
unsigned instruction_length(const void *code, size_t size);
