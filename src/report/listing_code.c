/* The listings that are summed from costs by instruction: source lines and mnemonics. */
#include "profile/instructions.h"
#include "report/disassemble.h"
#include "report/document.h"
#include "report/listing.h"

#include <string.h>

struct cost_by_key {
    uint64_t key;
    uint64_t *value;
};

static uint64_t *new_cost(struct listing *listing, const struct profile *profile) {
    return arena_allocate(&listing->arena, profile->row_events * sizeof(uint64_t));
}

static void add_lines(const struct profile *profile, const struct profile_function *function,
                      const struct instruction_list *list, struct listing *listing) {
    struct cost_by_key *lines = NULL;
    uint64_t *cost = NULL;
    uint64_t last_key = 0;
    for (size_t i = 0; i < arrlenu(list->rows); i++) {
        const struct profile_instruction *instruction = &list->rows[i];
        uint64_t key = instruction->line != 0 ? PAIR_KEY(instruction->file, instruction->line) : 0;
        cost = cost != NULL && key == last_key ? cost : hmget(lines, key);
        last_key = key;
        if (cost == NULL) {
            cost = new_cost(listing, profile);
            hmput(lines, key, cost);
            struct listing_row *row =
                listing_add(listing, key != 0 ? profile->files[instruction->file].path : NO_SOURCE, cost);
            row->image = function->image;
            row->labels[LINE_IMAGE_LABEL] = profile->images[function->image].name;
            row->labels[LINE_FUNCTION_LABEL] = function->name;
            row->numbers[0] = instruction->line;
        }
        profile_add_cost(profile, cost, instruction->cost);
    }
    hmfree(lines);
}

static bool fill_lines(const struct profile *profile, struct listing *listing, struct error *error) {
    struct instruction_list list = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(profile->functions); i++) {
        ok = profile_read_instructions(profile, i, &list) || profile_fail_instructions(profile, i, error);
        add_lines(profile, &profile->functions[i], &list, listing);
    }
    instruction_list_free(&list);
    return ok;
}

const struct listing_kind line_listing = {
    .singular = "file",
    .plural = "lines",
    .name_is_path = true,
    .labels = {{"image", COLUMN_NAME, .is_data = true}, {"function", COLUMN_FUNCTION | COLUMN_DIM}},
    .numbers = {{"line", .is_data = true}},
    .when_empty = "`tally count` and `tally sample` record them",
    .fill_from_instructions = fill_lines,
};

static void add_mnemonic(const struct profile *profile, const struct profile_instruction *instruction,
                         uint64_t ***costs, struct listing *listing) {
    struct mnemonic mnemonic = disassembler_for(profile)->mnemonic(instruction->code, instruction->size);
    while (arrlenu(*costs) <= mnemonic.number) {
        arrput(*costs, NULL);
    }
    uint64_t **cost = &(*costs)[mnemonic.number];
    if (*cost == NULL) {
        *cost = new_cost(listing, profile);
        const char *name = arena_format(&listing->arena, "%s%s", mnemonic.prefix, mnemonic.name);
        listing_add(listing, name, *cost)->labels[0] = mnemonic_class_names[mnemonic.class];
    }
    profile_add_cost(profile, *cost, instruction->cost);
}

static bool fill_mnemonics(const struct profile *profile, struct listing *listing, struct error *error) {
    if (profile_is_of_ir(profile)) {
        return true;
    }
    struct instruction_list list = {0};
    uint64_t **costs = NULL;
    bool ok = true;
    for (size_t function = 0; ok && function < arrlenu(profile->functions); function++) {
        ok = profile_read_instructions(profile, function, &list) || profile_fail_instructions(profile, function, error);
        for (size_t i = 0; i < arrlenu(list.rows); i++) {
            add_mnemonic(profile, &list.rows[i], &costs, listing);
        }
    }
    arrfree(costs);
    instruction_list_free(&list);
    return ok;
}

const struct listing_kind mnemonic_listing = {
    .singular = "mnemonic",
    .plural = "mnemonics",
    .labels = {{"class", COLUMN_TEXT | COLUMN_DIM}},
    .when_empty = "`tally count` and `tally sample` record them; for IR, use --by opcode",
    .fill_from_instructions = fill_mnemonics,
};

uint64_t mnemonic_class_total(const struct listing *listing, enum mnemonic_class class, uint32_t event) {
    uint64_t sum = 0;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        sum += strcmp(listing->rows[i].labels[0], mnemonic_class_names[class]) == 0 ? listing->rows[i].cost[event] : 0;
    }
    return sum;
}
