#include "engine/observe/log.h"

#include "engine/block.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/observe/route.h"
#include "engine/path.h"
#include "engine/util/lock.h"

#include <string.h>
#include <sys/mman.h>

/* Large enough that the fault at its end is rare, and small enough to stay in the second-level cache. */
enum { LOG_BYTES = 256 << 10 };

/* An observer that makes findings comes before those that use them. */
static struct observer *const table[] = {
    &cachesim_observer,
    &opcodes_observer,
    &calls_observer,
    NULL,
};

/* Like its struct thread, a log serves one thread after another. */
struct log {
    char *start; /* LOG_BYTES, and then a guard page */
    char *unread;
    bool busy;    /* its thread is reading it without the engine's lock */
    bool claimed; /* another thread waits to read it */
    void *states[MAX_OBSERVERS];
    struct finding *findings;
    size_t finding_count, finding_capacity;
};

struct observers observers;

/* The kernel ends a process without telling the engine, unless the signal is handled. But abort gives this warning. */
static long hook_kill(struct syscall *call) {
    engine_lock();
    log_drain(call->thread);
    engine_unlock();
    return syscall_forward(call);
}

void log_init(void) {
    for (struct observer *const *row = table; *row != NULL; row++) {
        if ((*row)->start()) {
            (*row)->summaries = allocate_pages(ledger.bank_capacity * sizeof *(*row)->summaries);
            observers.active[observers.count++] = *row;
            syscall_set_hook(SYS_tgkill, hook_kill);
        }
    }
}

/* ---- What observers call ---- */

void *observer_allocate(size_t size) {
    static struct array words;
    return array_extend(&words, (size + sizeof(uint64_t) - 1) / sizeof(uint64_t), sizeof(uint64_t));
}

void batch_lock(const struct batch *batch) {
    if (!batch->locked) {
        engine_lock();
    }
}

void batch_unlock(const struct batch *batch) {
    if (!batch->locked) {
        engine_unlock();
    }
}

void observer_prepare(struct batch *batch, uint32_t route) {
    batch_lock(batch);
    if (observers.active[0]->summaries[route] == NULL) { /* or another thread came first */
        struct layout layout;
        struct route steps = route_of(route, &layout);
        for (unsigned i = 0; i < observers.count; i++) {
            struct observer *observer = observers.active[i];
            __atomic_store_n(&observer->summaries[route], observer->prepare(&steps), __ATOMIC_RELEASE);
        }
    }
    batch_unlock(batch);
}

bool observer_is_followed(const struct observer *observer) {
    return observer != observers.active[observers.count - 1];
}

static void grow_findings(struct log *log) {
    size_t capacity = log->finding_capacity != 0 ? 2 * log->finding_capacity : PAGE;
    struct finding *findings = allocate_pages(capacity * sizeof *findings);
    memcpy(findings, log->findings, log->finding_count * sizeof *findings);
    free_pages(log->findings, log->finding_capacity * sizeof *findings);
    log->findings = findings;
    log->finding_capacity = capacity;
}

void batch_add_finding(struct batch *batch, struct finding finding) {
    struct log *log = batch->thread->log;
    log->findings[log->finding_count++] = finding;
    if (log->finding_count == log->finding_capacity) {
        grow_findings(log);
    }
}

/* ---- Reading ---- */

static void read_records(struct thread *thread, bool locked) {
    struct log *log = thread->log;
    char *end = (char *)__atomic_load_n(&thread->bank->log, __ATOMIC_ACQUIRE);
    struct batch batch = {thread, thread->bank, (struct record *)log->unread, (struct record *)end, .locked = locked};
    log->unread = end;
    log->finding_count = 0;
    for (unsigned i = 0; i < observers.count && batch.first != batch.end && thread->bank->row != NONE; i++) {
        log->findings[log->finding_count].record = NULL;
        batch.findings = log->findings;
        observers.active[i]->read(log->states[i], &batch);
    }
}

/* Reads the log and starts it afresh, with the `kept` bytes that follow its last record. */
static void empty(struct thread *thread, size_t kept, bool locked) {
    struct log *log = thread->log;
    read_records(thread, locked);
    memmove(log->start, thread->bank->log, kept);
    log->unread = log->start;
    thread->bank->log = (uint64_t *)log->start;
}

static size_t room_of(const struct thread *thread) {
    return thread->log->start + LOG_BYTES - (char *)thread->bank->log;
}

static bool has_log(const struct thread *thread) {
    return thread->log != NULL && thread->tid != 0;
}

static void let_others_run(void) {
    engine_unlock();
    sys(SYS_sched_yield);
    engine_lock();
}

/* Another thread reads a log only under the engine's lock, and only while it is not busy. */
bool log_make_room(struct thread *thread, uint64_t address) {
    struct log *log = thread->log;
    if (log == NULL || address - (uintptr_t)log->start >= LOG_BYTES + PAGE) {
        return false;
    }
    signals_set_mask(UINT64_MAX);
    engine_lock();
    while (log->claimed) {
        let_others_run();
    }
    log->busy = true;
    engine_unlock();
    empty(thread, room_of(thread), false);
    __atomic_store_n(&log->busy, false, __ATOMIC_RELEASE);
    return true;
}

void log_drain(struct thread *thread) {
    if (has_log(thread)) {
        empty(thread, 0, true);
    }
}

static void tell(struct thread *thread, enum happening happening) {
    for (unsigned i = 0; i < observers.count && thread->bank->row != NONE; i++) {
        if (observers.active[i]->notice != NULL) {
            observers.active[i]->notice(thread->log->states[i], thread, happening);
        }
    }
}

