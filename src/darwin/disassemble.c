/* No command of the macOS build makes or loads a profile that holds machine code, so it does without Zydis. */
#include "report/disassemble.h"

struct mnemonic disassemble_mnemonic(const uint8_t *code, size_t size) {
    (void)code, (void)size;
    return (struct mnemonic){.prefix = "", .name = "unknown", .class = CLASS_UNKNOWN};
}

struct assembly disassemble(const uint8_t *code, size_t size, uint64_t address) {
    (void)code, (void)size, (void)address;
    return (struct assembly){.text = "unknown"};
}
