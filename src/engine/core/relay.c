#include "engine/core/relay.h"

#include "engine/arch/switch.h"
#include "engine/core/state.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/primitives.h"
#include "engine/runtime/sys.h"

#include <linux/futex.h>
#include <linux/sched.h>

enum { HOST_LINE = 128, RELAY_SLOTS = 4 };

/* Starting and stopping costs as much as the relay gains in a few batches. Each full log earns one credit. */
enum { CREDITS_TO_START = 8, MOST_CREDITS = 64 };

struct slot {
    _Alignas(HOST_LINE) const struct tool *tool; /* NULL tells the relay to end */
    struct batch batch;
    char *copy; /* of its records, and then of its findings */
    size_t room;
};

/* A number that one thread raises, and the other can wait for. */
struct progress {
    _Alignas(HOST_LINE) uint32_t count;
    uint32_t awaited;
};

static struct {
    struct progress taken, done;
    struct slot slots[RELAY_SLOTS];
    char *stack_top;
    long tid;          /* 0 while there is no relay */
    uint32_t is_alive; /* the kernel clears it */
    unsigned credits;
} relay;

static void advance(struct progress *progress) {
    if (__atomic_add_fetch(&progress->count, 1, __ATOMIC_SEQ_CST) ==
        __atomic_load_n(&progress->awaited, __ATOMIC_SEQ_CST)) {
        sys(SYS_futex, &progress->count, FUTEX_WAKE_PRIVATE, 1);
    }
}

static bool has_reached(uint32_t count, uint32_t wanted) {
    return (int32_t)(count - wanted) >= 0;
}

static void await(struct progress *progress, uint32_t wanted) {
    __atomic_store_n(&progress->awaited, wanted, __ATOMIC_SEQ_CST);
    for (uint32_t count; !has_reached(count = __atomic_load_n(&progress->count, __ATOMIC_SEQ_CST), wanted);) {
        sys(SYS_futex, &progress->count, FUTEX_WAIT_PRIVATE, count, NULL);
    }
}

void relay_run_if_at(const void *stack) {
    if (stack != relay.stack_top) {
        return;
    }
    for (;;) {
        await(&relay.taken, relay.done.count + 1);
        struct slot *slot = &relay.slots[relay.done.count % RELAY_SLOTS];
        if (slot->tool == NULL) {
            relay.done.count++;
            sys(SYS_exit, 0);
        }
        slot->tool->read(&slot->batch);
        advance(&relay.done);
    }
}

static bool has_another_core(void) {
    uint64_t mask[128];
    long size = sys(SYS_sched_getaffinity, 0, sizeof mask, mask);
    unsigned words = 0;
    bool has_two = false;
    for (long i = 0; i < size / (long)sizeof *mask; i++) {
        words += mask[i] != 0;
        has_two |= (mask[i] & (mask[i] - 1)) != 0;
    }
    return has_two || words > 1;
}

static void prepare(void) {
    relay.stack_top = (char *)allocate_pages(THREAD_STACK) + THREAD_STACK;
    for (unsigned number = 0; number < SYSCALL_LIMIT; number++) {
        syscall_divert(number);
    }
}

static void set_tid(struct thread *thread, long tid) {
    relay.tid = tid;
    EACH_TOOL(tool, relayed) {
        tool->relayed(thread, tid != 0);
    }
}

/* Processors differ in which of the last two arguments is the word to clear. */
static bool start(struct thread *thread) {
    enum { SHARED = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM };
    if (relay.credits < CREDITS_TO_START) {
        return false;
    }
    relay.credits -= CREDITS_TO_START;
    if (!has_another_core()) {
        return false;
    }
    if (relay.stack_top == NULL) {
        engine_lock();
        prepare();
        engine_unlock();
    }
    relay.is_alive = true;
    uintptr_t word = (uintptr_t)&relay.is_alive;
    long tid = sys_clone(SYS_clone, (uint64_t[6]){SHARED | CLONE_CHILD_CLEARTID | CLONE_UNTRACED,
                                                  (uintptr_t)relay.stack_top, 0, word, word});
    set_tid(thread, sys_failed(tid) ? 0 : tid);
    return relay.tid != 0;
}

/* Where the relay is the slower, it need only wake the program's thread for every few batches. */
static struct slot *free_slot(void) {
    if (relay.taken.count - __atomic_load_n(&relay.done.count, __ATOMIC_ACQUIRE) == RELAY_SLOTS) {
        await(&relay.done, relay.taken.count - RELAY_SLOTS / 2);
    }
    return &relay.slots[relay.taken.count % RELAY_SLOTS];
}

/* The log itself never leaves its core: translated code would wait for each line that another core had read. */
static void fill(struct slot *slot, const struct batch *batch, size_t findings) {
    size_t record_bytes = (const char *)batch->end - (const char *)batch->first;
    size_t finding_bytes = (findings + 1) * sizeof(struct finding);
    if (slot->room < LOG_BYTES + finding_bytes) {
        free_pages(slot->copy, slot->room);
        slot->room = page_up(LOG_BYTES + 2 * finding_bytes);
        slot->copy = allocate_pages(slot->room);
    }
    slot->batch = *batch;
    slot->batch.first = (const struct log_record *)slot->copy;
    slot->batch.end = (const struct log_record *)(slot->copy + record_bytes);
    slot->batch.findings = (const struct finding *)(slot->copy + LOG_BYTES);
    for (struct finding *finding = (struct finding *)batch->findings; finding->record != NULL; finding++) {
        finding->record = (const void *)(slot->copy + ((const char *)finding->record - (const char *)batch->first));
    }
    copy_for_another_core(slot->copy, batch->first, record_bytes);
    copy_for_another_core(slot->copy + LOG_BYTES, batch->findings, finding_bytes);
}

bool relay_take(const struct tool *tool, const struct batch *batch, size_t findings) {
    relay.credits += relay.credits < MOST_CREDITS;
    if (relay.tid == 0 && !start(batch->thread)) {
        return false;
    }
    struct slot *slot = free_slot();
    slot->tool = tool;
    fill(slot, batch, findings);
    advance(&relay.taken);
    return true;
}

void relay_wait(void) {
    if (relay.tid != 0) {
        engine_unlock();
        await(&relay.done, relay.taken.count);
        engine_lock();
    }
}

/* A thread still counts as one of its process for a moment after the kernel has cleared its word. */
void relay_stop(struct thread *thread) {
    if (relay.tid == 0) {
        return;
    }
    free_slot()->tool = NULL;
    advance(&relay.taken);
    while (__atomic_load_n(&relay.is_alive, __ATOMIC_ACQUIRE)) {
        sys(SYS_futex, &relay.is_alive, FUTEX_WAIT, true, NULL);
    }
    while (sys(SYS_tgkill, sys(SYS_getpid), relay.tid, 0) == 0) {
        sys(SYS_sched_yield);
    }
    set_tid(thread, 0);
}
