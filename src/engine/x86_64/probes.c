#include "engine/x86_64/probes.h"

#include "engine/ledger.h"
#include "engine/linux/sys.h"
#include "engine/x86_64/emit.h"

#include <string.h>
#include <sys/mman.h>

/* As in probes_run.S. */
enum { RECORD = RBX, LINES = RBP, CLOCK = R12, REPLAY = R14, HINT_BITS = RDI, FIRST_HIT = R8, HITS = 4 };
_Static_assert(LRU_TICK == 8 && (LRU_HINT_BITS << 8 | LRU_HINT_SHIFT) == 0x1006 && PROBE_RUN == 1 && PROBE_FETCH == 2,
               "probes_run.S");

/* Where stubs go: for a data probe in each register, the same for a run, and then for the other kinds. */
enum { MISS_OF_FETCH = 2 * HITS, MISS_OF_IRREGULAR, MISSES };
extern const void *const probes_misses[MISSES];
extern const uint8_t probes_ending[], probes_ending_end[];

enum { MOST_PROBE_BYTES = 128, ALIGNMENT = 16 };
enum { ADD = 0x03, SUB = 0x2b, CMP = 0x3b, XCHG = 0x87, STORE = 0x89, LOAD = 0x8b, LEA = 0x8d, MOVZX_WORD = 0x0fb7 };

static int32_t hint_from_lines(enum counts_cache_level level, uint16_t hint) {
    size_t offset = offsetof(struct lru, hints) + ((size_t)level << LRU_HINT_BITS | hint) * sizeof(uint16_t);
    return (int32_t)(offset - offsetof(struct lru, lines));
}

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

static void emit_tick(struct code *code) {
    emit_on_register(code, true, 0x83, 0, CLOCK);
    emit_byte(code, LRU_TICK);
}

/* bextr ecx, eax, bits */
static void emit_extract_bits(struct code *code, unsigned bits) {
    enum { VEX = 0xc4, MAP_0F38 = 0xe2, BEXTR = 0xf7 };
    emit_byte(code, VEX);
    emit_byte(code, MAP_0F38);
    emit_byte(code, (~bits & 15) << 3);
    emit_byte(code, BEXTR);
    emit_modrm(code, 3, RCX, RAX);
}

static void emit_test_constant(struct code *code, unsigned reg, int32_t value) {
    emit_on_register(code, true, 0xf7, 0, reg);
    emit_int32(code, value);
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
    if (probe->in_fs) {
        emit_on_memory(code, true, ADD, RAX, (enum reg)REPLAY, offsetof(struct segments, fs));
    }
}

static void emit_date(struct code *code, unsigned line) {
    emit_on_element(code, STORE, CLOCK, LINES, line, sizeof(uint64_t), offsetof(struct lru_line, used));
}

static void emit_load_hint(struct code *code, unsigned reg, enum counts_cache_level level, uint64_t address) {
    emit_rex(code, false, reg, 0, LINES);
    emit_opcode(code, MOVZX_WORD);
    emit_modrm(code, 2, reg, LINES);
    emit_int32(code, hint_from_lines(level, lru_hint(address)));
}

/* Each of these returns the site of its jump to the stub. */
static uint8_t *emit_data_probe(struct code *code, const struct probe *probe, unsigned hit) {
    emit_tick(code);
    emit_date(code, hit);
    emit_address(code, probe);
    if (probe->base == NONE && probe->index == NONE && !probe->in_fs) {
        emit_load_hint(code, hit, CACHE_D1, probe->displacement);
    } else {
        if (cpu.bit_fields) {
            emit_extract_bits(code, HINT_BITS);
        } else {
            emit_on_register(code, false, LOAD, RCX, RAX);
            emit_shift_right_32(code, RCX, LRU_HINT_SHIFT);
            emit_movzx_rcx(code, sizeof(uint16_t));
        }
        emit_on_element(code, MOVZX_WORD, hit, LINES, RCX, sizeof(uint16_t), hint_from_lines(CACHE_D1, 0));
    }
    emit_on_element(code, SUB, RAX, LINES, hit, sizeof(uint64_t), 0);
    if (probe->kind == PROBE_RUN) {
        emit_test_constant(code, RAX, ~(int32_t)probe->last_offset);
        return emit_jump(code, IF_NOT_ZERO, code->at);
    }
    emit_cmp_constant(code, RAX, probe->last_offset);
    return emit_jump(code, IF_ABOVE, code->at);
}

