/* Follows the log. A route that has run of late needs only a look at the few branches that can surprise; any other
 * is walked block by block, to the same effect. */
#include "engine/runtime/sys.h"
#include "engine/tools/cycles/kernel.h"
#include "engine/tools/cycles/model.h"

#include <string.h>
#include <sys/mman.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

static struct passage *passage_of(const struct model *model, uint32_t route, bool is_taken) {
    return (struct passage *)model->passages.start + 2 * (size_t)route + is_taken;
}

static struct site *visit_site(struct model *model, uint32_t block) {
    struct site *site = model_site(model, block);
    if (__builtin_expect(site->order == 0, false)) {
        site->order = ++model->orders;
        site->hash = hash_bytes(0, &site->order, sizeof site->order) >> 32;
    }
    return site;
}

/* ---- Issue ---- */

static void charge_slow_ops(struct model *model, const struct part *part, uint64_t runs) {
    for (unsigned i = 0; i < part->block->length; i++) {
        const struct operation *operation = &part->block->ops[i].operation;
        const struct class_price *price = &class_prices[operation->kind];
        if (price->busy != 0) {
            model_charge(model, part, i, price->cause, runs * price->busy * operation->lanes);
        }
    }
}

/* Fractions of a cycle wait at the site, so that the sum is the same however the runs are grouped. */
static void charge_issue(struct model *model, const struct summary *summary, bool ends_taken, uint64_t runs) {
    for (const struct part *part = summary->parts, *last = part + summary->length - 1; part <= last; part++) {
        struct priced_block *block = part->block;
        struct site *site = model_site(model, part->number);
        uint64_t ticks = site->spare_ticks + runs * block->ticks[part->is_taken | (part == last && ends_taken)];
        site->spare_ticks = ticks % TICKS;
        unsigned index = block->length - 1;
        uint32_t counter = __atomic_load_n(&block->issue_counter, __ATOMIC_RELAXED);
        if (counter == 0) {
            counter = model_find_counter(model, model_key(part, index, CAUSE_ISSUE));
            __atomic_store_n(&block->issue_counter, counter, __ATOMIC_RELAXED);
        }
        if (block->busy != 0) {
            charge_slow_ops(model, part, runs);
        }
        if (part->ending == ENDING_SYSCALL) {
            model_charge(model, part, index, CAUSE_SYSCALL, runs * SYSCALL);
        }
        batch_count(model->batch, (struct finding){model->record, part->first_step + index, counter, ticks / TICKS});
    }
}

static void charge_passages(struct model *model) {
    for (uint32_t i = 0; i < model->uncharged_count; i++) {
        bool is_taken = model->uncharged[i] & 1;
        const struct summary *summary = (const struct summary *)(model->uncharged[i] - is_taken);
        struct passage *passage = passage_of(model, summary->number, is_taken);
        charge_issue(model, summary, is_taken, passage->runs);
        passage->runs = 0;
    }
    model->uncharged_count = model->batches = 0;
}

/* A later tool must hear of each run as it comes. */
static __attribute__((noinline)) void note_uncharged(struct model *model, const struct summary *summary,
                                                     bool ends_taken) {
    if (model->batch->is_read_again) {
        passage_of(model, summary->number, ends_taken)->runs = 0;
        charge_issue(model, summary, ends_taken, 1);
    } else {
        model->uncharged[model->uncharged_count++] = (uintptr_t)summary + ends_taken;
    }
}

/* ---- Fetching. Code is cached by the block and not by the line, so its addresses make no difference. ---- */

static void fetch(struct model *model, const struct part *part, struct site *site) {
    if (model->fetched[0] - site->fetched[0] < NEAR_CODE_BYTES) {
        return;
    }
    unsigned size = part->end - part->start;
    unsigned cycles = NEAR_FETCH + size / FETCHED_BYTES;
    site->fetched[0] = model->fetched[0] += size;
    if (model->fetched[1] - site->fetched[1] >= FAR_CODE_BYTES) {
        site->fetched[1] = model->fetched[1] += size;
        cycles += FAR_FETCH;
    }
    if (site->fetch_counter == 0) {
        site->fetch_counter = model_find_counter(model, model_key(part, 0, CAUSE_FETCH));
    }
    batch_count(model->batch, (struct finding){model->record, part->first_step, site->fetch_counter, cycles});
}

/* ---- Branches ---- */

static __attribute__((noinline)) void mispredict(struct model *model, const struct part *part) {
    unsigned index = part->block->length - 1;
    memory_settle(model, part, index);
    model_charge(model, part, index, CYCLES_MISPREDICTIONS, 1);
    model_stall(model, part, index, CAUSE_MISPREDICTION, MISPREDICTION + part->block->resolution);
}

