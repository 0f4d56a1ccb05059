#include "engine/tools/cycles/predictor.h"

static unsigned trained(unsigned guess, unsigned outcome) {
    unsigned confidence = guess % CONFIDENCES;
    if (guess / CONFIDENCES == outcome) {
        return guess + (confidence < SURE);
    }
    return confidence > 0 ? guess - 1 : outcome * CONFIDENCES;
}

bool predictor_learn(struct predictor *predictor, uint32_t branch, uint16_t *own_guess, unsigned outcome) {
    uint32_t keys[PREDICTOR_TABLES], *entries[PREDICTOR_TABLES];
    unsigned predicted = *own_guess;
    int longest = -1, provider = -1; /* an entry with no confidence has yet to prove itself, and does not provide */
#pragma GCC unroll 3
    for (int table = 0; table < PREDICTOR_TABLES; table++) {
        keys[table] = predictor_key(predictor->history, branch, table);
        entries[table] = predictor_entry(predictor, keys[table], table);
        uint32_t guess = *entries[table] ^ keys[table] << 16;
        bool provides = (guess <= UINT16_MAX) & (guess % CONFIDENCES != 0);
        longest = guess <= UINT16_MAX ? table : longest;
        provider = provides ? table : provider;
        predicted = provides ? guess : predicted;
    }
    bool is_right = predicted / CONFIDENCES == outcome;
    bool is_known = longest >= 0 && (uint16_t)*entries[longest] / CONFIDENCES == outcome;
    if (provider < 0) {
        *own_guess = trained(predicted, outcome);
    } else if (provider != longest) {
        *entries[provider] = keys[provider] << 16 | trained(predicted, outcome);
    }
    if (longest >= 0) {
        *entries[longest] = keys[longest] << 16 | trained((uint16_t)*entries[longest], outcome);
    }
    for (int table = longest + 1; !is_right && !is_known && table < PREDICTOR_TABLES; table++) {
        if (*entries[table] % CONFIDENCES == 0) {
            *entries[table] = keys[table] << 16 | outcome * CONFIDENCES;
            break;
        }
        --*entries[table];
    }
    return is_right;
}
