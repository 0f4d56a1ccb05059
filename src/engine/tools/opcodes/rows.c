#include "engine/tools/opcodes/rows.h"

#include "engine/record/ledger.h"

#include <string.h>

enum { ROWS_AT_ONCE = 64 /* so that threads share no cache lines */ };

void rows_check_process(struct slice_rows *rows) {
    if (rows->pid == (uint32_t)ledger.pid) {
        return;
    }
    if (rows->by_key.slots != NULL) {
        free_pages(rows->by_key.slots, rows->by_key.capacity * sizeof *rows->by_key.slots);
        memset(rows, 0, sizeof *rows);
    }
    rows_recent(rows, 0, 0)->id = NONE; /* the one empty slot that could match */
    rows->pid = ledger.pid;
}

static uint32_t number_of(uint32_t handler) {
    return (handler & HANDLER_NUMBER) == NO_HANDLER ? COUNTS_NONE : handler & HANDLER_NUMBER;
}

static uint64_t *find_amount(struct slice_rows *rows, const struct batch *batch, uint32_t id, uint32_t state,
                             struct counts_slice meaning) {
    uint32_t *row = map_place(&rows->by_key, (uint64_t)id << 32 | state);
    if (*row == NONE) {
        if (rows->next_row == rows->last_row) {
            static const struct counts_slice unused[ROWS_AT_ONCE];
            batch_lock(batch);
            rows->next_row = ledger_append(TABLE_SLICES, unused, ROWS_AT_ONCE);
            batch_unlock(batch);
            rows->last_row = rows->next_row + ROWS_AT_ONCE;
        }
        *row = rows->next_row++;
        LEDGER_ROWS(SLICES, slice)[*row] = meaning;
    }
    return &LEDGER_ROWS(SLICES, slice)[*row].amount;
}

void rows_recall(struct slice_rows *rows, const struct batch *batch, const struct slice *slice, uint32_t state) {
    bool executes = slice->hook != NONE && !(state & slice->effect.kept);
    uint32_t before = number_of(state >> STATE_HANDLER_SHIFT), entered = number_of(slice->hook);
    enum counts_slice_entry entry = entered != COUNTS_NONE && entered != before ? SLICE_SHARES : SLICE_CONTINUES;
    struct counts_slice meaning = {.path = slice->path,
                                   .handler = executes ? entered : before,
                                   .other = executes ? before : entered,
                                   .blocks = slice->blocks,
                                   .instructions = slice->instructions,
                                   .entry = executes ? SLICE_EXECUTES : entry};
    uint64_t *amount = find_amount(rows, batch, slice->id, (state & STATE_HANDLER) | executes, meaning);
    *rows_recent(rows, slice->id, state) = (struct recent_row){slice->id, state, amount};
}

uint64_t *rows_share(struct slice_rows *rows, const struct batch *batch, uint32_t counter, uint32_t state) {
    uint32_t id = counter | ID_OF_COUNTER, handler = state & STATE_HANDLER;
    struct recent_row *recent = rows_recent(rows, id, handler);
    if (!rows_match(recent, id, handler)) {
        struct counts_slice meaning = {
            .handler = number_of(state >> STATE_HANDLER_SHIFT), .other = counter, .entry = SLICE_AMOUNT};
        *recent = (struct recent_row){id, handler, find_amount(rows, batch, id, handler, meaning)};
    }
    return recent->amount;
}
