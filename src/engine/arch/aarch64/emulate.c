/* Client requests, and the system registers that tell the time, draw random numbers or describe the processor. */
#include "engine/arch/emulate.h"

#include "engine/arch/aarch64/decode.h"
#include "engine/runtime/array.h"
#include "engine/runtime/guest.h"

#include <sys/auxv.h>

/* A system register's number as `mrs` has it, for op0 = 3. */
#define SYSTEM(op1, crn, crm, op2) (1 << 14 | (op1) << 11 | (crn) << 7 | (crm) << 3 | (op2))

enum {
    MIDR = SYSTEM(0, 0, 0, 0),
    MPIDR = SYSTEM(0, 0, 0, 5),
    ID_AA64PFR0 = SYSTEM(0, 0, 4, 0),
    ID_AA64ISAR0 = SYSTEM(0, 0, 6, 0),
    ID_AA64ISAR1 = SYSTEM(0, 0, 6, 1),
    LAST_ID = SYSTEM(0, 0, 7, 7),
    CTR = SYSTEM(3, 0, 0, 1),
    DCZID = SYSTEM(3, 0, 0, 7),
    RNDR = SYSTEM(3, 2, 4, 0),
    RNDRRS = SYSTEM(3, 2, 4, 1),
    CNTFRQ = SYSTEM(3, 14, 0, 0),
    CNTVCT = SYSTEM(3, 14, 0, 2),
    CNTVCTSS = SYSTEM(3, 14, 0, 6),
};

/* Level 1 is Armv8.0. Level 2 is Armv8.2 with what every server since the Neoverse N1 and every Apple processor adds.
 * In the order of /proc/cpuinfo. `fields` is what a feature adds to an ID register. */
static const struct feature {
    const char *name;
    uint32_t capability;
    uint16_t level, id;
    uint64_t fields;
} features[] = {
    {"fp", HWCAP_FP, 1},
    {"asimd", HWCAP_ASIMD, 1},
    {"aes", HWCAP_AES, 2, ID_AA64ISAR0, 1 << 4},
    {"pmull", HWCAP_PMULL, 2, ID_AA64ISAR0, 1 << 4},
    {"sha1", HWCAP_SHA1, 2, ID_AA64ISAR0, 1 << 8},
    {"sha2", HWCAP_SHA2, 2, ID_AA64ISAR0, 1 << 12},
    {"crc32", HWCAP_CRC32, 2, ID_AA64ISAR0, 1 << 16},
    {"atomics", HWCAP_ATOMICS, 2, ID_AA64ISAR0, 2 << 20},
    {"fphp", HWCAP_FPHP, 2, ID_AA64PFR0, 1 << 16},
    {"asimdhp", HWCAP_ASIMDHP, 2, ID_AA64PFR0, 1 << 20},
    {"asimdrdm", HWCAP_ASIMDRDM, 2, ID_AA64ISAR0, 1 << 28},
    {"lrcpc", HWCAP_LRCPC, 2, ID_AA64ISAR1, 1 << 20},
    {"asimddp", HWCAP_ASIMDDP, 2, ID_AA64ISAR0, UINT64_C(1) << 44},
};

#define EACH_FEATURE for (const struct feature *feature = features; feature < features + COUNT_OF(features); feature++)

/* Implementer 0 is reserved for software, so no library takes it for a processor that it knows. */
enum { SHOWN_MIDR = 0x000f0000 };

uint64_t machine_capabilities(const struct machine *machine, uint64_t type, uint64_t real) {
    uint64_t shown = 0;
    EACH_FEATURE {
        shown |= type == AT_HWCAP && feature->level <= machine->level ? feature->capability : 0;
    }
    return machine->level == 0 ? real : shown;
}

void machine_describe(const struct machine *machine, struct text *text) {
    uint64_t shown = machine_capabilities(machine, AT_HWCAP, cpu.capabilities);
    text_set(text, "BogoMIPS\t: 2000.00\nFeatures\t:");
    EACH_FEATURE {
        if (shown & feature->capability) {
            text_add(text, " ");
            text_add(text, feature->name);
        }
    }
    text_add(text, "\nCPU implementer\t: 0x00\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0x000\n"
                   "CPU revision\t: 0\n");
}

/* Lines are 64 bytes. `dc zva` is shown as forbidden, since the size that it clears cannot be changed. */
static uint64_t identity(const struct machine *machine, unsigned number) {
    uint64_t value = number == MIDR          ? SHOWN_MIDR
                     : number == MPIDR       ? UINT64_C(1) << 31
                     : number == ID_AA64PFR0 ? 0x11
                     : number == CTR         ? 0x8444c004
                     : number == DCZID       ? 0x14
                                             : 0;
    EACH_FEATURE {
        value += feature->id == number && feature->level <= machine->level ? feature->fields : 0;
    }
    return value;
}

/* What comes before the `orr x10, x10, x10` of a client request: ror x12 by 3, 13, 51 and 61. */
const uint32_t request_preamble[] = {0x93cc0d8c, 0x93cc358c, 0x93cccd8c, 0x93ccf58c};

static bool follows_preamble(uint64_t address) {
    uint8_t before[sizeof request_preamble];
    return guest_read_code(before, address - sizeof before, sizeof before) &&
           memcmp(before, request_preamble, sizeof before) == 0;
}

bool emulate_applies(const struct instruction *instruction, const struct machine *machine) {
    if (encoding_of(&instruction->form).operation == OP_REQUEST) {
        return follows_preamble(instruction->address);
    }
    if (encoding_of(&instruction->form).operation == OP_PAUSE) {
        return machine != NULL && machine->shows_pauses;
    }
    unsigned number = bits(word_of(instruction), 5, 15);
    if (machine == NULL) {
        return false;
    }
    if (number == RNDR || number == RNDRRS) {
        return machine->random != NULL;
    }
    if (number == CNTFRQ || number == CNTVCT || number == CNTVCTSS) {
        return machine->nanoseconds != NULL;
    }
    return machine->level != 0 && ((number >= MIDR && number <= LAST_ID) || number == CTR || number == DCZID);
}

/* Only `svc` enters the kernel. */
struct emulated emulate_entry(struct cpu_state *state) {
    (void)state;
    return (struct emulated){EMULATED_FAULT};
}

struct emulated emulate(struct cpu_state *state, const struct instruction *instruction, const struct machine *machine) {
    enum { TICKS_PER_SECOND = 1000000000 };
    uint64_t *r = state->registers.r;
    if (encoding_of(&instruction->form).operation == OP_REQUEST) {
        return (struct emulated){EMULATED_REQUEST, .arguments = {r[X4]}, &r[X3]};
    }
    if (encoding_of(&instruction->form).operation == OP_PAUSE) {
        return (struct emulated){EMULATED_PAUSE};
    }
    uint32_t word = word_of(instruction);
    unsigned number = bits(word, 5, 15);
    uint64_t value = 0;
    if (number == RNDR || number == RNDRRS) {
        value = machine->random(state);
        state->registers.flags = 0; /* it has succeeded */
    } else if (number == CNTVCT || number == CNTVCTSS) {
        value = machine->nanoseconds(state);
    } else {
        value = number == CNTFRQ ? TICKS_PER_SECOND : identity(machine, number);
    }
    if (register_in(word, FIELD_D) != ZR) {
        r[register_in(word, FIELD_D)] = value;
    }
    return (struct emulated){EMULATED_WHOLLY};
}
