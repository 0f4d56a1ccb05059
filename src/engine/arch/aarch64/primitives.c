/* The part of runtime/primitives.h that is not in assembly. */
#include "engine/runtime/primitives.h"

#include "engine/runtime/sys.h"

#include <string.h>

/* Only the kernel can read memory that is mapped for execution alone. */
size_t copy_past_protection_keys(void *to, const void *from, size_t size) {
    int memory = sys_open_to_read(OWN_PROC "/mem");
    long copied = sys(SYS_pread64, memory, to, size, from);
    sys(SYS_close, memory);
    return copied > 0 ? size - copied : size;
}

void copy_for_another_core(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
}

void spin_pause(void) {
    __asm__ volatile("isb");
}

/* What gcc calls to count bits. libgcc's would overwrite a vector register of the program's. */
int __popcountdi2(uint64_t word) { /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    word += word >> 4;
    __asm__("" : "+r"(word)); /* or the compiler would recognise this, and call it */
    return (int)((word & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}
