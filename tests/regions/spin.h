/* Two functions of exactly 2N + 2 instructions: one for inside the region under test, and one for outside it. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif
void spin(int rounds);
void idle(int rounds);
#ifdef __cplusplus
}
#endif

__asm__(".irp name, spin, idle\n"
        ".pushsection .text\n"
        ".type \\name, @function\n"
        "\\name: .cfi_startproc\n"
        "    mov %edi, %ecx\n"
        "1:  dec %ecx\n"
        "    jnz 1b\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size \\name, . - \\name\n"
        ".popsection\n"
        ".endr");

#define NOT_INLINED __attribute__((noinline, noipa))
