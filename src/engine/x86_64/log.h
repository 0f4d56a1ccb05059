/* The sequences that write a path's record to the log. They leave the flags alone.
 *
 *     mov gs:[SPILL], pen            borrows the register that the program will need last
 *     mov pen, gs:[LOG]
 *     mov [pen + 8], rsp             before each instruction, the values that are wanted there
 *     ...
 *     mov dword [pen], route         before the piece's last branch, and in each side exit
 *     mov dword [pen + 4], size      one store does both if there are no values
 *     lea pen, [pen + 8 + size]
 *     mov gs:[LOG], pen
 *     mov pen, gs:[SPILL]
 *
 * Nothing tests for room: a store to the guard page faults, and is made again once the log has been read.
 * None of these writes anything unless an observer is on. */
#pragma once

#include "engine/observe/log.h"
#include "engine/x86_64/builder.h"
#include "engine/x86_64/frame.h"

/* At the start of a piece that runs these instructions. */
void log_begin_path(const struct instruction *instructions, unsigned count);

/* Comes before whatever is written for the block's instruction number `index`, be it a branch. */
void log_emit_values(struct builder *builder, const struct instruction *instruction, unsigned index);

/* After the body of the piece's last block, which has `count` instructions. An indirect branch borrows rcx anyway, so
 * before one that may be the pen, and is not given back. */
void log_emit_record(struct builder *builder, const struct instruction *last, unsigned count);

/* At the start of the code for the side exit at `site`, once the builder's state gives the place. */
void log_emit_side_exit(struct builder *builder, const uint8_t *site);

/* Does the same for a thread that has taken that exit to the engine. */
void log_take_side_exit(struct thread *thread, uint32_t path, const uint8_t *site);

/* Gives the pen back to the program if it is one of `registers`. */
void log_release(struct builder *builder, unsigned registers);

/* Whether a fault was the log's. If so, the thread can go on from `context`. */
bool log_absorb_fault(struct thread *thread, const siginfo_t *info, struct signal_context *context);