static uint8_t *emit_fetch_probe(struct code *code, uint64_t line) {
    emit_load_hint(code, RCX, CACHE_I1, line);
    if (fits_int32((int64_t)line)) {
        emit_on_element(code, 0x81, 7, LINES, RCX, sizeof(uint64_t), 0);
        emit_int32(code, (int64_t)line);
    } else {
        emit_mov_constant(code, RAX, line);
        emit_on_element(code, CMP, RAX, LINES, RCX, sizeof(uint64_t), 0);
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

static void open_code(void) {
    memcpy(array_extend(&all_code, sizeof probes_misses, 1), probes_misses, sizeof probes_misses);
    long result = sys(SYS_mprotect, all_code.rows, all_code.mapped, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (result != 0) {
        ledger_fail(125, (int)-result, "the engine cannot make its cache simulation executable");
    }
}

/* Where a probe leaves for its stub, and comes back. */
struct detour {
    uint8_t *site, *back;
    unsigned miss; /* a row of probes_misses */
};

/* Fetches from different sets may share a date. Returns how many probes were of data. */
static unsigned emit_probes(struct code *code, const struct probe *probes, unsigned count, struct detour *detours) {
    unsigned data = 0;
    bool has_ticked = false;
    for (const struct probe *probe = probes; probe < probes + count; probe++, detours++) {
        if (probe->kind == PROBE_FETCH) {
            if (!has_ticked || probe->follows_in_set) {
                emit_tick(code);
            }
            has_ticked = true;
            *detours = (struct detour){emit_fetch_probe(code, probe->displacement), .miss = MISS_OF_FETCH};
            emit_date(code, RCX);
        } else if (probe->kind == PROBE_IRREGULAR) {
            emit_rotation(code, data % HITS);
            data = 0;
            *detours = (struct detour){emit_jump(code, ALWAYS, code->at), .miss = MISS_OF_IRREGULAR};
        } else {
            unsigned hit = data++ % HITS;
            *detours = (struct detour){emit_data_probe(code, probe, FIRST_HIT + hit), .miss = probe->kind * HITS + hit};
        }
        detours->back = code->at;
    }
    return data;
}

const void *probes_compile(const struct probe *probes, unsigned count, const void *details, size_t detail_size,
                           uint32_t record_size) {
    static struct detour detours[MAX_PROBES];
    if (all_code.count == 0) {
        open_code();
    }
    uint8_t *start = array_extend(&all_code, (count + 1) * MOST_PROBE_BYTES, 1);
    struct code code = {start};
    emit_rotation(&code, emit_probes(&code, probes, count, detours) % HITS);
    emit_lea(&code, (enum reg)RECORD, (enum reg)RECORD, (int32_t)record_size);
    memcpy(code.at, probes_ending, probes_ending_end - probes_ending);
    code.at += probes_ending_end - probes_ending;
    for (unsigned i = 0; i < count; i++) {
        patch_jump(detours[i].site, code.at);
        emit_mov_constant(&code, RDX, (uintptr_t)details + probes[i].detail * detail_size);
        if (probes[i].kind == PROBE_FETCH) {
            emit_mov_constant(&code, RCX, probes[i].displacement);
        }
        emit_call_through_literal(&code, (const void **)all_code.rows + detours[i].miss);
        emit_jump(&code, ALWAYS, detours[i].back);
    }
    all_code.count = (code.at - (uint8_t *)all_code.rows + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}
