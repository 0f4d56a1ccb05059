/* The engine's state for each thread, and the banks of counters that threads count in.
 * Both outlive their thread and serve a later one. Callers hold the engine's lock. */
#pragma once

#include "engine/counts.h"
#include "engine/linux/signals.h"
#include "engine/regions.h"
#include "engine/repeat/repeat.h"
#include "engine/x86_64/cpu.h"
#include "engine/x86_64/slots.h"

/* gs points at `counters`. x86_64/slots.h gives the other members as offsets from there. */
struct bank {
    const uint8_t *landings[LANDINGS];
    uint64_t spill[REG_COUNT];
    uint64_t target;
    int32_t exit;
    uint32_t in_cache;
    struct thread *thread; /* NULL while the bank is free */
    const uint8_t *resume;
    uint64_t program_gs;
    uint64_t *self;
    uint32_t syscall_block;
    uint32_t region;
    uint64_t *log;
    uint64_t region_frame;
    uint8_t exit_in_group;
    struct bank *next;       /* of all banks */
    struct bank *next_spare; /* of the same thread, or of the free ones */
    uint64_t *claimed;       /* events that earlier owners made */
    uint32_t row;            /* in the BANKS table; NONE if its counts go nowhere */
    uint8_t padding[20];
    uint64_t counters[];
};

/* What a new thread needs from its parent. */
struct thread_start {
    uint64_t flags; /* of clone */
    uint64_t mask;
    uint32_t parent_pid;
};

struct thread {
    struct registers registers; /* the program's, while the engine runs */
    struct thread_signals signals;
    struct thread_start start;
    struct repeat_thread repeat;
    struct thread_regions regions;
    struct bank *bank;  /* the one in use */
    struct bank *banks; /* all that it owns */
    struct thread *next, *next_finished;
    struct log *log; /* NULL unless an observer is on */
    uint32_t row;    /* in the THREADS table; NONE for a child that is not followed */
    uint32_t pid, tid;
    uint64_t call[6]; /* the arguments of a system call under way, once there may be guards */
    bool live;
    int released;  /* the kernel thread has left this stack */
    void *scratch; /* THREAD_SCRATCH bytes during an exec, which a vfork child cannot free for itself */
};

enum { THREAD_STACK = 192 << 10, THREAD_SCRATCH = 8 << 20 };

/* Every struct thread, live or not, and every bank. */
extern struct thread *all_threads;
extern struct bank *all_banks;

/* A live thread with a bank. It has no kernel thread until thread_start runs in one. */
struct thread *thread_create(bool counted);
void thread_start(struct thread *thread);

/* Copies the kernel's name for the thread to the ledger. */
void thread_record_name(const struct thread *thread);

/* Credits the thread with its counts and frees its banks. */
void thread_finish(struct thread *thread);

/* Records that the thread's process is about to exit or exec. False for a child in its parent's memory and ledger. */
bool thread_end_process(struct thread *thread, enum counts_state state);

/* Whether another process runs in this memory. */
bool thread_shares_memory(const struct thread *thread);

/* In a forked child: forgets all other threads, and moves to a new ledger and bank. */
void thread_forked(struct thread *thread);

/* Makes the thread count in its bank for `region` from now on. */
void thread_switch_bank(struct thread *thread, uint32_t region);

/* All that the thread has counted so far. */
void thread_events(const struct thread *thread, uint64_t events[EVENT_COUNT_WITH_CACHES]);

/* All that this ledger has counted so far, and the part of it in banks with `flag`. */
void thread_process_events(uint64_t all[EVENT_COUNT_WITH_CACHES], enum counts_bank_flag flag,
                           uint64_t flagged[EVENT_COUNT_WITH_CACHES]);
