#include "engine/x86_64/probes.h"

#include "engine/ledger.h"
#include "engine/linux/sys.h"
#include "engine/x86_64/emit.h"

#include <string.h>
#include <sys/mman.h>

/* As in probes_run.S. */
enum { RECORD = RBX, LINES = RBP, CLOCK = R12, FIRST_HIT = R8, HITS = 4 };
extern const void *const probes_misses[HITS];
extern const uint8_t probes_ending[], probes_ending_end[];

enum { MOST_PROBE_BYTES = 128, ALIGNMENT = 16 };
enum { ADD = 0x03, SUB = 0x2b, XCHG = 0x87, STORE = 0x89, LOAD = 0x8b, LEA = 0x8d, MOVZX_WORD = 0x0fb7 };

static const int32_t hints_from_lines = (int32_t)(offsetof(struct lru, hints) - offsetof(struct lru, lines));

/* Starts with a copy of probes_misses, which all the rest can reach. */
static struct array all_code;

static void emit_opcode(struct code *code, unsigned opcode) {
    if (opcode > UINT8_MAX) {
        emit_byte(code, opcode >> 8);
    }
    emit_byte(code, opcode);
}

/* OPCODE reg, other */
static void emit_on_register(struct code *code, bool wide, unsigned opcode, unsigned reg, unsigned other) {
    emit_rex(code, wide, reg, 0, other);
    emit_opcode(code, opcode);
    emit_modrm(code, 3, reg, other);
}

/* OPCODE reg, [base + index * scale + offset], where an index of rsp is none */
static void emit_on_element(struct code *code, unsigned opcode, unsigned reg, unsigned base, unsigned index,
                            unsigned scale, int32_t offset) {
    bool small = offset == (int8_t)offset;
    emit_rex(code, true, reg, index, base);
    emit_opcode(code, opcode);
    emit_modrm(code, small ? 1 : 2, reg, RSP);
    emit_modrm(code, __builtin_ctz(scale), index, base);
    small ? emit_byte(code, offset) : emit_int32(code, offset);
}

static void emit_increment(struct code *code, unsigned reg) {
    emit_on_register(code, true, 0xff, 0, reg);
}

static void emit_shift_right_32(struct code *code, unsigned reg, unsigned bits) {
    emit_on_register(code, false, 0xc1, 5, reg);
    emit_byte(code, bits);
}

static void emit_cmp_constant(struct code *code, unsigned reg, int32_t value) {
    bool small = value == (int8_t)value;
    emit_on_register(code, true, small ? 0x83 : 0x81, 7, reg);
    small ? emit_byte(code, value) : emit_int32(code, value);
}

static void emit_call_through_literal(struct code *code, const void *literal) {
    emit_on_literal(code, 0xff, 2, literal);
}

static void emit_load_value(struct code *code, enum reg reg, uint32_t index) {
    emit_load(code, reg, (enum reg)RECORD, (int32_t)(offsetof(struct record, values) + index * sizeof(uint64_t)));
}

/* Leaves it in rax. */
static void emit_address(struct code *code, const struct probe *probe) {
    int64_t displacement = (int64_t)probe->displacement;
    if (probe->base == NONE) {
        emit_mov_constant(code, RAX, displacement);
        displacement = 0;
    } else {
        emit_load_value(code, RAX, probe->base);
    }
    if (!fits_int32(displacement)) {
        emit_mov_constant(code, RCX, displacement);
        emit_on_register(code, true, ADD, RAX, RCX);
        displacement = 0;
    }
    if (probe->index != NONE) {
        emit_load_value(code, RCX, probe->index);
        emit_on_element(code, LEA, RAX, RAX, RCX, probe->scale, (int32_t)displacement);
    } else if (displacement != 0) {
        emit_lea(code, RAX, RAX, (int32_t)displacement);
    }
}

/* Returns the site of its jump to the stub. */
static uint8_t *emit_probe(struct code *code, const struct probe *probe, unsigned hit) {
    emit_increment(code, CLOCK);
    emit_on_element(code, STORE, CLOCK, LINES, hit, sizeof(uint64_t), offsetof(struct lru_line, used));
    emit_address(code, probe);
    if (probe->base == NONE && probe->index == NONE) {
        int32_t offset = hints_from_lines + (int32_t)sizeof(uint16_t) * lru_hint(probe->displacement);
        emit_on_element(code, MOVZX_WORD, hit, LINES, RSP, 1, offset);
    } else {
        emit_on_register(code, false, LOAD, RCX, RAX);
        emit_shift_right_32(code, RCX, LRU_HINT_SHIFT);
        emit_movzx_rcx(code, sizeof(uint16_t));
        emit_on_element(code, MOVZX_WORD, hit, LINES, RCX, sizeof(uint16_t), hints_from_lines);
    }
    emit_on_element(code, SUB, RAX, LINES, hit, sizeof(uint64_t), 0);
    emit_cmp_constant(code, RAX, probe->last_offset);
    return emit_jump(code, IF_ABOVE, code->at);
}

/* Every route starts with the oldest hit in the first register. */
static void emit_ending(struct code *code, unsigned oldest) {
    static const uint8_t swaps[HITS][HITS][2] = {
        [1] = {{0, 1}, {1, 2}, {2, 3}}, [2] = {{0, 2}, {1, 3}}, [3] = {{2, 3}, {1, 2}, {0, 1}}};
    for (const uint8_t(*swap)[2] = swaps[oldest]; (*swap)[1] != 0; swap++) {
        emit_on_register(code, true, XCHG, FIRST_HIT + (*swap)[0], FIRST_HIT + (*swap)[1]);
    }
    memcpy(code->at, probes_ending, probes_ending_end - probes_ending);
    code->at += probes_ending_end - probes_ending;
}

static void open_code(void) {
    memcpy(array_extend(&all_code, sizeof probes_misses, 1), probes_misses, sizeof probes_misses);
    long result = sys(SYS_mprotect, all_code.rows, all_code.mapped, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (result != 0) {
        ledger_fail(125, (int)-result, "the engine cannot make its cache simulation executable");
    }
}

const void *probes_compile(const struct probe *probes, unsigned count, const void *details, size_t detail_size,
                           uint32_t record_size) {
    static uint8_t *sites[MAX_PROBES];
    if (all_code.count == 0) {
        open_code();
    }
    uint8_t *start = array_extend(&all_code, (count + 1) * MOST_PROBE_BYTES, 1);
    struct code code = {start};
    for (unsigned i = 0; i < count; i++) {
        sites[i] = emit_probe(&code, &probes[i], FIRST_HIT + i % HITS);
    }
    emit_lea(&code, (enum reg)RECORD, (enum reg)RECORD, (int32_t)record_size);
    emit_ending(&code, count % HITS);
    for (unsigned i = 0; i < count; i++) {
        patch_jump(sites[i], code.at);
        emit_mov_constant(&code, RDX, (uintptr_t)details + i * detail_size);
        emit_mov_constant(&code, RCX, probes[i].last_offset);
        emit_call_through_literal(&code, (const void **)all_code.rows + i % HITS);
        emit_jump(&code, ALWAYS, sites[i]);
    }
    all_code.count = (code.at - (uint8_t *)all_code.rows + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}
