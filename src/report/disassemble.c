#include "report/disassemble.h"

#include <string.h>

static struct mnemonic unknown_mnemonic(const uint8_t *code, size_t size) {
    (void)code, (void)size;
    return (struct mnemonic){"", "(unknown)", CLASS_UNKNOWN, 0};
}

static struct assembly unknown_assembly(const uint8_t *code, size_t size, uint64_t address) {
    (void)code, (void)size, (void)address;
    return (struct assembly){.text = "(unknown)"};
}

const struct disassembler *disassembler_for(const struct profile *profile) {
    static const struct disassembler none = {"", unknown_mnemonic, unknown_assembly};
    for (const struct disassembler *const *row = disassemblers; *row != NULL; row++) {
        if (strcmp((*row)->architecture, profile_architecture(profile)) == 0) {
            return *row;
        }
    }
    return &none;
}
