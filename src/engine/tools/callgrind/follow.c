/* Reads a thread's log into its account. */
#include "engine/tools/callgrind/account.h"

#include <string.h>

extern struct tool callgrind_tool;

/* For each event of the ledger, Callgrind's; CG_IR if it has none. */
static uint8_t events_found[EVENT_LIMIT];

void follow_start(void) {
    static const struct {
        const char *name;
        enum callgrind_event event;
    } misses[] = {{"i1_misses", CG_I1MR},      {"d1_read_misses", CG_D1MR},        {"d1_write_misses", CG_D1MW},
                  {"ll_read_misses", CG_DLMR}, {"ll_instruction_misses", CG_ILMR}, {"ll_write_misses", CG_DLMW}};
    const struct counts_added_events *added = &ledger.header->events;
    for (uint32_t i = 0; i < added->count; i++) {
        for (size_t miss = 0; miss < COUNT_OF(misses); miss++) {
            if (strcmp(added->names[i].text, misses[miss].name) == 0) {
                events_found[EVENT_COUNT + i] = misses[miss].event;
            }
        }
    }
}

static bool predicts(void) {
    return ledger.settings.callgrind.events >> CG_BCM & 1;
}

/* ---- Misses ---- */

static uint32_t step_in(const struct span *span, unsigned step_of_route) {
    unsigned left = step_of_route - span->from;
    for (const struct piece *piece = span_pieces(span), *end = piece + span->piece_count; piece < end; piece++) {
        if (left < piece->steps) {
            return piece->step + left;
        }
        left -= piece->steps;
    }
    return span->last_step;
}

static __attribute__((noinline)) void charge_afresh(struct account *account, const struct span *span,
                                                    const struct finding *finding, struct outlet *outlet) {
    enum callgrind_event event = events_found[LEDGER_ROWS(COUNTERS, counter)[finding->counter].event];
    if (event != CG_IR) {
        uint32_t step = step_in(span, finding->step);
        if ((event == CG_D1MR || event == CG_DLMR) && LEDGER_ROWS(STEPS, step)[step].only_writes) {
            event = event == CG_D1MR ? CG_D1MW : CG_DLMW;
        }
        uint32_t row = account_charge(account, step, event, finding->amount);
        *outlet = (struct outlet){row != NONE ? finding->counter + 1 : 0, row};
    }
}

static inline const struct finding *charge_findings(struct account *account, const struct span *span,
                                                    const struct finding *finding) {
    struct frame *top = account->top;
    bool is_plain = account->position.is_collecting && top->kind != FRAME_SKIPPED;
    for (const struct log_record *record = finding->record; finding->record == record && finding->step < span->to;
         finding++) {
        struct outlet *outlet = &account->outlets[(finding->counter * 2 + top->level) % OUTLETS];
        struct counts_dump_cost *costs = account->amounts.first;
        if (is_plain && outlet->counter == finding->counter + 1 && costs[outlet->row].level == top->level) {
            costs[outlet->row].amount += finding->amount;
            frame_add_found(top, costs[outlet->row].event - CG_STATIC_COUNT, finding->amount);
        } else {
            charge_afresh(account, span, finding, outlet);
        }
    }
    return finding;
}

/* ---- Branches ---- */

/* For the branch that ended the last span, if any did. */
static void predict_arrival(struct account *account, const struct span *last, uint64_t address) {
    if (last == NULL || last->end == END_ITERATED) {
        return;
    }
    const struct piece *piece = &span_pieces(last)[last->piece_count - 1];
    if (piece->branch == BRANCH_CONDITIONAL &&
        predictor_turn(&account->predictor, piece->address, address != last->end_address)) {
        account_charge(account, last->last_step, CG_BCM, 1);
    } else if (piece->branch == BRANCH_INDIRECT && predictor_jump(&account->predictor, piece->address, address)) {
        account_charge(account, last->last_step, CG_BIM, 1);
    }
}

static void predict_within(struct account *account, const struct span *span) {
    for (const struct piece *piece = span_pieces(span), *end = piece + span->piece_count; piece < end; piece++) {
        if ((piece->branch == BRANCH_TAKEN || piece->branch == BRANCH_NOT_TAKEN) &&
            predictor_turn(&account->predictor, piece->address, piece->branch == BRANCH_TAKEN)) {
            account_charge(account, piece->step + piece->steps - 1, CG_BCM, 1);
        }
    }
}

