/* Signal frames, as the AArch64 kernel lays them out. */
#include "engine/arch/aarch64/cpu.h"
#include "engine/arch/signal.h"
#include "engine/arch/switch.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/primitives.h"

#include <errno.h>
#include <string.h>

/* The words of a struct fault_detail, and what the syndrome can hold. */
enum { DETAIL_ADDRESS, DETAIL_SYNDROME };
enum {
    CLASS_SHIFT = 26,
    CLASS_FETCH = 0x20,
    CLASS_MISALIGNED_PC = 0x22,
    CLASS_DATA = 0x24,
    LONG_INSTRUCTION = 1 << 25
};
enum { FAULT_TRANSLATION = 0x7, FAULT_PERMISSION = 0xf, FAULT_WRITE = 1 << 6, FAULT_MAINTENANCE = 1 << 8 };

/* Of PSTATE: the conditions, and what else a program may set (TCO, DIT and SSBS). */
#define CONDITIONS 0xf0000000U
#define MODES 0x03001000U

enum { RECORDS_ROOM = 4096, RECORD_ALIGNMENT = 16 };

/* The kernel's struct ucontext. */
struct signal_context {
    uint64_t flags;
    void *link;
    stack_t stack;
    uint64_t mask;
    uint8_t rest_of_mask[120];
    _Alignas(16) uint64_t fault_address;
    uint64_t r[MAX_REGISTERS], pc, state;
    _Alignas(16) char records[RECORDS_ROOM];
};

struct frame {
    siginfo_t info;
    struct signal_context context;
};

/* The vector registers, the syndrome and the like follow one another as records, up to one that is all zero. If they
 * outgrow their room, an EXTRA_MAGIC record and an end come before the one that does not fit. */
struct record {
    uint32_t magic, size;
    uint64_t word;       /* the syndrome; or where the extra records are */
    uint64_t extra_size; /* of those, with their end */
};

enum { END_SIZE = 16, SYNDROME_SIZE = 16, EXTRA_SIZE = 32 };

struct fault_detail fault_of_fetch(uint64_t address, bool is_present) {
    uint64_t cause = is_present ? FAULT_PERMISSION : FAULT_TRANSLATION;
    return (struct fault_detail){{address, (uint64_t)CLASS_FETCH << CLASS_SHIFT | LONG_INSTRUCTION | cause}};
}

struct fault_detail fault_of_protection(void) {
    return (struct fault_detail){0};
}

bool fault_of_malformed_target(uint64_t address, siginfo_t *info, struct fault_detail *detail) {
    if (address % arch.instruction_alignment == 0) {
        return false;
    }
    *info = (siginfo_t){.si_signo = SIGBUS, .si_code = BUS_ADRALN};
    info->si_addr = (void *)address;
    *detail = (struct fault_detail){{0, (uint64_t)CLASS_MISALIGNED_PC << CLASS_SHIFT | LONG_INSTRUCTION}};
    return true;
}

bool fault_rejects_instruction(const siginfo_t *info, struct registers *registers) {
    (void)registers;
    return info->si_signo == SIGILL;
}

void fault_raise(int number) {
    if (number == SIGILL) {
        __asm__ volatile("udf 0");
    } else if (number == SIGTRAP) {
        __asm__ volatile("brk 0");
    }
}

/* ---- The engine's context ---- */

void context_enter_handler(void) {
}

uint64_t *context_mask(struct signal_context *context) {
    return &context->mask;
}

stack_t *context_stack(struct signal_context *context) {
    return &context->stack;
}

uint64_t context_pc(const struct signal_context *context) {
    return context->pc;
}

void context_set_pc(struct signal_context *context, const void *pc) {
    context->pc = (uintptr_t)pc;
}

void context_get_registers(const struct signal_context *context, struct registers *registers) {
    memcpy(registers->r, context->r, sizeof context->r);
    registers->flags = context->state & CONDITIONS;
    registers->pc = context->pc;
}

void context_set_registers(struct signal_context *context, const struct registers *registers) {
    memcpy(context->r, registers->r, sizeof context->r);
    context->state = (context->state & MODES) | (registers->flags & CONDITIONS);
    context->pc = registers->pc;
}

void context_resume(struct signal_context *context, const struct cpu_state *state) {
    context_set_registers(context, &state->registers);
    *slot_in(state->scratch, SLOT_X16) = state->registers.r[X16];
    *slot_in(state->scratch, SLOT_X17) = state->registers.r[X17];
    *slot_in(state->scratch, SLOT_X18) = state->registers.r[X18];
    context->r[X18] = (uintptr_t)state->scratch->spills;
}

