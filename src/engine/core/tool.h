/* The interface of a tool: anything that the engine does beyond running the program and counting its paths.
 *
 * A tool is a folder of tools/ and a row in tools/list.h. It fills in the callbacks that it needs and leaves the rest
 * NULL. It may include any layer but another tool, and nothing includes it. docs/architecture.md builds one.
 *
 * Tools are called in the order of their rows. Callbacks run on the thread's engine stack with the engine's lock held,
 * except where said. */
#pragma once

#include "contract/protocol.h"
#include "engine/core/thread.h"
#include "engine/runtime/text.h"

#include <signal.h>

struct batch;
struct instruction;
struct launch;
struct route;
struct syscall;
struct wants;

/* The thread's log has just been read when tools hear of one of these. */
enum happening {
    THREAD_STARTED,    /* it has its ids, and has yet to run */
    HANDLER_ENTERED,   /* its registers are those that a signal's handler starts with */
    HANDLER_RETURNED,  /* its registers are still those of the sigreturn call */
    THREAD_FORKED,     /* in the child, which has a copy of the ledger, empty banks and no other thread */
    MARKER_MET,        /* it is about to begin or end a marked region */
    SCHEDULER_ENTERED, /* of a runtime that starts tasks by a leap, and never returns from there */
    READING_RESUMED,   /* tools have missed a part of its log; see log_set_reading. Called as `read` is */
    THREAD_ENDING,
    PROCESS_ENDING, /* by exit, a fault, or an exec that may yet fail; all its threads' logs have been read */
};

/* What a tool may ask for a block. */
enum block_request {
    BLOCK_VISITED = 1 << 0,       /* `visit` comes before each run, which makes the block slow */
    BLOCK_WATCHED = 1 << 1,       /* `watch` does, if the stack pointer is above the scratch's `watched_frame` */
    BLOCK_WATCHED_ENTRY = 1 << 2, /* the same, and also if the scratch's `watched_entry` is not its watch_key */
    BLOCK_UNWINDS = 1 << 3,       /* `jumped` comes after its indirect branch */
    BLOCK_UNSAVED = 1 << 15,      /* only that it is not saved, which goes for each of the above too */
    BLOCK_REQUESTS = ((1 << 4) - 1) | BLOCK_UNSAVED,
};

/* A calling context, for a tool that charges it directly. It lasts until a fork. */
struct held_context {
    uint64_t *events; /* to add to. This may change whenever a log is read */
    /* What the tool has added to that event and may take back, which the collector must not fold yet. */
    uint64_t level;
    unsigned level_event;
    uint32_t mark; /* the tool's own; NONE at first */
};

struct tool {
    const char *name;

    /* Whether the settings turn it on. Called once, before the program is loaded. This is the time for
     * ledger_add_event, and the first for hooks_want and syscall_watch. A tool with no `start` is always on. */
    bool (*start)(void);

    /* ---- Threads ---- */

    /* Of what it keeps for each thread; see tool_state. That is zero at first, and then as an ended thread left it. */
    size_t state_size;
    /* In the parent, before the child runs. The first thread has no parent, and comes before the program is loaded. */
    void (*inherit)(struct thread *child, const struct thread *parent);
    void (*notice)(struct thread *thread, enum happening happening);
    /* The thread goes back to the program after `refuel` or a `filter`, and so perhaps after the turns of others. */
    void (*resume)(struct thread *thread);
    /* Frames that `from` made are this thread's from now on, and have moved by `distance`. It may be the same thread.
     */
    void (*carry)(struct thread *thread, const struct thread *from, struct range frames, uint64_t distance);
    /* Of the tool that follows calls: the context that the thread has just returned to, or NULL. Its log has been read.
     */
    struct held_context *(*hold_context)(struct thread *thread);
    /* For the one tool whose regions have no banks, and so must find their own peaks: the thread has taken a block from
     * the heap. Returns a mark, which comes back when the block is freed unless it is NONE. */
    uint32_t (*block_taken)(const struct thread *thread, uint64_t size);
    void (*block_freed)(uint32_t mark, uint64_t size);

    /* ---- Code ---- */

