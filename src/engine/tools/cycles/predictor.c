#include "engine/tools/cycles/predictor.h"

static unsigned trained(unsigned guess, unsigned outcome) {
    unsigned confidence = guess % CONFIDENCES;
    unsigned if_right = guess + (confidence < SURE),
             if_wrong = choose(confidence > 0, guess - 1, outcome * CONFIDENCES);
    return choose(guess / CONFIDENCES == outcome, if_right, if_wrong);
}

bool predictor_learn(struct predictor *predictor, uint32_t branch, uint16_t *own_guess, unsigned outcome) {
    struct predictor_key keys[PREDICTOR_TABLES];
    uint16_t *provider = own_guess; /* an entry with no confidence has yet to prove itself, and does not provide */
    uint16_t *longest = own_guess;
    unsigned longer = 0;
#pragma GCC unroll 3
    for (unsigned table = 0; table < PREDICTOR_TABLES; table++) {
        keys[table] = predictor_key(predictor, branch, table);
        struct predictor_entry *entry = keys[table].entry;
        bool matches = entry->tag == keys[table].tag;
        longer = choose(matches, table + 1, longer);
        longest = (uint16_t *)choose(matches, (uintptr_t)&entry->guess, (uintptr_t)longest);
        bool provides = matches & (entry->guess % CONFIDENCES != 0);
        provider = (uint16_t *)choose(provides, (uintptr_t)&entry->guess, (uintptr_t)provider);
    }
    unsigned predicted = *provider, hoped = *longest;
    *longest = trained(hoped, outcome);
    *provider = trained(predicted, outcome);
    if (predicted / CONFIDENCES == outcome) {
        return true;
    }
    for (unsigned table = longer; hoped / CONFIDENCES != outcome && table < PREDICTOR_TABLES; table++) {
        if (keys[table].entry->guess % CONFIDENCES == 0) {
            *keys[table].entry = (struct predictor_entry){keys[table].tag, outcome * CONFIDENCES};
            break;
        }
        keys[table].entry->guess--;
    }
    return false;
}
