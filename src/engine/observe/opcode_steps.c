#include "engine/observe/opcode_steps.h"

#include "engine/ledger.h"

#include <string.h>

enum { ROWS_AT_ONCE = 64 /* so that threads share no cache lines */ };

void steps_check_process(struct steps *steps) {
    if (steps->pid == (uint32_t)ledger.pid) {
        return;
    }
    if (steps->rows.slots != NULL) {
        free_pages(steps->rows.slots, steps->rows.capacity * sizeof *steps->rows.slots);
        memset(steps, 0, sizeof *steps);
    }
    steps_recent(steps, 0, 0)->id = NONE; /* the one empty slot that could match */
    steps->pid = ledger.pid;
}

static uint32_t number_of(uint32_t handler) {
    return (handler & HANDLER_NUMBER) == NO_HANDLER ? COUNTS_NONE : handler & HANDLER_NUMBER;
}

static uint64_t *find_amount(struct steps *steps, const struct batch *batch, uint32_t id, uint32_t state,
                             struct counts_step step) {
    uint32_t *row = map_place(&steps->rows, (uint64_t)id << 32 | state);
    if (*row == NONE) {
        if (steps->next_row == steps->last_row) {
            static const struct counts_step unused[ROWS_AT_ONCE];
            batch_lock(batch);
            steps->next_row = ledger_append(TABLE_STEPS, unused, ROWS_AT_ONCE);
            batch_unlock(batch);
            steps->last_row = steps->next_row + ROWS_AT_ONCE;
        }
        *row = steps->next_row++;
        LEDGER_ROWS(STEPS, step)[*row] = step;
    }
    return &LEDGER_ROWS(STEPS, step)[*row].amount;
}

void steps_recall(struct steps *steps, const struct batch *batch, const struct piece *piece, uint32_t state) {
    bool executes = piece->hook != NONE && !(state & piece->effect.kept);
    uint32_t before = number_of(state >> STATE_HANDLER_SHIFT), entered = number_of(piece->hook);
    enum counts_step_entry entry = entered != COUNTS_NONE && entered != before ? STEP_SHARES : STEP_CONTINUES;
    struct counts_step step = {.path = piece->path,
                               .handler = executes ? entered : before,
                               .other = executes ? before : entered,
                               .blocks = piece->blocks,
                               .instructions = piece->instructions,
                               .entry = executes ? STEP_EXECUTES : entry};
    uint64_t *amount = find_amount(steps, batch, piece->id, (state & STATE_HANDLER) | executes, step);
    *steps_recent(steps, piece->id, state) = (struct recent_step){piece->id, state, amount};
}

uint64_t *steps_share(struct steps *steps, const struct batch *batch, uint32_t counter, uint32_t state) {
    uint32_t id = counter | ID_OF_COUNTER, handler = state & STATE_HANDLER;
    struct recent_step *recent = steps_recent(steps, id, handler);
    if (!steps_match(recent, id, handler)) {
        struct counts_step step = {
            .handler = number_of(state >> STATE_HANDLER_SHIFT), .other = counter, .entry = STEP_AMOUNT};
        *recent = (struct recent_step){id, handler, find_amount(steps, batch, id, handler, step)};
    }
    return recent->amount;
}
