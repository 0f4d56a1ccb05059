/* Runs the engine's AArch64 decoder on any host. For each line "ADDRESS WORD", prints its shape, its ending, the
 * registers that it uses and writes, and the address that it names. */
#include "engine/arch/aarch64/decode.h"

#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char line[64];
    while (fgets(line, sizeof line, stdin) != NULL) {
        char *rest = NULL;
        uint64_t address = strtoull(line, &rest, 16);
        uint32_t word = strtoul(rest, NULL, 16);
        struct instruction instruction = {(const uint8_t *)&word, address};
        const struct form *form = &instruction.form;
        if (decode(instruction.bytes, sizeof word, &instruction.form) != DECODE_OK) {
            puts("0 0 0 0 0");
            continue;
        }
        enum rewriting rewriting = encoding_of(form).operation;
        uint64_t named = form->kind >= FORM_JUMP && form->kind <= FORM_CALL   ? instruction_target(&instruction)
                         : rewriting == OP_ADDRESS || rewriting == OP_LITERAL ? instruction_pc_relative(&instruction)
                                                                              : 0;
        printf("%u %u %u %u %lu\n", form->shape, form_ending(form), instruction_registers(&instruction), form->written,
               named);
    }
    return 0;
}
