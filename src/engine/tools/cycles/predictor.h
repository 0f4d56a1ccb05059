/* The branch predictor, after Seznec and Michaud's TAGE. Three tables are indexed by the branch and by ever longer
 * stretches of history. The longest that knows the case predicts, and a mistake makes an entry in the next longer one.
 *
 * An outcome is a direction, or a number for a target. Branches that have long had one outcome do not come here, so the
 * history holds just those that carry information. Nothing is indexed by an address, which relinking would change. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PREDICTOR_TABLES = 3, PREDICTOR_BITS = 12, OUTCOMES = 1 << 14 };

/* A guess is an outcome times CONFIDENCES, plus a confidence. */
enum { CONFIDENCES = 4, SURE = CONFIDENCES - 1 };

struct predictor {
    uint64_t history;
    struct predictor_entry {
        uint16_t tag, guess;
    } entries[PREDICTOR_TABLES][1 << PREDICTOR_BITS];
};

struct predictor_key {
    struct predictor_entry *entry;
    uint16_t tag;
};

/* The tables see 8, 24 and 64 bits of history. One product serves all, since its low bits depend only on low bits. */
static inline __attribute__((always_inline)) struct predictor_key predictor_key(struct predictor *predictor,
                                                                                uint32_t branch, unsigned table) {
    enum { MASK = (1 << PREDICTOR_BITS) - 1 };
    uint64_t product = predictor->history * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t seen = table == 0 ? (uint8_t)product : table == 1 ? product : product >> 32;
    uint32_t key = seen ^ branch;
    uint32_t row = table == 0 ? key : table == 1 ? key >> (24 - PREDICTOR_BITS) : key >> (32 - PREDICTOR_BITS);
    return (struct predictor_key){&predictor->entries[table][row & MASK], table == 0 ? branch >> 16 : key};
}

/* With no branch, which the host would mispredict about as often as the program's. */
static inline uintptr_t choose(bool condition, uintptr_t if_so, uintptr_t if_not) {
    __asm__("" : "+r"(if_so), "+r"(if_not));
    return __builtin_expect_with_probability(condition, true, 0.5) ? if_so : if_not;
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
        struct predictor_key key = predictor_key(predictor, branch, table);
        guess = choose(key.entry->tag == key.tag, key.entry->guess, guess);
    }
    bool is_right = guess == outcome * CONFIDENCES + SURE || predictor_learn(predictor, branch, own_guess, outcome);
    predictor->history = predictor->history << bits ^ (uint8_t)branch ^ outcome;
    return is_right;
}
