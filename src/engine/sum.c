#include "engine/sum.h"

#include "engine/ledger.h"
#include "engine/linux/guest.h"

enum { MOST_ROWS = 1 << 16 };

static struct counts_hook rows_hook, count_hook;

void sum_describe(const struct counts_hook *hook) {
    *(hook->kind == HOOK_SUM_ROWS ? &rows_hook : &count_hook) = *hook;
}

void sum_record(void) {
    uint64_t rows = 0, sum = 0;
    uint32_t count = 0;
    if (rows_hook.address == 0 || !guest_read(&rows, rows_hook.address, sizeof rows) ||
        !guest_read(&count, count_hook.address, sizeof count) || count > MOST_ROWS) {
        return;
    }
    /* A program that exits before it makes the array has counted nothing. */
    for (uint64_t row = 0; rows != 0 && row < count + count_hook.value; row++) {
        uint64_t word = 0;
        if (!guest_read(&word, rows + row * (rows_hook.value >> 16) + (rows_hook.value & UINT16_MAX), sizeof word)) {
            return;
        }
        sum += word;
    }
    ledger_note(NOTE_SUM, sum, (struct counts_text){0});
}
