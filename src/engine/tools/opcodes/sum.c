#include "engine/tools/opcodes/sum.h"

#include "engine/record/ledger.h"
#include "engine/runtime/guest.h"

enum { MOST_ROWS = 1 << 16 };

/* The HOOK_SUM_ROWS and HOOK_SUM_COUNT. */
static struct { struct counts_hook rows, count; } hooks;

void sum_describe(const struct counts_hook *hook) {
    *(hook->kind == HOOK_SUM_ROWS ? &hooks.rows : &hooks.count) = *hook;
}

void sum_record(void) {
    uint64_t rows = 0, sum = 0;
    uint32_t count = 0;
    if (hooks.rows.address == 0 || !guest_read(&rows, hooks.rows.address, sizeof rows) ||
        !guest_read(&count, hooks.count.address, sizeof count) || count > MOST_ROWS) {
        return;
    }
    uint64_t row_size = hooks.rows.value >> 16, offset = hooks.rows.value & UINT16_MAX;
    /* A program that exits before it makes the array has counted nothing. */
    for (uint64_t row = 0; rows != 0 && row < count + hooks.count.value; row++) {
        uint64_t word = 0;
        if (!guest_read(&word, rows + row * row_size + offset, sizeof word)) {
            return;
        }
        sum += word;
    }
    ledger_note(NOTE_SUM, sum, (struct counts_text){0});
}
