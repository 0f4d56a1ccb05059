#include "engine/x86_64/log.h"

#include "engine/block.h"
#include "engine/observe/route.h"
#include "engine/path.h"

enum { LOOK_AHEAD = 32, ALL_BUT_RSP = 0xffff & ~(1 << RSP) };

/* The piece being written. */
static struct {
    struct layout layout;
    const struct instruction *next, *end; /* those that have yet to run */
    unsigned owed;                        /* registers wanted after the instruction before */
} path;

void log_begin_path(const struct instruction *instructions, unsigned count) {
    path.layout.words = path.layout.known = path.owed = 0;
    path.next = instructions;
    path.end = instructions + count;
}

void log_release(struct builder *builder, unsigned registers) {
    if (builder->pen & registers) {
        restore(builder, __builtin_ctz(builder->pen));
        builder->pen = 0;
    }
}

static void borrow_pen(struct builder *builder, enum reg pen) {
    spill(builder, pen);
    emit_load_slot(&builder->code, pen, SLOT_LOG);
    builder->pen = 1U << pen;
}

/* Returns a register outside `unfit` that points at the record. */
static enum reg take_pen(struct builder *builder, unsigned unfit) {
    if (builder->pen == 0) {
        unsigned fit = ALL_BUT_RSP & ~(1 << RCX) & ~builder->state.spilled & ~unfit;
        for (const struct instruction *ahead = path.next; ahead < path.end && ahead < path.next + LOOK_AHEAD; ahead++) {
            unsigned left = fit & ~instruction_registers(ahead);
            if (left == 0) {
                break;
            }
            fit = left;
        }
        enum reg pen = free_register(~fit);
        borrow_pen(builder, fit & 1U << pen ? pen : (enum reg)__builtin_ctz(fit));
    }
    return __builtin_ctz(builder->pen);
}

static int32_t offset_of_value(uint32_t index) {
    return (int32_t)(offsetof(struct record, values) + index * sizeof(uint64_t));
}

static void emit_registers(struct builder *builder, unsigned registers) {
    for (unsigned fresh = layout_add_registers(&path.layout, registers); fresh != 0; fresh &= fresh - 1) {
        enum reg reg = __builtin_ctz(fresh);
        log_release(builder, fresh);
        emit_store(&builder->code, take_pen(builder, fresh), offset_of_value(path.layout.sources[reg].index), reg);
    }
}

/* movups in the oldest encoding that reaches the register, or kmov, to [base + offset].
 * VEX and EVEX store the high bits of registers inverted. */
static void emit_store_vector(struct code *code, enum reg base, int32_t offset, struct wanted_vector vector) {
    enum { VEX = 0xc4, EVEX = 0x62, MAP_0F = 1, NO_SOURCE = 0x78, WIDE = 0x80, MOVUPS = 0x11, KMOV = 0x91 };
    enum { XMM_SIZE = 16, YMM_SIZE = 32, ZMM_SIZE = 64 };
    unsigned high_bits = ~((vector.number & 8) << 4 | (base & 8) << 2) & 0xe0;
    if (vector.number >= 16 || vector.size == ZMM_SIZE) {
        emit_byte(code, EVEX);
        emit_byte(code, high_bits | (~vector.number & 16) | MAP_0F);
        emit_byte(code, NO_SOURCE | 4);
        emit_byte(code, (vector.size / YMM_SIZE) << 5 | 8);
    } else if (vector.size == XMM_SIZE) {
        emit_rex(code, false, vector.number, 0, base);
        emit_byte(code, 0x0f);
    } else {
        emit_byte(code, VEX);
        emit_byte(code, high_bits | MAP_0F);
        emit_byte(code, (vector.size == sizeof(uint64_t) ? WIDE : 0) | NO_SOURCE | (vector.size / YMM_SIZE) << 2);
    }
    emit_byte(code, vector.size < XMM_SIZE ? KMOV : MOVUPS);
    emit_modrm(code, 2, vector.number, RSP);
    emit_modrm(code, 0, RSP, base);
    emit_int32(code, offset);
}