/* A branch that the core has never seen is predicted not to be taken. */
static __attribute__((noinline)) void add_outcome(struct model *model, const struct part *part, struct site *site,
                                                  unsigned outcome) {
    if (site->outcomes == NEVER_RAN) {
        site->outcomes = STEADY;
        site->streak = outcome;
        site->guess = outcome * CONFIDENCES + SURE;
        if (part->ending != ENDING_CONDITIONAL || outcome != false) {
            mispredict(model, part);
        }
        return;
    }
    site->outcomes = VARYING;
    for (const struct part *use = code_last_use(part->number); use != NULL; use = use->other) {
        if ((use->route + 1) * 2 * sizeof(struct passage) <= model->passages.size) {
            passage_of(model, use->route, false)->events |= UINT64_C(1) << use->index;
            passage_of(model, use->route, true)->events |= UINT64_C(1) << use->index;
        }
    }
}

/* A route on its way through the model. */
struct visit {
    const struct summary *summary;
    struct passage *passage;
    /* Where it led: only `start` and `number` count. Unless `is_sure`, the number may be NONE. */
    const struct part *next;
    bool is_sure;
    uint64_t events; /* that are still to be looked at */
};

/* A passage that agrees with a steady branch need not look at it again, until the branch varies. Then it may be a later
 * event of this passage too. */
ALWAYS_INLINE void predict(struct model *model, struct visit *visit, const struct part *part, struct site *site,
                           unsigned outcome, int bits) {
    if (site->outcomes != VARYING) {
        if (__builtin_expect(site->guess != outcome * CONFIDENCES + SURE, false)) {
            add_outcome(model, part, site, outcome);
            visit->events = visit->passage->events & ~UINT64_C(1) << part->index;
        }
        if (__builtin_expect(site->outcomes != VARYING, true)) {
            if (__builtin_expect(!part->is_event, false)) {
                visit->passage->events &= ~(UINT64_C(1) << part->index);
            }
            return;
        }
    }
    if (__builtin_expect(!predictor_follow(&model->predictor, site->hash, &site->guess, outcome, bits), false)) {
        mispredict(model, part);
    }
    uint32_t streak = choose((uint16_t)site->streak == outcome, site->streak + ONE_REPEAT, outcome);
    site->streak = streak;
    if (__builtin_expect(streak >= STEADY_STREAK * ONE_REPEAT, false)) {
        site->outcomes = STEADY;
        site->guess = outcome * CONFIDENCES + SURE;
    }
}

/* After a return that it did not expect, the stack is out of step for all the calls below. */
ALWAYS_INLINE void predict_return(struct model *model, const struct part *part, const struct part *next,
                                  bool is_known) {
    bool has_call = model->depth != 0;
    model->depth -= has_call;
    if (is_known && model->depth < RETURNS && (!has_call || model->returns[model->depth] != next->start)) {
        model->depth = 0;
        mispredict(model, part);
    }
}

ALWAYS_INLINE void turn_loop(struct model *model, const struct part *part, struct site *site) {
    struct loop *loop = &site->loop;
    uint64_t trail = model->trail + part->trail;
    uint64_t path = trail - loop->trail;
    uint64_t clock = model->issued + part->ticks + model->waited;
    loop->trail = trail;
    if ((path & TRAIL_BLOCKS) - 1 >= LONGEST_TURN) {
        loop->ready = clock;
        return;
    }
    path ^= (uint64_t)site->hash << 32; /* a loop may have several such branches */
    struct known_period *known = &model->loops.periods[(path >> 32) % KNOWN_PERIODS];
    if (__builtin_expect(known->path != path, false)) {
        *known = (struct known_period){path, loops_find_period(model, part, path & TRAIL_BLOCKS)};
    }
    uint64_t ready = loop->ready + known->period.ticks;
    loop->ready = ready > clock ? ready : clock;
    if (ready >= clock + (HIDDEN_CHAIN + 1) * TICKS) {
        uint64_t cycles = (ready - clock) / TICKS - HIDDEN_CHAIN;
        model->waited += cycles * TICKS;
        model_charge(model, part, known->period.index, known->period.cause, cycles);
    }
}

