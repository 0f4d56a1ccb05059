#include "report/disassemble.h"

extern const struct disassembler x86_64_disassembler, aarch64_disassembler;

const struct disassembler *const disassemblers[] = {&x86_64_disassembler, &aarch64_disassembler, NULL};
