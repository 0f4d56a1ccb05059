/* Runs as many turns of a loop as its argument says. It has no C library, so it costs little else. */
#include "loop.h"

#include <sys/syscall.h>

__attribute__((used)) static void start(char **stack) {
    uint64_t turns = 0;
    for (const char *digit = stack[2]; *digit != '\0'; digit++) {
        turns = turns * 10 + (*digit - '0');
    }
    loop(turns);
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\ncall start");
