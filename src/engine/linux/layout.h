/* Where things go. In a repeatable run the engine chooses the stack's and all mappings' addresses too.
 *
 * Images and the code cache lie together below 2 GiB, where an address fits an immediate and every rip-relative
 * operand stays in reach. Code elsewhere runs through slightly longer sequences. All ranges are ones that the
 * sanitizers leave to the application. This file is also read by the assembler. */
#pragma once

#define LAYOUT_LOOKUP 0x100000          /* 65,536 code addresses: indirect targets by their low 16 bits */
#define LAYOUT_HOOKED_SYSCALLS 0x180000 /* 65,536 bytes: not 0 for each system call that the engine must see */
#define LAYOUT_TABLES_END 0x190000

#define LAYOUT_IMAGES_BOTTOM 0x20000000 /* images go downward from the cache, and stop here */
#define LAYOUT_CACHE_TOP 0x7fe00000

#define LAYOUT_HEAP 0x550000000000   /* of a position-independent program; others have it after their data */
#define LAYOUT_ARRAYS 0x551000000000 /* the engine's own arrays, 4 GiB apart so that each can grow in place */

#define LAYOUT_PAGES 0x566000000000 /* the engine's other memory, away from holes that the program means to refill */
#define LAYOUT_PAGES_END 0x568000000000

#define LAYOUT_MMAP_BOTTOM 0x680000000000
#define LAYOUT_MMAP_TOP 0x7ef000000000  /* in repeatable runs; others leave the choice to the kernel */
#define LAYOUT_STACK_TOP 0x7eff00000000 /* likewise */
