/* The code of arch/hit_tests.h.
 *
 *     add   clock, TICK                     for data:
 *     mov   [lines + HIT*8 + 8], clock      dates the hit of four tests ago
 *     mov   rax, [record + base]
 *     mov   rcx, [record + index]
 *     lea   rax, [rax + rcx*scale + displacement]
 *     bextr ecx, eax, hint_bits             hint_number(); a shift and a movzx without BMI1
 *     movzx HIT, word [hints + rcx*2]
 *     sub   rax, [lines + HIT*8]
 *     cmp   rax, last_offset
 *     ja    stub                            which calls one of the tester's `misses`, and comes back
 *
 *     movzx ecx, word [hint]                for a fetch:
 *     cmp   qword [lines + rcx*8], line
 *     jne   stub
 *     mov   [lines + rcx*8 + 8], clock
 *
 * HIT is each of r8 to r11 in turn. Where a load may not pass a store whose address is unknown, dating a hit at once
 * would make every test wait for the one before. */
#include "engine/arch/hit_tests.h"

#include "engine/arch/x86_64/encode.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>

/* As in hit_tests_run.S. */
enum { RECORD = RBX, LINES = RBP, CLOCK = R12, TESTER = R14, HINT_FIELD = RDI, FIRST_HIT = R8, HITS = 4 };
_Static_assert(CLOCK_TICK == 8 && (HINT_BITS << 8 | HINT_SHIFT) == 0x1006 && TEST_RUN == 1 && TEST_FETCH == 2 &&
                   offsetof(struct hit_tester, misses) == 16,
               "hit_tests_run.S");

/* Where stubs go: for a test of data in each register, the same for a run, and then for the other kinds. */
enum { MISS_OF_FETCH = 2 * HITS, MISS_OF_IRREGULAR, MISSES };
extern const void *const hit_tests_misses[MISSES];
extern const uint8_t hit_tests_ending[], hit_tests_ending_end[];

enum { MOST_TEST_BYTES = 128, ALIGNMENT = 16 };

static int32_t hint_from_lines(unsigned table, uint16_t hint) {
    return (int32_t)(((size_t)table << HINT_BITS | hint) * sizeof(uint16_t) - sizeof(struct cache_hints));
}

static void emit_tick(struct code *code) {
    emit_add_constant(code, CLOCK, CLOCK_TICK);
}

static void emit_load_value(struct code *code, enum reg reg, uint32_t index) {
    emit_load(code, reg, (enum reg)RECORD, offset_of_value(index));
}

/* Leaves it in rax. */
static void emit_address(struct code *code, const struct hit_test *test) {
    int64_t displacement = (int64_t)test->displacement;
    if (test->base == NONE) {
        emit_mov_constant(code, RAX, displacement);
        displacement = 0;
    } else {
        emit_load_value(code, RAX, test->base);
    }
    if (!fits_int32(displacement)) {
        emit_mov_constant(code, RCX, displacement);
        emit_on_register(code, true, ADD, RAX, RCX);
        displacement = 0;
    }
    if (test->index != NONE) {
        emit_load_value(code, RCX, test->index);
        emit_on_element(code, true, LEA, RAX, RAX, RCX, test->scale, (int32_t)displacement);
    } else if (displacement != 0) {
        emit_lea(code, RAX, RAX, (int32_t)displacement);
    }
    if (test->adds_thread_base) {
        emit_on_memory(code, true, ADD, RAX, TESTER, offsetof(struct hit_tester, bases.thread));
    }
}

static void emit_date(struct code *code, unsigned line) {
    emit_on_element(code, true, STORE, CLOCK, LINES, line, sizeof(uint64_t), offsetof(struct cache_line, used));
}

static void emit_load_hint(struct code *code, unsigned reg, unsigned table, uint64_t address) {
    emit_on_memory(code, false, MOVZX_WORD, reg, LINES, hint_from_lines(table, hint_number(address)));
}

/* Each of these returns the site of its jump to the stub. */
static uint8_t *emit_data_test(struct code *code, const struct hit_test *test, unsigned hit) {
    emit_tick(code);
    emit_date(code, hit);
    emit_address(code, test);
    if (test->base == NONE && test->index == NONE && !test->adds_thread_base) {
        emit_load_hint(code, hit, HINTS_OF_DATA, test->displacement);
    } else {
        if (cpu.bit_fields) {
            emit_extract_bits(code, HINT_FIELD);
        } else {
            emit_on_register(code, false, LOAD, RCX, RAX);
            emit_shift_right_32(code, RCX, HINT_SHIFT);
            emit_movzx_rcx(code, sizeof(uint16_t));
        }
        emit_on_element(code, true, MOVZX_WORD, hit, LINES, RCX, sizeof(uint16_t), hint_from_lines(HINTS_OF_DATA, 0));
    }
    emit_on_element(code, true, SUB, RAX, LINES, hit, sizeof(uint64_t), 0);
    if (test->kind == TEST_RUN) {
        emit_test_constant(code, RAX, ~(int32_t)test->last_offset);
        return emit_jump(code, IF_NOT_ZERO, code->at);
    }
    emit_cmp_constant(code, RAX, test->last_offset);
    return emit_jump(code, IF_ABOVE, code->at);
}

