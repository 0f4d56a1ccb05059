#include "engine/core/log.h"

#include "engine/core/batch.h"
#include "engine/core/state.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>

/* Large enough that the fault at its end is rare, and small enough to stay in the second-level cache. */
enum { LOG_BYTES = 256 << 10 };
enum { FIRST_FINDINGS = 1 << 12 };

/* Like its struct thread, a log serves one thread after another. */
struct log {
    char *start; /* LOG_BYTES, and then a page that faults */
    char *unread;
    bool busy;    /* its thread is reading it without the engine's lock */
    bool claimed; /* another thread waits to read it */
    struct finding *findings;
    size_t finding_count, finding_capacity;
};

/* ---- What tools call ---- */

void *summary_allocate(size_t size) {
    return arena_allocate(&core.summaries, size);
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

void batch_prepare(struct batch *batch, uint32_t route) {
    batch_lock(batch);
    if (core.readers[0]->summaries[route] == NULL) { /* or another thread came first */
        struct route steps = route_of(route);
        EACH_TOOL(tool, prepare) {
            __atomic_store_n(&tool->summaries[route], tool->prepare(&steps), __ATOMIC_RELEASE);
        }
    }
    batch_unlock(batch);
}

static void grow_findings(struct log *log) {
    size_t capacity = log->finding_capacity != 0 ? 2 * log->finding_capacity : FIRST_FINDINGS;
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
    char *end = (char *)__atomic_load_n(&thread->scratch->log, __ATOMIC_ACQUIRE);
    struct batch batch = {thread, thread->bank, (struct log_record *)log->unread, (struct log_record *)end,
                          .locked = locked};
    log->unread = end;
    log->finding_count = 0;
    for (struct tool **tool = core.readers; *tool != NULL && batch.first != batch.end && batch.bank->row != NONE;
         tool++) {
        log->findings[log->finding_count].record = NULL;
        batch.findings = log->findings;
        batch.is_read_again = tool[1] != NULL;
        (*tool)->read(&batch);
    }
}

/* Reads the log and starts it afresh, with the `kept` bytes that follow its last record. */
static void empty(struct thread *thread, size_t kept, bool locked) {
    struct log *log = thread->log;
    read_records(thread, locked);
    memmove(log->start, thread->scratch->log, kept);
    log->unread = log->start;
    thread->scratch->log = (uint64_t *)log->start;
}

static size_t room_of(const struct thread *thread) {
    return thread->log->start + LOG_BYTES - (char *)thread->scratch->log;
}

static bool has_log(const struct thread *thread) {
    return thread->log != NULL && thread->tid != 0;
}

/* Another thread reads a log only under the engine's lock, and only while it is not busy. */
bool log_make_room(struct thread *thread, uint64_t address) {
    struct log *log = thread->log;
    if (log == NULL || address - (uintptr_t)log->start >= LOG_BYTES + runtime.page_size) {
        return false;
    }
    sys_set_signal_mask(UINT64_MAX);
    engine_lock();
    while (log->claimed) {
        engine_yield();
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

/* ---- Writing ---- */

/* Appends a record whose values are in place, and returns it with its last step. */
static struct log_record *append(struct thread *thread, uint32_t counter, const struct step **last) {
    struct route route = route_of(counter);
    uint32_t size = offset_of_value(route.words);
    if (room_of(thread) < size) {
        empty(thread, room_of(thread), true);
    }
    struct log_record *record = (struct log_record *)thread->scratch->log;
    *record = (struct log_record){counter, size - sizeof *record};
    thread->scratch->log += size / sizeof(uint64_t);
    *last = &route.steps[route.length - 1];
    return record;
}

static void fill(struct log_record *record, const struct thread *thread, register_set registers,
                 const struct source *sources) {
    for (; registers != 0; registers &= registers - 1) {
        unsigned reg = __builtin_ctz(registers);
        record->values[sources[reg].index] = thread->cpu.registers.r[reg] - sources[reg].offset;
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
void log_add(struct thread *thread, uint32_t path, unsigned done, bool in_iterations) {
    if (!log_is_on()) {
        return;
    }
    uint32_t counter =
        in_iterations ? path_special_counter(path, done + 1, EVENT_REP_ITERATIONS) : counter_of_part(path, done);
    if (counter != NONE) {
        const struct step *last = NULL;
        struct log_record *record = append(thread, counter, &last);
        fill(record, thread, route_wants(&last->instruction).after, last->after);
    }
}

void log_add_emulated(struct thread *thread, uint32_t path) {
    if (log_is_on()) {
        const struct step *step = NULL;
        struct log_record *record = append(thread, path_counter(path), &step);
        fill(record, thread, route_wants(&step->instruction).before, step->before);
    }
}

/* A record can be read before its path is sure to count: at an exec or a tgkill, or by another thread. If it must then
 * make way for a signal, it is seen twice. */
void log_take_back(struct thread *thread, uint32_t path) {
    struct log *log = thread->log;
    if (log_is_on() && (char *)thread->scratch->log != log->start) {
        char *end = (char *)thread->scratch->log - offset_of_value(route_of(path_counter(path)).words);
        thread->scratch->log = (uint64_t *)end;
        log->unread = log->unread < end ? log->unread : end;
    }
}

/* ---- Threads and processes ---- */

static struct log *create(void) {
    char *pages = allocate_pages(runtime.page_size + LOG_BYTES + runtime.page_size);
    struct log *log = (struct log *)pages;
    log->start = pages + runtime.page_size;
    sys(SYS_mprotect, log->start + LOG_BYTES, runtime.page_size, PROT_NONE);
    grow_findings(log);
    return log;
}

void log_start_thread(struct thread *thread) {
    if (log_is_on()) {
        thread->log = thread->log != NULL ? thread->log : create();
        thread->log->unread = thread->log->start;
        thread->log->claimed = thread->log->busy = false; /* its last thread may have ended at any moment */
        thread->scratch->log = (uint64_t *)thread->log->start;
    }
}

void log_forked(void) {
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other->log != NULL && other->log->busy) { /* the tools' states for it are half changed */
            other->log = NULL;
            memset(other->tool_states, 0, sizeof other->tool_states);
        }
    }
}

static bool is_in_process(const struct thread *other, const struct thread *thread) {
    return other->live && other->pid == thread->pid && has_log(other);
}

/* Keeps the process's threads from starting to read their logs. False if one has yet to finish. */
static bool claim_logs(const struct thread *thread) {
    bool idle = true;
    for (const struct thread *other = core.threads; other != NULL; other = other->next) {
        if (is_in_process(other, thread)) {
            other->log->claimed = true;
            idle &= !__atomic_load_n(&other->log->busy, __ATOMIC_ACQUIRE);
        }
    }
    return idle;
}

void log_drain_process(const struct thread *thread, bool for_good) {
    while (!claim_logs(thread)) {
        engine_yield();
    }
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        if (is_in_process(other, thread)) {
            if (for_good && other != thread) {
                sys(SYS_mprotect, other->log->start, LOG_BYTES, PROT_READ);
            }
            read_records(other, true);
            other->log->claimed = false;
        }
    }
}
