/* The constants that the assembly shares with C. cpu.c checks them against the structs of arch.h. */
#pragma once

/* The tables end at 4 GiB, so that one `orr` turns a branch's target into the address of its bucket. */
#define LAYOUT_ROUTINES 0xfffa0000 /* the addresses of switch_syscall and switch_lookup */
#define LAYOUT_ENDS 0xfffa0040     /* the two entries that end chains; see lookup.c */
#define LAYOUT_DIVERTED 0xfffb0000 /* 65,536 bytes: not 0 for each system call that the engine must see */
#define LAYOUT_LOOKUP 0xfffc0000   /* 32,768 buckets, by bits 3 to 17 of the target */
#define LAYOUT_TABLES_END 0x100000000
#define BUCKET_BITS (LAYOUT_LOOKUP | 7)

/* Before the code of an entry for indirect branches. */
#define ENTRY_NEXT (-16)
#define ENTRY_ADDRESS (-8)

/* x18 points at the scratch's `spills`. These are the members of struct scratch from there on. */
#define SLOT_X16 0
#define SLOT_X17 8
#define SLOT_MONITOR 16        /* the address of the latest exclusive load, or 0 */
#define SLOT_MONITOR_VALUES 24 /* the one or two values that it found */
#define SLOT_SPARE(reg) (40 + 8 * (reg))
#define SLOT_TARGET 128
#define SLOT_EXIT 136
#define SLOT_IN_CACHE 140
#define SLOT_CPU 144
#define SLOT_RESUME 152
#define SLOT_X18 160

/* Offsets in struct cpu_state. */
#define STATE_FLAGS 256
#define STATE_PENDING 272
#define STATE_SCRATCH 280

#define SCRATCH_TO_SLOTS 2048

#define CPU_LACKS_MEMBARRIER 1 /* in struct cpu */

#define BIT_OF_SVE 0
#define BIT_OF_SME 1

#define VALUE_OF_EXIT_INDIRECT (-1)
#define VALUE_OF_EXIT_SYSCALL (-2)
#define VALUE_OF_SYS_RESTART (-512)
