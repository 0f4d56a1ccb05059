/* Older ways into the kernel: `int 0x80`, which makes the calls of a 32-bit program, and the vsyscall page. */
#pragma once

#include "engine/arch/emulate.h"

#define VSYSCALL_PAGE UINT64_C(0xffffffffff600000)

struct emulated legacy_syscall(struct registers *registers, const struct instruction *instruction);