ALWAYS_INLINE void follow_branch(struct model *model, struct visit *visit, const struct part *part) {
    enum { DIRECTION_BITS = 1, TARGET_BITS = 2 };
    const struct part *next = (const struct part *)choose(part->is_last, (uintptr_t)visit->next, (uintptr_t)(part + 1));
    bool is_known = visit->is_sure || next->number != NONE, is_taken = true;
    struct site *site = model_site(model, part->number);
    if (__builtin_expect(part->ending == ENDING_CONDITIONAL, true)) {
        is_taken = next->start != part->end;
        if (is_known) {
            predict(model, visit, part, site, is_taken, DIRECTION_BITS);
        }
    } else if (part->ending == ENDING_RETURN) {
        if (!part->is_paired) {
            predict_return(model, part, next, is_known);
        }
        return;
    } else if (part->ending != ENDING_JUMP) {
        if ((part->ending == ENDING_INDIRECT_JUMP || part->ending == ENDING_INDIRECT_CALL) && is_known) {
            predict(model, visit, part, site, visit_site(model, next->number)->order % OUTCOMES, TARGET_BITS);
        }
        if ((part->ending == ENDING_CALL || part->ending == ENDING_INDIRECT_CALL) && !part->is_paired) {
            if (model->depth < RETURNS) {
                model->returns[model->depth] = part->end;
            }
            model->depth++;
        }
        return;
    }
    if (part->closes_loop) {
        if (is_taken) {
            turn_loop(model, part, site);
        } else { /* what its chain still has to do overlaps with the code that follows */
            site->loop.ready = model->issued + part->ticks + model->waited;
        }
    }
}

/* ---- Routes ---- */

static bool may_be_event(const struct part *part) {
    return part->is_event || part->ending == ENDING_CONDITIONAL || part->ending == ENDING_INDIRECT_JUMP ||
           part->ending == ENDING_INDIRECT_CALL;
}

static __attribute__((noinline)) void walk(struct model *model, const struct summary *summary, struct passage *passage,
                                           const struct part *next) {
    bool is_valid = model->fetched[0] < passage->valid_until;
    uint64_t oldest = UINT64_MAX;
    for (const struct part *part = summary->parts; part < summary->parts + summary->length; part++) {
        if (!is_valid) {
            struct site *site = visit_site(model, part->number);
            fetch(model, part, site);
            oldest = site->fetched[0] < oldest ? site->fetched[0] : oldest;
            passage->events |= (uint64_t)(passage->valid_until == 0 && may_be_event(part)) << part->index;
        }
        if (part->variable != NULL) {
            memory_price_steps(model, part);
        }
        if (model->finding->record == model->record) {
            model->finding = memory_price(model, part, model->finding);
        }
        if (passage->events >> part->index & 1) {
            follow_branch(model, &(struct visit){summary, passage, next}, part);
        }
    }
    passage->valid_until = is_valid ? passage->valid_until : oldest + NEAR_CODE_BYTES;
}

/* Prices the caches' findings up to the end of `last`. `part` is where the last of them was. */
ALWAYS_INLINE const struct part *price_findings(struct model *model, const struct part *part, const struct part *last) {
    while (model->finding->record == model->record && model->finding->step < last->end_step) {
        while (part->end_step <= model->finding->step) {
            part++;
        }
        model->finding = memory_price(model, part, model->finding);
    }
    return part;
}

ALWAYS_INLINE void follow_events(struct model *model, struct visit visit, bool has_findings) {
    const struct part *parts = visit.summary->parts, *priced = parts;
    for (visit.events = visit.passage->events; visit.events != 0;) {
        const struct part *part = &parts[(unsigned)__builtin_ctzll(visit.events)];
        visit.events &= visit.events - 1;
        priced = has_findings ? price_findings(model, priced, part) : priced;
        follow_branch(model, &visit, part);
    }
    if (has_findings) {
        price_findings(model, priced, &parts[visit.summary->length - 1]);
    }
}

static __attribute__((noinline)) void follow_findings(struct model *model, const struct summary *summary,
                                                      struct passage *passage, const struct part *next) {
    follow_events(model, (struct visit){summary, passage, next, true}, true);
}

/* Where a route leads is not known at the end of some batches, and `next` is then where it would fall to. */
ALWAYS_INLINE void follow_route(struct model *model, const struct summary *summary, const struct part *next,
                                bool is_sure) {
    bool ends_taken = (summary->falls_to != 0) & (summary->falls_to != next->start);
    struct passage *passage = passage_of(model, summary->number, ends_taken);
    model->recent[++model->routes % RECENT_ROUTES] = summary;
    if (__builtin_expect(!is_sure || model->fetched[0] >= passage->valid_until || summary->is_variable, false)) {
        walk(model, summary, passage, next);
    } else if (model->finding->record == model->record) {
        follow_findings(model, summary, passage, next);
    } else {
        follow_events(model, (struct visit){summary, passage, next, true}, false);
    }
    model->issued += summary->ticks[ends_taken];
    model->trail += summary->trail;
    if (__builtin_expect(passage->runs++ == 0, false)) {
        note_uncharged(model, summary, ends_taken);
    }
}

