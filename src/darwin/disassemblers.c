/* No command of the macOS build makes or loads a profile that holds machine code, so it does without Zydis. */
#include "report/disassemble.h"

const struct disassembler *const disassemblers[] = {NULL};
