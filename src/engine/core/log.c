#include "engine/core/log.h"

#include "engine/core/batch.h"
#include "engine/core/relay.h"
#include "engine/core/state.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>

enum { FIRST_FINDINGS = 1 << 12 };

/* There is always room for one more. */
struct findings {
    struct finding *rows;
    size_t count, capacity;
};

/* Like its struct thread, a log serves one thread after another. */
struct log {
    char *start; /* `size` bytes, and then a page that faults */
    size_t size;
    char *unread;
    char *small, *ample; /* `start` is the first, or the second while the process is traced */
    size_t ample_size;
    uint32_t readings;              /* `core.readings` when it was last read */
    bool busy;                      /* its thread is reading it without the engine's lock */
    bool claimed;                   /* another thread waits to read it */
    struct findings earlier, fresh; /* of the tools that have read the batch, and of the one that is reading it */
};

/* ---- What tools call ---- */

void *summary_allocate(size_t size) {
    core.summaries.wants_huge_pages = true;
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

static void grow_findings(struct findings *findings, size_t count) {
    size_t capacity = count > FIRST_FINDINGS / 2 ? 2 * count : FIRST_FINDINGS;
    struct finding *rows = allocate_pages(capacity * sizeof *rows);
    memcpy(rows, findings->rows, findings->count * sizeof *rows);
    free_pages(findings->rows, findings->capacity * sizeof *rows);
    findings->rows = rows;
    findings->capacity = capacity;
}

static bool comes_after(const struct finding *one, const struct finding *other) {
    return one->record != other->record ? one->record > other->record : one->step > other->step;
}

void batch_add_finding(struct batch *batch, struct finding finding) {
    struct findings *fresh = &batch->thread->log->fresh;
    struct finding *place = &fresh->rows[fresh->count++];
    for (; place != fresh->rows && comes_after(place - 1, &finding); place--) {
        *place = place[-1];
    }
    *place = finding;
    if (fresh->count == fresh->capacity) {
        grow_findings(fresh, fresh->count);
    }
}

/* ---- Reading ---- */

static void merge_findings(struct findings *earlier, struct findings *fresh) {
    if (earlier->count == 0) {
        struct findings none = *earlier;
        *earlier = *fresh;
        *fresh = none;
        return;
    }
    size_t kept = earlier->count, count = kept + fresh->count;
    if (count >= earlier->capacity) {
        grow_findings(earlier, count);
    }
    for (earlier->count = count; fresh->count > 0;) {
        bool keeps = kept > 0 && comes_after(&earlier->rows[kept - 1], &fresh->rows[fresh->count - 1]);
        earlier->rows[--count] = keeps ? earlier->rows[--kept] : fresh->rows[--fresh->count];
    }
}

void log_set_reading(bool is_on) {
    core.readings += is_on && core.logs_go_unread;
    core.logs_go_unread = !is_on;
}

static bool resume_reading(struct thread *thread) {
    if (thread->log->readings != core.readings) {
        thread->log->readings = core.readings;
        for (struct tool **tool = core.readers; *tool != NULL; tool++) {
            if ((*tool)->notice != NULL) {
                (*tool)->notice(thread, READING_RESUMED);
            }
        }
    }
    return !core.logs_go_unread;
}

/* In what state a log is read. */
enum reading {
    LOCKED,
    UNLOCKED,
    ALONE, /* unlocked too, and no other thread shares the memory */
};

static void read_records(struct thread *thread, uint32_t next_block, enum reading reading) {
    struct log *log = thread->log;
    if (reading == LOCKED) {
        relay_wait();
    }
    char *end = (char *)__atomic_load_n(&thread->scratch->log, __ATOMIC_ACQUIRE);
    struct batch batch = {thread,
                          thread->bank,
                          (struct log_record *)log->unread,
                          (struct log_record *)end,
                          .next_block = next_block,
                          .locked = reading == LOCKED};
    log->unread = end;
    if (!resume_reading(thread)) {
        return;
    }
    log->earlier.count = 0;
    for (struct tool **tool = core.readers; *tool != NULL && batch.first != batch.end && batch.bank->row != NONE;
         tool++) {
        log->earlier.rows[log->earlier.count].record = NULL;
        batch.findings = log->earlier.rows;
        batch.is_read_again = tool[1] != NULL;
        bool may_lag = reading == ALONE && !batch.is_read_again && (*tool)->may_lag;
        if (may_lag && relay_take(*tool, &batch, log->earlier.count)) {
            return;
        }
        (*tool)->read(&batch);
        merge_findings(&log->earlier, &log->fresh);
    }
}

/* Reads the log and starts it afresh, with the `kept` bytes that follow its last record. */
static void empty(struct thread *thread, size_t kept, uint32_t next_block, enum reading reading) {
    struct log *log = thread->log;
    read_records(thread, next_block, reading);
    memmove(log->start, thread->scratch->log, kept);
    log->unread = log->start;
    thread->scratch->log = (uint64_t *)log->start;
}

static size_t room_of(const struct thread *thread) {
    return thread->log->start + thread->log->size - (char *)thread->scratch->log;
}

static bool has_log(const struct thread *thread) {
    return thread->log != NULL && thread->tid != 0;
}

bool log_holds(const struct thread *thread, uint64_t address) {
    return thread->log != NULL && address - (uintptr_t)thread->log->start < thread->log->size + runtime.page_size;
}

static bool is_alone(const struct thread *thread) {
    const struct thread *other = core.threads;
    while (other != NULL && (other == thread || !other->live)) {
        other = other->next;
    }
    return other == NULL;
}

/* Another thread reads a log only under the engine's lock, and only while it is not busy. */
static void become_busy(struct log *log) {
    while (log->claimed) {
        engine_yield();
    }
    log->busy = true;
}

void log_make_room(struct thread *thread, uint32_t path) {
    struct log *log = thread->log;
    uint32_t next_block = path_head(path);
    become_busy(log);
    enum reading reading = is_alone(thread) && log->size == LOG_BYTES ? ALONE : UNLOCKED;
    engine_unlock();
    empty(thread, room_of(thread), next_block, reading);
    __atomic_store_n(&log->busy, false, __ATOMIC_RELEASE);
}

/* The call's own record stays, since a signal may yet take it back. */
void log_drain_before_syscall(struct thread *thread) {
    struct log *log = thread->log;
    uint32_t block = thread->scratch->syscall_block;
    engine_lock();
    size_t own = offset_of_value(route_of(path_counter(path_extend(NONE, block))).words);
    become_busy(log);
    engine_unlock();
    if (log->unread + own < (char *)thread->scratch->log) {
        thread->scratch->log -= own / sizeof(uint64_t);
        empty(thread, own, block, UNLOCKED);
        thread->scratch->log += own / sizeof(uint64_t);
    }
    __atomic_store_n(&log->busy, false, __ATOMIC_RELEASE);
}

void log_drain_before(struct thread *thread, uint32_t block) {
    if (has_log(thread)) {
        empty(thread, 0, block, LOCKED);
    }
}

void log_keep_room(struct thread *thread, uint32_t next_block) {
    enum { AMPLE_BYTES = 256 << 20 };
    struct log *log = thread->log;
    if (!has_log(thread)) {
        return;
    }
    if (runtime.is_traced && log->ample == NULL) {
        log->ample_size = limit_share_of_address_space(AMPLE_BYTES, 64) + runtime.page_size;
        log->ample = allocate_sparse_pages(log->ample_size + runtime.page_size);
        sys(SYS_mprotect, log->ample + log->ample_size, runtime.page_size, PROT_NONE);
    }
    char *wanted = runtime.is_traced ? log->ample : log->small;
    if (log->start != wanted) {
        read_records(thread, next_block, LOCKED);
        log->size = runtime.is_traced ? log->ample_size : LOG_BYTES;
        log->unread = log->start = wanted;
        thread->scratch->log = (uint64_t *)wanted;
    } else if (next_block != NONE && log->size - room_of(thread) > LOG_BYTES) {
        empty(thread, 0, next_block, LOCKED);
    }
}

void log_drain(struct thread *thread) {
    log_drain_before(thread, NONE);
}

/* ---- Writing ---- */

/* Appends a record whose values are in place, and returns it with its last step. */
static struct log_record *append(struct thread *thread, uint32_t counter, const struct step **last) {
    struct route route = route_of(counter);
    uint32_t size = offset_of_value(route.words);
    if (room_of(thread) < size) {
        empty(thread, room_of(thread), route.steps->block, LOCKED);
        route = route_of(counter); /* the tools may have asked for others */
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
    struct log *log = allocate_pages(sizeof *log);
    log->start = log->small = allocate_pages(LOG_BYTES + runtime.page_size);
    sys(SYS_mprotect, log->start + LOG_BYTES, runtime.page_size, PROT_NONE);
    log->size = LOG_BYTES;
    grow_findings(&log->earlier, 0);
    grow_findings(&log->fresh, 0);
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
                sys(SYS_mprotect, other->log->start, other->log->size, PROT_READ);
            }
            read_records(other, NONE, LOCKED);
            other->log->claimed = false;
        }
    }
}