/* ---- Iterations ---- */

/* The branch is taken when none is left. After a few that are not, more change nothing. */
static void predict_iterations(struct account *account, const struct span *span, uint64_t count) {
    enum { ENOUGH = 12 };
    unsigned address = span_pieces(span)[span->piece_count - 1].address, wrong = 0;
    for (uint64_t i = 0; i < count && i < ENOUGH; i++) {
        wrong += predictor_turn(&account->predictor, address, false);
    }
    account_charge(account, span->last_step, CG_BCM, wrong + predictor_turn(&account->predictor, address, true));
}

/* One that compares has a second branch, and may stop there with iterations left. It then never makes the last test. */
static __attribute__((noinline)) void charge_iterations(struct account *account, const struct span *span,
                                                        const struct log_record *record) {
    const struct repeat *repeat = ARRAY_AT(&spans.repeats, struct repeat, span->source.index);
    uint64_t count = record_iterations(record, &repeat->iterations);
    bool stopped = repeat->is_completed && (record_value(record, repeat->iterations.after) & repeat->iterations.mask);
    account_charge(account, span->last_step, CG_IR, count - stopped);
    account_charge(account, span->last_step, CG_DR, count * repeat->reads);
    account_charge(account, span->last_step, CG_DW, count * repeat->writes);
    account_charge(account, span->last_step, CG_BC, count * (repeat->writes == 0 ? 2 : 1) - stopped);
    if (predicts() && repeat->is_completed) {
        predict_iterations(account, span, count);
    }
}

/* ---- The loop, which is made twice: for instructions alone, and with `everything` ---- */

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE void add_events(uint64_t *sums, const struct span *span, bool everything) {
    const int count = everything ? CG_STATIC_COUNT : CG_IR + 1;
#pragma GCC unroll 8
    for (int event = 0; event < count; event++) {
        sums[event] += span->events[event];
    }
}

ALWAYS_INLINE void count_run(struct account *account, const struct span *span, uint32_t levels, bool everything) {
    const struct frame *top = account->top;
    add_events(account->totals, span, everything);
    if (__builtin_expect(top->kind == FRAME_SKIPPED, false)) {
        add_events(account_arc(account, top->arc)->events, span, everything);
        return;
    }
    uint64_t *runs = ROWS_AT(&account->runs, uint64_t, (size_t)span->number * levels + top->level);
    if (__builtin_expect(++*runs == 1, false)) {
        *ROWS_PUSH(&account->ran, struct ran) = (struct ran){span, top->level};
    }
}

ALWAYS_INLINE void end_span(struct account *account, const struct span *span, const struct log_record *record) {
    struct position *position = &account->position;
    position->last = span;
    if (span->end == END_ITERATED) {
        charge_iterations(account, span, record);
    } else if (span->end != END_PLAIN) {
        position->stack_pointer = record_value(record, span->source);
        if (span->end != END_INDIRECT_JUMP || position->stack_pointer > account->top->stack_pointer) {
            position->function = NONE;
        }
    }
}

ALWAYS_INLINE void follow(struct account *account, struct batch *batch, bool everything) {
    const struct finding *finding = batch->findings;
    const uint32_t levels = ledger.settings.callgrind.levels;
    const bool has_branches = everything && predicts();
    for (const struct log_record *record = batch->first, *end = batch->end; record != end;
         record = record_next(record)) {
        const struct span *span = batch_summary(batch, &callgrind_tool, record->route);
        do {
            if (has_branches) {
                predict_arrival(account, account->position.last, span->address);
            }
            if (span->function != account->position.function) {
                account_arrive(account, span);
            }
            if (account->position.is_collecting) {
                count_run(account, span, levels, everything);
            }
            if (everything && finding->record == record) {
                finding = charge_findings(account, span, finding);
            }
            if (has_branches) {
                predict_within(account, span);
            }
            end_span(account, span, record);
        } while (!span++->is_last);
    }
}

void account_follow(struct account *account, struct batch *batch) {
    if (ledger.settings.callgrind.events == 1 << CG_IR) {
        follow(account, batch, false);
    } else {
        follow(account, batch, true);
    }
}