void log_emit_values(struct builder *builder, const struct instruction *instruction, unsigned index) {
    if (observers.count == 0) {
        return;
    }
    struct wants wants = route_wants(instruction);
    unsigned used = instruction_registers(instruction);
    if (((path.owed | wants.before) & ~path.layout.known) || (builder->pen & used) || wants.vectors[0].size != 0 ||
        wants.vectors[1].size != 0) {
        mark_place(builder, AT_INSTRUCTION, index);
        log_release(builder, used);
        emit_registers(builder, path.owed);
        emit_registers(builder, wants.before);
        for (int i = 0; i < WANTED_VECTORS; i++) {
            if (wants.vectors[i].size != 0) {
                int32_t offset = offset_of_value(layout_add_vector(&path.layout, wants.vectors[i]));
                emit_store_vector(&builder->code, take_pen(builder, 0), offset, wants.vectors[i]);
            }
        }
        log_release(builder, used);
    }
    layout_pass(&path.layout, instruction);
    path.owed = wants.after;
    path.next = instruction + 1;
}

static void emit_set(struct code *code, bool wide, enum reg base, int32_t offset, uint32_t value) {
    emit_on_memory(code, wide, 0xc7, 0, base, offset);
    emit_int32(code, value);
}

static void emit_header(struct builder *builder) {
    struct code *code = &builder->code;
    uint32_t size = layout_record_size(&path.layout);
    enum reg pen = take_pen(builder, 0);
    uint32_t value_bytes = size - sizeof(struct record);
    emit_set(code, value_bytes == 0, pen, offsetof(struct record, route), path_counter(builder->path));
    if (value_bytes != 0) {
        emit_set(code, false, pen, offsetof(struct record, size), value_bytes);
    }
    emit_lea(code, pen, pen, (int32_t)size);
    emit_store_slot(code, SLOT_LOG, pen);
    mark_flags(builder, MARK_LOGGED, 0);
    log_release(builder, ~(1U << RCX));
}

void log_emit_record(struct builder *builder, const struct instruction *last, unsigned count) {
    if (observers.count != 0) {
        mark_place(builder, AT_INSTRUCTION, last->form.kind < FORM_JUMP ? count : count - 1);
        path.next = last;
        emit_registers(builder, path.owed);
        if (builder->pen == 0 && form_is_indirect(&last->form)) {
            borrow_pen(builder, RCX);
        }
        emit_header(builder);
    }
}

/* The pen, if any, at the jump that ends at `site`. It is never rcx, which an indirect branch has spilled there. */
static unsigned pen_at(const uint8_t *site) {
    const struct piece *piece = NULL;
    return cache_find_mark((uintptr_t)site - 1, &piece)->spilled & ~(1U << RCX);
}

void log_emit_side_exit(struct builder *builder, const uint8_t *site) {
    if (observers.count != 0) {
        builder->pen = pen_at(site);
        builder->state.spilled |= builder->pen;
        mark(builder);
        path.next = path.end;
        route_of(path_counter(builder->path), &path.layout);
        emit_header(builder);
    }
}

void log_take_side_exit(struct thread *thread, uint32_t exit_path, const uint8_t *site) {
    if (observers.count != 0) {
        for (unsigned pen = pen_at(site); pen != 0; pen &= pen - 1) {
            thread->registers.r[__builtin_ctz(pen)] = thread->bank->spill[__builtin_ctz(pen)];
        }
        log_add(thread, exit_path, block_row(path_row(exit_path)->block)->instructions, false);
    }
}

/* The pen is the register that points at the record: the program's own registers have no business there. */
bool log_absorb_fault(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    if (info->si_signo != SIGSEGV || !cache_holds_piece(context_pc(context))) {
        return false;
    }
    uint64_t record = (uintptr_t)thread->bank->log;
    struct registers registers;
    context_get_registers(context, &registers);
    for (int reg = 0; reg < REG_COUNT; reg++) {
        if (registers.r[reg] == record && log_make_room(thread, (uintptr_t)info->si_addr)) {
            registers.r[reg] = (uintptr_t)thread->bank->log;
            context_set_registers(context, &registers);
            return true;
        }
    }
    return false;
}