    /* The program is about to run code from that row of MAPPINGS for the first time. With saved translations this
     * and its hooks come as soon as the code is mapped, when the image's data may not be there yet. */
    void (*new_mapping)(uint32_t mapping);
    /* Gets each hook that it has asked for. Returns whether a block must start there, where hooks_find then has it.
     * Without this callback, that goes for all. */
    bool (*take_hook)(uint32_t mapping, const struct counts_hook *hook);
    /* A block has been read, with these traits among its instructions. Returns a set of block_request. One
     * for which that is empty may be saved, and a later process then runs it without this call. */
    unsigned (*new_block)(uint32_t block, unsigned traits);
    /* Whether it remembers a number of a block, a path or a counter, as all that read the log do. That rules out
     * jit/renewal.h. */
    bool keeps_code_numbers;
    void (*visit)(struct thread *thread, uint32_t block);
    /* Whether `watch` has something to do for the thread; it is called only then. Of the thread's registers, only the
     * stack pointer is sure to be the program's yet. `watch` must leave nothing to do. */
    bool (*watch_applies)(const struct thread *thread, uint32_t block);
    void (*watch)(struct thread *thread, uint32_t block);
    /* While a frame is watched: the thread may have left it by an indirect branch, or by a sigreturn. */
    void (*jumped)(struct thread *thread);
    /* The program has made a client request from that block, in Valgrind's way: a number and its arguments. */
    void (*request)(struct thread *thread, uint32_t block, const uint64_t words[3], uint64_t *result);

    /* ---- The order in which code ran: see batch.h. A tool has both `prepare` and `read`, or neither. ---- */

    /* Adds to the registers that are logged at an instruction. The answer may depend on the instruction alone. */
    void (*wants)(const struct instruction *instruction, struct wants *wants);
    /* Returns the route's summary, which is not NULL. The route is good only during the call. */
    const void *(*prepare)(const struct route *route);
    /* The lock is held only if the batch says so. All signals may be blocked, so the program's memory is off limits. */
    void (*read)(struct batch *batch);
    /* `read` uses nothing that the running thread changes, so it may run on another core meanwhile; see relay.h. */
    bool may_lag;
    /* For any tool: the thread begins or ceases to have a relay. While it has one it may sleep, but makes no system
     * call of the program's. Called without the lock. */
    void (*relayed)(struct thread *thread, bool has_relay);

    /* ---- Fuel: see fuel.h. A thread starts with next to none. ---- */

    /* The thread has stopped, with the program's state in its registers: its fuel has run out, it has run an
     * instruction that is meant for spin loops, or the tool has set STOP_ASKED. Called without the lock, and may wait.
     */
    void (*refuel)(struct thread *thread, enum fuel_stop why);

    /* ---- The kernel. These are called without the lock, but for the last three. ---- */

    /* Gets the calls that it has asked for with syscall_watch, and returns their result. syscall_pass makes one. */
    long (*filter)(struct syscall *call);
    /* For paths that the engine meets by itself, as in an exec: from the program's view to the kernel's, and back. */
    void (*path_to_kernel)(struct text *path);
    void (*path_to_program)(struct text *path);
    /* Of one tool: the first for all paths in an argument or a variable of a program that will run without the engine.
     * False if they do not fit. */
    bool (*word_to_kernel)(char *word, size_t capacity);
    /* May change what a handler is about to be told. Runs in the engine's signal handler. */
    void (*edit_signal)(siginfo_t *info);
    /* May give the program other arguments than those that the report shows. Comes before the first thread. */
    void (*edit_launch)(struct launch *launch);
    /* Returns the auxiliary vector to build the program's from. */
    const Elf64_auxv_t *(*auxiliary)(struct thread *thread, const Elf64_auxv_t *given);

    /* ---- The engine sets these. ---- */

    unsigned slot;          /* its place among the tools that are on */
    const void **summaries; /* by route */
};

/* Starts those of `all`, up to a NULL, that the settings ask for. */
void tools_start(struct tool *const *all);

/* For the `start` of a tool that needs no setting of its own: whether TALLY_TOOLS names it. */
bool tool_is_named(const struct tool *tool);

/* The tool's `state_size` bytes for a thread. They are aligned to a page if they fill one. Needs no lock. */
static inline void *tool_state(const struct tool *tool, const struct thread *thread) {
    return thread->tool_states[tool->slot];
}

/* Gives a new thread the states that it lacks, and calls `inherit`. */
void tools_adopt(struct thread *thread, const struct thread *parent);

/* Reads the thread's log, and then calls `notice`. */
void tools_notice(struct thread *thread, enum happening happening);

/* Calls `jumped` if a frame is watched. */
void tools_note_jump(struct thread *thread);