static void charge_syscall(struct model *model, const struct part *last) {
    if (last->ending == ENDING_SYSCALL) {
        model_stall(model, last, 0, CAUSE_SYSCALL, model->syscall_cycles);
        model_stall(model, last, 0, CAUSE_PAGE_FAULT, model->fault_cycles);
        model->syscall_cycles = model->fault_cycles = 0;
    }
}

/* ---- The tool ---- */

/* In a short thread most rows stay zero, and so take no memory. */
static void make_room(const struct model *model, struct rows *rows, size_t size) {
    enum { MANY_BLOCKS = 20000 };
    if (size <= rows->size) {
        return;
    }
    struct rows old = *rows;
    rows->size = page_up(2 * size);
    rows->start = (model->orders < MANY_BLOCKS ? allocate_sparse_pages : allocate_pages)(rows->size);
    for (size_t i = 0; i < old.size / sizeof(uint64_t); i++) {
        if (((uint64_t *)old.start)[i] != 0) {
            ((uint64_t *)rows->start)[i] = ((uint64_t *)old.start)[i];
        }
    }
    free_pages(old.start, old.size);
}

/* The simulated caches have read the batch, so all its routes have been prepared. Issue is charged now and then, and
 * whenever the thread may be about to leave the bank or read it. */
static void read_batch(struct batch *batch) {
    enum { UNCHARGED_BATCHES = 16, PREFETCH_BYTES = 1024 };
    _Static_assert(MOST_UNCHARGED / 2 >= MOST_BATCH_RECORDS, "another batch must fit");
    struct model *model = tool_state(&cycles_tool, batch->thread);
    model->batch = batch;
    model->finding = batch->findings;
    make_room(model, &model->sites,
              __atomic_load_n(&ledger.tables[TABLE_BLOCKS].count, __ATOMIC_RELAXED) * sizeof(struct site));
    make_room(model, &model->passages, (size_t)code_summaries() * 2 * sizeof(struct passage));
    const struct summary *summary = batch_summary(batch, &cycles_tool, batch->first->route);
    model->record = batch->first;
    const struct log_record *end = batch->end;
    for (const struct log_record *record = batch->first; (record = record_next(record)) != end;
         model->record = record) {
        __builtin_prefetch((const char *)record + PREFETCH_BYTES);
        const struct summary *next = batch_summary(batch, &cycles_tool, record->route);
        follow_route(model, summary, next->parts, true);
        summary = next;
    }
    uint32_t next = batch->next_block;
    struct part after = {next != NONE ? block_row(next)->address : summary->falls_to, .number = next};
    follow_route(model, summary, &after, false);
    charge_syscall(model, &summary->parts[summary->length - 1]);
    if (batch->locked || ++model->batches == UNCHARGED_BATCHES || model->uncharged_count >= MOST_UNCHARGED / 2) {
        charge_passages(model);
    }
}

/* A thread starts on a core that has run nothing. A forked child keeps its parent's. */
static void notice(struct thread *thread, enum happening happening) {
    struct model *model = tool_state(&cycles_tool, thread);
    if (happening == THREAD_STARTED) {
        free_pages(model->sites.start, model->sites.size);
        free_pages(model->passages.start, model->passages.size);
        sys(SYS_madvise, model, cycles_tool.state_size, MADV_DONTNEED);
        sys(SYS_madvise, model, cycles_tool.state_size, MADV_NOHUGEPAGE);
        model->fetched[0] = NEAR_CODE_BYTES;
        model->fetched[1] = FAR_CODE_BYTES;
    } else if (model->uncharged_count != 0) { /* the log was empty, just after it had been full */
        model->batch = &(struct batch){thread, thread->bank, .locked = true};
        charge_passages(model);
    }
}

static bool start(void) {
    if (!ledger.settings.cycles) {
        return false;
    }
    cycles_tool.state_size = page_up(sizeof(struct model));
    cycles_first_event = EVENT_COUNT + ledger.header->events.count;
    for (int event = 0; event < CYCLES_EVENT_COUNT; event++) {
        ledger_add_event(counts_cycles_events[event]);
    }
    memory_start();
    kernel_start();
    return true;
}

struct tool cycles_tool = {
    "cycles",           start,           .notice = notice,       .wants = code_wants, .prepare = code_prepare,
    .read = read_batch, .may_lag = true, .filter = kernel_filter};
