/* What gs points at. Counters lie at and above it, one word each; below it are the words that translated code keeps
 * for its thread. This file is also read by the assembler. */
#pragma once

#define LANDINGS 256
#define SLOT_LANDINGS (-256 - 8 * LANDINGS) /* see call.h */
#define SLOT_SPILL(reg) (-256 + 8 * (reg))  /* a program register while a sequence borrows it */
#define SLOT_TARGET (-128)                  /* where an indirect branch leads, or what follows a system call */
#define SLOT_EXIT (-120)                    /* why the engine was entered: a group of stubs, or an EXIT_ below */
#define SLOT_IN_CACHE (-116)                /* 0 while the thread holds no address in the code cache */
#define SLOT_THREAD (-112)
#define SLOT_RESUME (-104)
#define SLOT_PROGRAM_GS (-96)
#define SLOT_SELF (-88)
#define SLOT_SYSCALL_BLOCK (-80)
#define SLOT_LOG (-72)
#define SLOT_REGION_FRAME (-64)
#define SLOT_EXIT_IN_GROUP (-56)

#define EXIT_INDIRECT (-1)
#define EXIT_SYSCALL (-2)

/* Offsets in struct thread. */
#define THREAD_FLAGS 128
#define THREAD_PENDING 144

/* What sys_interruptible returns when a signal came first. It is the kernel's ERESTARTSYS, which no call returns. */
#define SYS_RESTART (-512)
