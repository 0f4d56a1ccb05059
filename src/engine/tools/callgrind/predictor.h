/* The branch predictors that Cachegrind's manual describes. All zero is their first state. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PREDICTOR_HISTORIES = 128, PREDICTOR_ADDRESSES = 128, PREDICTOR_TARGETS = 512 };

struct predictor {
    unsigned history;
    uint8_t counters[PREDICTOR_HISTORIES][PREDICTOR_ADDRESSES]; /* from 0 to 3; the upper two say taken */
    uint64_t targets[PREDICTOR_TARGETS];
};

/* Each of these learns from a branch, and returns whether it had predicted it wrongly. */
static inline bool predictor_turn(struct predictor *predictor, unsigned address, bool taken) {
    static const uint8_t next[2][4] = {{0, 0, 1, 2}, {1, 2, 3, 3}};
    uint8_t *counter = &predictor->counters[predictor->history][address % PREDICTOR_ADDRESSES];
    unsigned before = *counter;
    *counter = next[taken][before];
    predictor->history = (predictor->history * 2 + taken) % PREDICTOR_HISTORIES;
    return before / 2 != taken;
}

static inline bool predictor_jump(struct predictor *predictor, unsigned address, uint64_t target) {
    uint64_t before = predictor->targets[address % PREDICTOR_TARGETS];
    predictor->targets[address % PREDICTOR_TARGETS] = target;
    return before != target;
}
