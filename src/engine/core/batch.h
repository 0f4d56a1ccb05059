/* The log as tools read it, to learn in what order things ran, which counters cannot say.
 *
 * While a tool with `read` is on, translated code appends a record to its thread's log for each path that it runs: the
 * route, and the values of the registers that tools asked for. The log always holds just what the counters have
 * counted. When it is full, and before anything of `enum happening`, each such tool reads it as one batch. A tool
 * studies each route once, in `prepare`, and then only replays its summary. */
#pragma once

#include "engine/core/route.h"
#include "engine/core/tool.h"

static inline const struct log_record *record_next(const struct log_record *record) {
    return (const struct log_record *)((const char *)record->values + record->size);
}

/* Something that one tool found and later ones may attribute, such as a cache miss. */
struct finding {
    const struct log_record *record;
    uint32_t step;
    uint32_t counter; /* that the finder added `amount` to; its event says what was found */
    uint64_t amount;
    uint64_t address; /* of a miss in a data cache; of a FORM_ITERATED's, the lowest that it touched */
};

/* Large enough that the fault at the log's end is rare, and small enough to stay in the second-level cache. */
enum { LOG_BYTES = 256 << 10, MOST_BATCH_RECORDS = LOG_BYTES / sizeof(struct log_record) };

/* Records of one thread, all counted in one bank. At the end of a process another thread may be the one reading. */
struct batch {
    struct thread *thread;
    struct bank *bank;
    const struct log_record *first, *end;
    const struct finding *findings; /* in the log's order, up to one with no `record`; a tool may advance it */
    uint32_t next_block;            /* that the last record led to. Known only if the log was full; else NONE */
    bool locked;                    /* the engine's lock is held already */
    bool is_read_again;             /* by a later tool, so that findings are of use */
};

/* Memory for a summary: zeroed, aligned to 8, never freed, and directly after the last that was asked for.
 * The caller holds the engine's lock. */
void *summary_allocate(size_t size);

/* Has every tool prepare the route. */
void batch_prepare(struct batch *batch, uint32_t route);

/* What the tool's `prepare` made of a route. */
static inline const void *batch_summary(struct batch *batch, const struct tool *tool, uint32_t route) {
    const void *summary = __atomic_load_n(&tool->summaries[route], __ATOMIC_ACQUIRE);
    if (__builtin_expect(summary == NULL, false)) {
        batch_prepare(batch, route);
        summary = tool->summaries[route];
    }
    return summary;
}

/* Around whatever `read` does to the ledger or to other shared state. The bank's counters need no lock. */
void batch_lock(const struct batch *batch);
void batch_unlock(const struct batch *batch);

void batch_add_finding(struct batch *batch, struct finding finding);

/* Adds to a counter of the batch's bank, which instruction_counter has made, and tells later tools that this step of
 * the record was the cause. Call it in the order of the records. */
static inline void batch_count(struct batch *batch, struct finding finding) {
    batch->bank->scratch->counters[finding.counter] += finding.amount;
    if (batch->is_read_again && finding.amount != 0) {
        batch_add_finding(batch, finding);
    }
}