/* The record at `at` or the next that holds state, or NULL at the end. */
static const struct record *record_from(const void *at) {
    const struct record *record = at;
    record = record->magic == EXTRA_MAGIC ? (const void *)((const char *)at + EXTRA_SIZE + END_SIZE) : record;
    return record->magic != 0 ? record : NULL;
}

static const struct record *record_after(const struct record *record) {
    return record_from((const char *)record + record->size);
}

struct fault_detail context_fault(const struct signal_context *context) {
    const struct record *record = record_from(context->records);
    while (record != NULL && record->magic != ESR_MAGIC) {
        record = record_after(record);
    }
    return (struct fault_detail){{context->fault_address, record != NULL ? record->word : 0}};
}

bool context_fault_is_write(const struct signal_context *context) {
    uint64_t syndrome = context_fault(context).words[DETAIL_SYNDROME];
    return (uint32_t)syndrome >> CLASS_SHIFT == CLASS_DATA &&
           (syndrome & (FAULT_WRITE | FAULT_MAINTENANCE)) == FAULT_WRITE;
}

/* No mark here is unsettled. An instruction on trial that runs leads to a fault at another address. */
void context_set_stepping(struct signal_context *context, bool on) {
    (void)context, (void)on;
}

/* As any exception does, this ends a sequence of exclusive accesses. */
void context_aim_at_engine(struct signal_context *context, struct cpu_state *state) {
    *slot_in(state->scratch, SLOT_MONITOR) = 0;
    context_set_pc(context, switch_restart_here);
    context->r[SP] = (uintptr_t)state;
    context->state &= MODES;
}

enum engine_place context_place(const struct signal_context *context) {
    const char *pc = (const char *)context->pc;
    if (pc >= (const char *)switch_resume && pc < switch_resume_end) {
        return pc == switch_resume_trap ? PLACE_RESUME_TRAP : PLACE_RESUMING;
    }
    if (pc == sys_interruptible_returned) {
        return (int64_t)context->r[X0] == -EINTR ? PLACE_AFTER_INTERRUPTED : PLACE_AFTER_SYSCALL;
    }
    bool after_syscall = pc == switch_syscall_returned || pc == sys_call_returned || pc == sys_call_scalable_returned ||
                         pc == switch_restart_here;
    return after_syscall ? PLACE_AFTER_SYSCALL : PLACE_ELSEWHERE;
}

bool context_end_copy(struct signal_context *context) {
    const char *pc = (const char *)context->pc;
    bool copying = pc >= (const char *)copy_until_fault && pc < copy_until_fault_done;
    if (copying) {
        context_set_pc(context, pc < copy_until_fault_bytes ? copy_until_fault_bytes : copy_until_fault_done);
    }
    return copying;
}

void context_cancel_syscall(struct signal_context *context) {
    const char *pc = (const char *)context->pc;
    if (pc >= sys_interruptible_check && pc < sys_interruptible_returned) {
        context_set_pc(context, sys_interruptible_restart);
    }
}

/* ---- The program's frames ---- */

bool frame_use_vdso(struct range vdso) {
    static const uint32_t sigreturn[] = {0xd2801168, 0xd4000001}; /* mov x8, 139; svc 0 */
    cpu.signal_return = vdso.start;
    while (cpu.signal_return + sizeof sigreturn < vdso.end &&
           memcmp((const void *)cpu.signal_return, sigreturn, sizeof sigreturn) != 0) {
        cpu.signal_return += sizeof *sigreturn;
    }
    return true;
}

/* Lays out records in the program's memory; or, while `address` is 0, only measures them. */
struct record_writer {
    uint64_t address;
    size_t size, extra_at;
    bool failed;
};

static void write_at(struct record_writer *writer, size_t offset, const void *bytes, size_t size) {
    writer->failed |= writer->address != 0 && !guest_write_locked(writer->address + offset, bytes, size);
}

static void add_record(struct record_writer *writer, const struct record *record) {
    if (writer->extra_at == 0 && writer->size + record->size > RECORDS_ROOM - EXTRA_SIZE - END_SIZE) {
        writer->extra_at = writer->size += EXTRA_SIZE + END_SIZE;
    }
    write_at(writer, writer->size, record, record->size);
    writer->size += record->size;
}

/* The syndrome is that of the program's signal, which need not be the one that made the context. */
static void write_records(struct record_writer *writer, const struct signal_context *context, uint64_t syndrome) {
    for (const struct record *record = record_from(context->records); record != NULL; record = record_after(record)) {
        if (record->magic != ESR_MAGIC) {
            add_record(writer, record);
        }
        if (record->magic == FPSIMD_MAGIC && syndrome != 0) {
            add_record(writer, &(struct record){ESR_MAGIC, SYNDROME_SIZE, syndrome});
        }
    }
    write_at(writer, writer->size, &(struct record){0}, END_SIZE);
    writer->size += END_SIZE;
    if (writer->extra_at != 0) {
        struct record extra[2] = {
            {EXTRA_MAGIC, EXTRA_SIZE, writer->address + writer->extra_at, writer->size - writer->extra_at}};
        write_at(writer, writer->extra_at - sizeof extra, extra, sizeof extra);
    }
}

