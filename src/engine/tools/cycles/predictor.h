/* The branch predictor, after Seznec and Michaud's TAGE. Three tables are indexed by the branch and by ever longer
 * stretches of history. The longest that knows the case predicts, and a mistake makes an entry in the next longer one.
 *
 * An outcome is a direction, or a number for a target. Branches that have only had one outcome never come here, so the
 * history holds just those that carry information. Nothing is indexed by an address, which relinking would change. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PREDICTOR_TABLES = 3, PREDICTOR_BITS = 12, OUTCOMES = 1 << 14 };

/* A guess is an outcome times CONFIDENCES, plus a confidence. An entry is a tag of 16 bits above a guess. */
enum { CONFIDENCES = 4, SURE = CONFIDENCES - 1 };

struct predictor {
    uint64_t history;
    uint32_t entries[PREDICTOR_TABLES << PREDICTOR_BITS];
};

/* The top bits choose the entry, and the next are its tag. */
static inline uint32_t predictor_key(uint64_t history, uint32_t branch, unsigned table) {
    static const uint8_t lengths[PREDICTOR_TABLES] = {8, 24, 64};
    uint64_t recent = history & UINT64_MAX >> (64 - lengths[table]);
    return (uint32_t)(recent * UINT64_C(0x9e3779b97f4a7c15) >> 32) ^ branch;
}

static inline uint32_t *predictor_entry(struct predictor *predictor, uint32_t key, unsigned table) {
    return &predictor->entries[table << PREDICTOR_BITS | key >> (32 - PREDICTOR_BITS)];
}

/* Whether it predicted the outcome. */
bool predictor_learn(struct predictor *predictor, uint32_t branch, uint16_t *own_guess, unsigned outcome);

/* The same, and adds the outcome to the history, where it takes `bits`. `branch` is a hash that stands for the branch,
 * and `own_guess` is for when no table knows better. */
static inline __attribute__((always_inline)) bool predictor_follow(struct predictor *predictor, uint32_t branch,
                                                                   uint16_t *own_guess, unsigned outcome, int bits) {
    uint32_t guess = *own_guess;
#pragma GCC unroll 3
    for (unsigned table = 0; table < PREDICTOR_TABLES; table++) {
        uint32_t key = predictor_key(predictor->history, branch, table);
        uint32_t entry = *predictor_entry(predictor, key, table) ^ key << 16;
        guess = __builtin_expect_with_probability(entry <= UINT16_MAX, true, 0.5) ? entry : guess;
    }
    bool is_right = guess == outcome * CONFIDENCES + SURE || predictor_learn(predictor, branch, own_guess, outcome);
    predictor->history = predictor->history << bits ^ (uint8_t)branch ^ outcome;
    return is_right;
}