static uint8_t *emit_fetch_test(struct code *code, uint64_t line) {
    emit_load_hint(code, RCX, HINTS_OF_CODE, line);
    if (fits_int32((int64_t)line)) {
        emit_on_element(code, true, 0x81, 7, LINES, RCX, sizeof(uint64_t), 0);
        emit_int32(code, (int64_t)line);
    } else {
        emit_mov_constant(code, RAX, line);
        emit_on_element(code, true, CMP, RAX, LINES, RCX, sizeof(uint64_t), 0);
    }
    return emit_jump(code, IF_NOT_ZERO, code->at);
}

/* Brings the oldest hit to the first register, where every route starts with it. */
static void emit_rotation(struct code *code, unsigned oldest) {
    static const uint8_t swaps[HITS][HITS][2] = {
        [1] = {{0, 1}, {1, 2}, {2, 3}}, [2] = {{0, 2}, {1, 3}}, [3] = {{2, 3}, {1, 2}, {0, 1}}};
    for (const uint8_t(*swap)[2] = swaps[oldest]; (*swap)[1] != 0; swap++) {
        emit_on_register(code, true, XCHG, FIRST_HIT + (*swap)[0], FIRST_HIT + (*swap)[1]);
    }
}

/* The code starts with a copy of hit_tests_misses, which all the rest can reach. */
static void open_code(struct array *all_code) {
    memcpy(array_extend(all_code, sizeof hit_tests_misses, 1), hit_tests_misses, sizeof hit_tests_misses);
    long result = sys(SYS_mprotect, all_code->rows, all_code->mapped, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (result != 0) {
        engine_fail((int)-result, "the engine cannot make its cache simulation executable");
    }
}

/* Where a test leaves for its stub, and comes back. */
struct detour {
    uint8_t *site, *back;
    unsigned miss; /* a row of hit_tests_misses */
};

/* Fetches from different sets may share a date. Returns how many tests were of data. */
static unsigned emit_tests(struct code *code, const struct hit_test *tests, unsigned count, struct detour *detours) {
    unsigned data = 0;
    bool has_ticked = false;
    for (unsigned i = 0; i < count; i++, detours++) {
        const struct hit_test *test = &tests[i];
        if (test->kind == TEST_FETCH) {
            if (!has_ticked || test->follows_in_set) {
                emit_tick(code);
            }
            has_ticked = true;
            *detours = (struct detour){emit_fetch_test(code, test->displacement), .miss = MISS_OF_FETCH};
            emit_date(code, RCX);
        } else if (test->kind == TEST_IRREGULAR) {
            emit_rotation(code, data % HITS);
            data = 0;
            *detours = (struct detour){emit_jump(code, ALWAYS, code->at), .miss = MISS_OF_IRREGULAR};
        } else {
            unsigned hit = data++ % HITS;
            *detours = (struct detour){emit_data_test(code, test, FIRST_HIT + hit), .miss = test->kind * HITS + hit};
        }
        detours->back = code->at;
    }
    return data;
}

const void *hit_tests_compile(struct array *all_code, const struct hit_test *tests, unsigned count, const void *details,
                              size_t detail_size, uint32_t record_size) {
    struct detour detours[MAX_HIT_TESTS];
    if (all_code->count == 0) {
        open_code(all_code);
    }
    uint8_t *start = array_extend(all_code, (count + 1) * MOST_TEST_BYTES, 1);
    struct code code = {start};
    emit_rotation(&code, emit_tests(&code, tests, count, detours) % HITS);
    emit_lea(&code, (enum reg)RECORD, (enum reg)RECORD, (int32_t)record_size);
    memcpy(code.at, hit_tests_ending, hit_tests_ending_end - hit_tests_ending);
    code.at += hit_tests_ending_end - hit_tests_ending;
    for (unsigned i = 0; i < count; i++) {
        patch_jump(detours[i].site, code.at);
        emit_mov_constant(&code, RDX, (uintptr_t)details + tests[i].detail * detail_size);
        if (tests[i].kind == TEST_FETCH) {
            emit_mov_constant(&code, RCX, tests[i].displacement);
        }
        emit_call_through_literal(&code, (const void **)all_code->rows + detours[i].miss);
        emit_jump(&code, ALWAYS, detours[i].back);
    }
    all_code->count = (code.at - (uint8_t *)all_code->rows + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}