/* Above the frame lies a pair of frame pointer and link register, for unwinders. */
bool frame_push(struct registers *registers, const struct signal_context *context,
                const struct frame_request *request) {
    const size_t head_size = offsetof(struct frame, context.records);
    uint64_t syndrome = request->fault.words[DETAIL_SYNDROME];
    uint64_t *r = registers->r;
    struct record_writer records = {0};
    write_records(&records, context, syndrome);
    uint64_t pair = ((request->top != 0 ? request->top : r[SP]) - 2 * sizeof *r) & -(uint64_t)RECORD_ALIGNMENT;
    uint64_t address = pair - head_size - (records.size > RECORDS_ROOM ? records.size : RECORDS_ROOM);

    struct frame frame;
    frame.info = request->info;
    memcpy(&frame.context, context, offsetof(struct signal_context, records));
    context_set_registers(&frame.context, registers);
    frame.context.stack = request->stack;
    frame.context.mask = request->mask;
    frame.context.fault_address = request->fault.words[DETAIL_ADDRESS];
    if (!guest_write_locked(pair, &r[FP], 2 * sizeof *r) || !guest_write_locked(address, &frame, head_size)) {
        return false;
    }
    records = (struct record_writer){address + head_size};
    write_records(&records, context, syndrome);
    if (records.failed) {
        return false;
    }
    r[X0] = request->info.si_signo;
    if (request->action->flags & SA_SIGINFO) {
        r[X1] = address + offsetof(struct frame, info);
        r[X2] = address + offsetof(struct frame, context);
    }
    r[FP] = pair;
    r[LR] = request->action->flags & ACTION_HAS_RESTORER ? request->action->restorer : cpu.signal_return;
    r[SP] = address;
    registers->pc = request->action->handler;
    return true;
}

/* Copies the records at `address` to `records`, which has so much room. False if the kernel would reject them. */
static bool read_records(char *records, uint64_t address, size_t room) {
    bool has_vectors = false;
    for (size_t offset = 0;;) {
        struct record *record = (struct record *)(records + offset);
        if (room - offset < EXTRA_SIZE + END_SIZE || !guest_read(record, address + offset, END_SIZE)) {
            return false;
        }
        if (record->magic == 0) {
            return has_vectors && record->size == 0;
        }
        size_t size = record->magic == EXTRA_MAGIC ? EXTRA_SIZE + END_SIZE : record->size;
        if (size == 0 || size % RECORD_ALIGNMENT != 0 || size > room - offset ||
            !guest_read(record, address + offset, size)) {
            return false;
        }
        offset += size;
        has_vectors |= record->magic == FPSIMD_MAGIC;
        if (record->magic == EXTRA_MAGIC) {
            record->word += (uintptr_t)records - address;
        }
    }
}

struct signal_context *frame_pop(struct registers *registers, struct context_copy *copy) {
    const size_t head_size = offsetof(struct frame, context.records);
    struct frame *frame = (struct frame *)copy->bytes;
    uint64_t address = registers->r[SP];
    if (address % RECORD_ALIGNMENT != 0 || !guest_read(frame, address, head_size) ||
        !read_records(copy->bytes + head_size, address + head_size, sizeof copy->bytes - head_size)) {
        return NULL;
    }
    context_get_registers(&frame->context, registers);
    return &frame->context;
}

/* One that does not fit is kept with no records. */
void context_keep(const struct signal_context *context, void *kept) {
    const size_t head_size = offsetof(struct frame, context.records);
    struct signal_context *copy = &((struct frame *)kept)->context;
    memcpy(copy, context, offsetof(struct signal_context, records));
    if (!read_records((char *)kept + head_size, (uintptr_t)context->records, KEPT_CONTEXT_SIZE - head_size)) {
        memset(copy->records, 0, END_SIZE);
    }
}

/* No instruction of the program runs while a signal is pending, so the records still hold. A handler starts with the
 * vector registers as they are, but outside streaming mode. */
struct signal_context *context_renew(void *kept) {
    struct signal_context *context = &((struct frame *)kept)->context;
    if (record_from(context->records) == NULL) {
        return NULL;
    }
    if (cpu.scalable & 1 << BIT_OF_SME) {
        __asm__ volatile(".inst 0xd503467f"); /* smstop */
    }
    return context;
}
