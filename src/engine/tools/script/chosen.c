#include "engine/tools/script/chosen.h"

#include "engine/record/region.h"

#include <string.h>

/* Matches one character against the start of a pattern, and returns the rest of that; or NULL. */
static const char *match_one(const char *pattern, char character) {
    if (*pattern != '[') {
        return *pattern == '?' || *pattern == character ? pattern + 1 : NULL;
    }
    bool is_negated = pattern[1] == '!' || pattern[1] == '^', found = false;
    const char *first = pattern + 1 + is_negated, *at = first;
    for (; *at != '\0' && (*at != ']' || at == first); at++) {
        char low = *at;
        at += at[1] == '-' && at[2] != ']' && at[2] != '\0' ? 2 : 0;
        found |= character >= low && character <= *at;
    }
    return *at != '\0' && found != is_negated ? at + 1 : NULL;
}

static bool glob_matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *starred = NULL;
    while (*name != '\0' || *pattern == '*') {
        const char *rest = *pattern != '*' && *pattern != '\0' ? match_one(pattern, *name) : NULL;
        if (*pattern == '*') {
            after_star = ++pattern;
            starred = name;
        } else if (rest != NULL) {
            pattern = rest;
            name++;
        } else if (after_star != NULL) {
            pattern = after_star;
            name = ++starred;
        } else {
            return false;
        }
    }
    return *pattern == '\0';
}

/* As script_function_matches does, in the collector. */
static bool matches(const char *pattern, const char *name) {
    bool found = strcmp(pattern, name) == 0 || glob_matches(pattern, name);
    for (; !found && *name != '\0'; name++) {
        found = (*name == '.' || *name == ':' || *name == '#') && glob_matches(pattern, name + 1);
    }
    return found;
}

uint32_t chosen_patterns(const char *name) {
    uint32_t set = 0, number = 0;
    for (const char *pattern = ledger.settings.script.only_in; *pattern != '\0'; pattern += strlen(pattern) + 1) {
        set |= (uint32_t)matches(pattern, name) << number++;
    }
    return set;
}

/* A forked child has none of its parent's banks. */
static bool has_bank(const struct chosen_bank *bank) {
    return bank->counters != NULL && bank->pid == ledger.pid;
}

uint64_t *chosen_counters(struct chosen_bank *bank, const struct batch *batch) {
    if (!has_bank(bank)) {
        batch_lock(batch);
        uint32_t number = bank_take(counts_bank_region(NONE, BANK_IN_FUNCTION), true, NULL);
        bank_record_owner(bank_at(number), batch->thread->row);
        bank_at(number)->is_in_use = true;
        *bank = (struct chosen_bank){bank_at(number)->scratch->counters, number, ledger.pid};
        batch_unlock(batch);
    }
    return bank->counters;
}

void chosen_count_entry(const struct batch *batch) {
    batch_lock(batch);
    region_row(region_named(REGION_FUNCTIONS, ""))->entries++;
    batch_unlock(batch);
}

void chosen_release(struct chosen_bank *bank) {
    if (has_bank(bank)) {
        bank_release(bank->number);
    }
    bank->counters = NULL;
}