void log_announce(struct thread *thread, enum happening happening) {
    if (has_log(thread)) {
        empty(thread, 0, true);
        tell(thread, happening);
    }
}

void log_before_sigreturn(struct thread *thread) {
    if (observers.count != 0) {
        engine_lock();
        log_announce(thread, HANDLER_RETURNED);
        engine_unlock();
    }
}

/* ---- Writing ---- */

/* Appends a record whose values are in place, and returns it with its last step. */
static struct record *append(struct thread *thread, uint32_t counter, const struct step **last) {
    struct layout layout;
    struct route route = route_of(counter, &layout);
    uint32_t size = layout_record_size(&layout);
    if (room_of(thread) < size) {
        empty(thread, room_of(thread), true);
    }
    struct record *record = (struct record *)thread->bank->log;
    *record = (struct record){counter, size - sizeof *record};
    thread->bank->log += size / sizeof(uint64_t);
    *last = &route.steps[route.length - 1];
    return record;
}

static void fill(struct record *record, const struct thread *thread, unsigned registers, const struct source *sources) {
    for (; registers != 0; registers &= registers - 1) {
        enum reg reg = __builtin_ctz(registers);
        record->values[sources[reg].index] = thread->registers.r[reg] - sources[reg].offset;
    }
}

static uint32_t counter_of_part(uint32_t path, unsigned done) {
    if (done == 0) {
        return path_row(path)->parent != NONE ? path_counter(path_row(path)->parent) : NONE;
    }
    bool whole = done == block_row(path_row(path)->block)->instructions;
    return whole ? path_counter(path) : path_special_counter(path, done, COUNTS_RUNS);
}

/* Translated code may not have got as far as the values after the last instruction, but the registers have them. */
void log_add(struct thread *thread, uint32_t path, unsigned done, bool in_rep) {
    if (observers.count == 0) {
        return;
    }
    uint32_t counter =
        in_rep ? path_special_counter(path, done + 1, COUNTS_REP_ITERATIONS) : counter_of_part(path, done);
    if (counter != NONE) {
        const struct step *last = NULL;
        struct record *record = append(thread, counter, &last);
        fill(record, thread, route_wants(&last->instruction).after, last->after);
    }
}

void log_add_emulated(struct thread *thread, uint32_t path) {
    if (observers.count != 0) {
        const struct step *step = NULL;
        struct record *record = append(thread, path_counter(path), &step);
        fill(record, thread, route_wants(&step->instruction).before, step->before);
    }
}

/* A record can be read before its path is sure to count: at an exec or a tgkill, or by another thread. If it must then
 * make way for a signal, it is seen twice. */
void log_take_back(struct thread *thread, uint32_t path) {
    struct log *log = thread->log;
    if (observers.count != 0 && (char *)thread->bank->log != log->start) {
        struct layout layout;
        route_of(path_counter(path), &layout);
        char *end = (char *)thread->bank->log - layout_record_size(&layout);
        thread->bank->log = (uint64_t *)end;
        log->unread = log->unread < end ? log->unread : end;
    }
}

/* ---- Threads and processes ---- */

static struct log *create(void) {
    char *pages = allocate_pages(PAGE + LOG_BYTES + PAGE);
    struct log *log = (struct log *)pages;
    log->start = pages + PAGE;
    sys(SYS_mprotect, log->start + LOG_BYTES, PAGE, PROT_NONE);
    for (unsigned i = 0; i < observers.count; i++) {
        log->states[i] = allocate_pages(observers.active[i]->state_size + 1);
    }
    grow_findings(log);
    return log;
}

void log_start_thread(struct thread *thread) {
    if (observers.count != 0) {
        thread->log = thread->log != NULL ? thread->log : create();
        thread->log->unread = thread->log->start;
        thread->log->claimed = false; /* its last thread may have ended while another waited */
        thread->bank->log = (uint64_t *)thread->log->start;
        tell(thread, THREAD_STARTED);
    }
}

void log_forked(struct thread *thread) {
    for (struct thread *other = all_threads; other != NULL; other = other->next) {
        if (other->log != NULL && (other->log->busy || other->log->claimed)) {
            other->log->claimed = false;
            other->log = other->log->busy ? NULL : other->log; /* its observers' states are half changed */
        }
    }
    log_announce(thread, THREAD_FORKED);
}

static bool is_in_process(const struct thread *other, const struct thread *thread) {
    return other->live && other->pid == thread->pid && has_log(other);
}

/* Keeps the process's threads from starting to read their logs. False if one has yet to finish. */
static bool claim_logs(const struct thread *thread) {
    bool idle = true;
    for (const struct thread *other = all_threads; other != NULL; other = other->next) {
        if (is_in_process(other, thread)) {
            other->log->claimed = true;
            idle &= !__atomic_load_n(&other->log->busy, __ATOMIC_ACQUIRE);
        }
    }
    return idle;
}

static void read_all_logs(const struct thread *thread, bool for_good) {
    while (!claim_logs(thread)) {
        let_others_run();
    }
    for (struct thread *other = all_threads; other != NULL; other = other->next) {
        if (is_in_process(other, thread)) {
            if (for_good && other != thread) {
                sys(SYS_mprotect, other->log->start, LOG_BYTES, PROT_READ);
            }
            read_records(other, true);
            other->log->claimed = false;
        }
    }
}

void log_drain_process(const struct thread *thread) {
    read_all_logs(thread, false);
}

void log_end_process(struct thread *thread, bool for_good) {
    read_all_logs(thread, for_good);
    if (thread->pid == ledger.pid) {
        log_announce(thread, PROCESS_ENDING);
    }
}
