#include "report/disassemble.h"

extern const struct disassembler x86_64_disassembler;

const struct disassembler *const disassemblers[] = {&x86_64_disassembler, NULL};
