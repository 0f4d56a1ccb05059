/* The sequences that translated code is made of. jit/translate.c puts them together; each leaves the program's
 * registers, flags and stack as the program's own instructions would, and marks every point on the way.
 *
 * `index` is an instruction's number in its block, and `count` how many the block has. Callers hold the engine's lock,
 * except where said. */
#pragma once

#include "engine/arch/builder.h"
#include "engine/runtime/archive.h"

/* ---- Room ---- */

#define ANY_SIZE SIZE_MAX

/* More than the code that all fragments share takes; and more than any entry to a block with a jump does. */
enum { GATES_ROOM = 256, ENTRY_ROOM = 96 };

/* More than any translation of the instructions takes, in so many fragments and with no checks and no log; or ANY_SIZE
 * for unusual ones. */
size_t emit_room(const struct instruction *instructions, unsigned count, unsigned fragments, bool pairs_calls);

/* ---- Once for each cache, and for each fragment ---- */

/* Writes the space's gates at its base. */
void emit_gates(struct code_space *space);

/* Tells apart processors, and versions of the decoder, that would get other code for the same instructions. */
uint64_t emit_signature(void);

/* Saves or loads what the processor's folder keeps about translated code: the table for indirect branches, and whatever
 * spares it decoding. After a load, the code of the space is ready to run, but for its gates. */
void emit_archive(struct archive *archive, const struct code_space *space);

/* The return site for any address, which goes on as an indirect jump. */
void emit_stray_return(struct builder *builder);

/* Ends every fragment. Its code is then ready to run. */
void emit_finish(struct builder *builder);

/* ---- Counting ---- */

/* Begins a block alone, which adds to builder->count.counter and takes an EXIT_HOT after `hot_runs` runs:
 * a power of two up to 256. Returns where to enter it. */
uint8_t *emit_cold_start(struct builder *builder, const struct instruction *instructions, unsigned hot_runs);

/* Chooses how a segment of a trace adds to builder->count.counter. With `ticks` it may take an EXIT_TICK. */
void emit_plan_count(struct builder *builder, const struct instruction *instructions, bool ticks);

/* More than a fragment grows by with count.fuel and this test, and than an iterated instruction does. */
enum { FUEL_ROOM = 80 };

/* Where a test costs least, from `first` up to `last`. */
const struct instruction *emit_choose_fuel_test(const struct instruction *first, const struct instruction *last);

/* Takes an EXIT_FUEL unless the scratch's `fuel` is negative; it is always less than 2^32. This comes before all else
 * of `next`, which is that instruction of its block. The thread is recovered at the exit's site. */
void emit_fuel_test(struct builder *builder, const struct instruction *next, unsigned index);

/* ---- A block's instructions ---- */

/* Takes an EXIT_STALE unless memory still holds the instructions from `index` up to the next store. */
void emit_byte_check(struct builder *builder, const struct instruction *instructions, unsigned index, unsigned count);

/* The scratch's `watched_frame` while none is watched. */
#define NO_FRAME UINT64_MAX

/* Takes an EXIT_WATCH if the stack pointer is above the watched frame; or if the scratch's `watched_entry` is not
 * `entry`, unless that is NONE. */
void emit_watch(struct builder *builder, uint32_t entry);

/* For each instruction in turn, though a branch is left to those below. `iterations` is a FORM_ITERATED's counter. */
void emit_instruction(struct builder *builder, const struct instruction *instruction, unsigned index,
                      uint32_t iterations);

/* Inside a fragment that starts with `first`, and goes on with `last[1]`. Whatever would go elsewhere takes an
 * EXIT_SIDE or EXIT_MISS. */
void emit_inner_branch(struct builder *builder, const struct instruction *first, const struct instruction *last,
                       unsigned count);

/* At the end of a fragment, which probably leads to `next`. With `falls_through`, the code for that follows. */
void emit_last_branch(struct builder *builder, const struct instruction *last, unsigned count, uint64_t next,
                      bool falls_through);

/* The call itself is made outside the cache, so that a blocked thread never holds up a flush. */
void emit_syscall(struct builder *builder, const struct instruction *syscall, uint32_t block);

