/* Packing instructions loses nothing, whatever their order and amounts. */
#include "profile/instructions.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

enum { PLACES = 40, RECORDS = 200, FILES = 3 };

struct place {
    uint8_t code[PROFILE_MAX_CODE_SIZE];
    struct profile_instruction instruction;
    uint64_t sum[PROFILE_MAX_ROW_EVENTS];
};

/* Of every magnitude. */
static uint64_t random_number(void) {
    return ((uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ random()) >> random() % 64;
}

static struct profile *new_profile(uint32_t events) {
    struct profile *profile = profile_new("count", NULL);
    for (uint32_t i = 0; i < events; i++) {
        profile_add_event(profile, arena_format(&profile->arena, "event%u", i), SOURCE_EXACT);
    }
    for (int i = 0; i < FILES; i++) {
        profile_file(profile, arena_format(&profile->arena, "%d.c", i));
    }
    profile_add_function(profile, profile_add_image(profile, "app", NULL, NULL), "f", 0);
    return profile;
}

static void make_places(struct place *places) {
    uint64_t address = random_number() / 2;
    for (struct place *place = places; place < places + PLACES; place++) {
        uint8_t size = random() % (PROFILE_MAX_CODE_SIZE + 1);
        for (size_t i = 0; i < size; i++) {
            place->code[i] = random();
        }
        uint32_t line = random() % 2 ? 0 : (uint32_t)random_number();
        place->instruction = (struct profile_instruction){address, place->code, size, random() % FILES, line, NULL};
        address += size == 0 || random() % 4 == 0 ? 1 + random_number() / PLACES / 4 : size;
    }
}

static void add_record(struct profile *profile, struct place *place) {
    uint64_t cost[PROFILE_MAX_ROW_EVENTS] = {0};
    uint64_t executions = random() % 3;
    for (uint32_t event = 0; event < profile->row_events; event++) {
        cost[event] = random() % 2 ? 0 : random() % 2 ? executions : random_number();
    }
    profile_add_cost(profile, place->sum, cost);
    struct profile_instruction instruction = place->instruction;
    instruction.cost = cost;
    profile_add_instruction(profile, 0, &instruction);
}

static void expect_places(const struct profile *profile, const struct place *places, struct instruction_list *list) {
    assert_true(profile_read_instructions(profile, 0, list));
    assert_int_equal(arrlenu(list->rows), PLACES);
    for (size_t i = 0; i < arrlenu(list->rows); i++) {
        const struct profile_instruction *row = &list->rows[i];
        assert_int_equal(row->address, places[i].instruction.address);
        assert_int_equal(row->line, places[i].instruction.line);
        assert_true(row->line == 0 || row->file == places[i].instruction.file);
        assert_int_equal(row->size, places[i].instruction.size);
        assert_memory_equal(row->code, places[i].code, row->size);
        assert_memory_equal(row->cost, places[i].sum, profile->row_events * sizeof(uint64_t));
    }
}

static void records_come_back_sorted_and_summed(void **state) {
    (void)state;
    struct instruction_list list = {0};
    for (uint32_t events = 1; events <= PROFILE_MAX_ROW_EVENTS; events++) {
        srandom(events);
        struct profile *profile = new_profile(events);
        struct place places[PLACES] = {0};
        make_places(places);
        for (int i = 0; i < RECORDS; i++) {
            add_record(profile, &places[i < PLACES ? i : random() % PLACES]);
        }
        expect_places(profile, places, &list);
        profile_compact_instructions(profile, 0, &list);
        expect_places(profile, places, &list);
        profile_free(profile);
    }
    instruction_list_free(&list);
}

static void rewritten_code_keeps_its_own_counts(void **state) {
    (void)state;
    struct profile *profile = new_profile(1);
    const uint8_t nop = 0x90, ret = 0xc3;
    for (uint64_t amount = 1; amount <= 3; amount++) {
        struct profile_instruction instruction = {8, amount == 2 ? &ret : &nop, 1, .cost = &amount};
        profile_add_instruction(profile, 0, &instruction);
    }
    struct instruction_list list = {0};
    assert_true(profile_read_instructions(profile, 0, &list));
    assert_int_equal(arrlenu(list.rows), 2);
    assert_int_equal(list.rows[0].cost[0], 1 + 3);
    assert_int_equal(list.rows[1].cost[0], 2);
    instruction_list_free(&list);
    profile_free(profile);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_sorted_and_summed),
        cmocka_unit_test(rewritten_code_keeps_its_own_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
