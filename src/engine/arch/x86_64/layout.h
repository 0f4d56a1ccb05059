/* The constants that the assembly shares with C. cpu.c checks them against the structs of arch.h. */
#pragma once

#define LAYOUT_LOOKUP 0x100000   /* 65,536 code addresses: indirect targets by their low 16 bits */
#define LAYOUT_DIVERTED 0x180000 /* 65,536 bytes: not 0 for each system call that the engine must see */
#define LAYOUT_TABLES_END 0x190000

/* gs points at the counters, one word each. These are the members of struct scratch, which lie below them. */
#define SLOT_RETURN_SITES (-256 - 8 * 256)
#define SLOT_SPILL(reg) (-256 + 8 * (reg))
#define SLOT_TARGET (-128)
#define SLOT_EXIT (-120)
#define SLOT_IN_CACHE (-116)
#define SLOT_CPU (-112)
#define SLOT_RESUME (-104)
#define SLOT_PROGRAM_GS (-96)
#define SLOT_SELF (-88)
#define SLOT_SYSCALL_BLOCK (-80)
#define SLOT_WATCHED_ENTRY (-76)
#define SLOT_LOG (-72)
#define SLOT_WATCHED_FRAME (-64)
#define SLOT_EXIT_IN_GROUP (-56)
#define SLOT_FUEL (-48)
#define SLOT_ITERATIONS (-40)

/* Offsets in struct cpu_state. */
#define STATE_FLAGS 256
#define STATE_PENDING 272

/* Added to a number, this has sys_interruptible use `int 0x80`. */
#define LEGACY_CALL (INT64_C(1) << 32)

#define VALUE_OF_EXIT_INDIRECT (-1)
#define VALUE_OF_EXIT_SYSCALL (-2)
#define VALUE_OF_SYS_RESTART (-512)