/* ---- The log ---- */

enum { LOGGED_VECTORS = 2 };

struct logged_vector {
    uint8_t number;
    uint8_t size; /* in bytes; 0 for none */
};

static inline uint32_t logged_vector_words(struct logged_vector vector) {
    return (vector.size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

/* Values for the record being written. They go to its words from `word` on, in the order of these members. */
struct log_values {
    uint32_t word;
    register_set late; /* as the instruction before left them */
    register_set registers;
    struct logged_vector vectors[LOGGED_VECTORS];
};

/* What translated code appends for each path that it runs. */
struct log_record {
    uint32_t route; /* a row of the COUNTERS table: the path, and how much of its last block ran */
    uint32_t size;  /* of the values, in bytes */
    uint64_t values[];
};

static inline int32_t offset_of_value(uint32_t word) {
    return (int32_t)(offsetof(struct log_record, values) + word * sizeof(uint64_t));
}

/* Comes before each instruction of a fragment that logs. */
void emit_log_values(struct builder *builder, const struct instruction *instruction, unsigned index,
                     const struct log_values *values);

/* Completes a record of `words` values, between the last instructions and their branch. Only `late` values are left. */
void emit_log_record(struct builder *builder, const struct instruction *last, unsigned count,
                     const struct log_values *values, uint32_t words);

/* ---- Side exits ---- */

/* An EXIT_SIDE or EXIT_MISS. */
struct side_exit {
    struct exit exit;
    uint32_t number;
    struct mark mark;                       /* in force at its jump */
    const struct instruction *instructions; /* the last few that ran */
    unsigned count;                         /* of those in the last block */
    uint32_t log_words;
    unsigned hot_runs; /* after which it takes an EXIT_HOT_SIDE; 0 for never */
};

/* Counts, logs and leaves. Returns the entry. */
uint8_t *emit_side_exit(struct builder *builder, const struct side_exit *side);

/* The start of a side trace. `at_exit` is the mark in force at the jump that leads there. */
void emit_side_entry(struct builder *builder, const struct exit *exit, const struct mark *at_exit);

/* ---- Entries: what comes before a block's code. Execution falls out of the end of each. ---- */

/* For paired calls, which use the processor's own call and return so that it predicts them. */
void emit_call_entry(struct builder *builder);

/* Directly after a paired call, for a return to `address`. */
void emit_return_site(struct builder *builder, uint64_t address);

/* For indirect branches to `address`. Returns what lookup_insert takes. */
uint8_t *emit_lookup_entry(struct builder *builder, uint64_t address);

void emit_goto(struct builder *builder, const uint8_t *code);

/* ---- Changing code that other threads may be running ---- */

uint8_t *space_stub(const struct code_space *space, uint32_t exit);

/* Makes an exit, and returns its stub. */
uint8_t *space_add_exit(struct code_space *space, struct exit exit);

/* A jump is named by its site, the address just past it. */
void patch_jump(uint8_t *site, const void *target);
uint8_t *jump_target(uint8_t *site);

/* Makes every return to that site go on as a stray one. */
void close_return_site(uint8_t *site);

/* Comes first in a block of a trace whose bytes can change while a thread is in it. */
void emit_poison_site(struct builder *builder);

/* Makes the first instruction of a block in a trace raise a signal. It may leave one that is no poison site as it is.
 */
void poison_code(uint8_t *code);
bool is_poisoned(const uint8_t *code);

/* The table through which indirect branches find entries. Those from `hot` on are traces, and are tried first. */
void lookup_insert(uint64_t address, uint8_t *entry, const uint8_t *hot);
void lookup_remove(uint64_t address, uint8_t *entry);
void lookup_clear(const struct code_space *space);

/* ---- Recovering the program's state, for a thread that was stopped at a mark ---- */

/* Where an indirect branch leads, at AT_REGISTER. */
uint64_t recover_branch_target(const struct registers *registers);

/* Gives the program back the registers, flags and stack that the mark says are borrowed. */
void recover_registers(struct scratch *scratch, const struct mark *mark);

/* The same for a thread that has taken an EXIT_CALL. */
void recover_from_call(struct scratch *scratch);
