/* The part of runtime/primitives.h that is not in switch.S. */
#include "engine/runtime/primitives.h"

#include "engine/arch/x86_64/cpu.h"

#include <string.h>

/* Below this, a loop beats the start-up of a rep instruction. */
enum { SHORT = 128 };

void *memcpy(void *dest, const void *src, size_t n) {
    if (n < SHORT) {
        return memmove(dest, src, n);
    }
    void *to = dest;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(src), "+c"(n) : : "memory");
    return dest;
}

void *memset(void *s, int c, size_t n) {
    void *to = s;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(c) : "memory");
    return s;
}

size_t copy_past_protection_keys(void *to, const void *from, size_t size) {
    uint32_t rights = cpu_swap_key_rights(0);
    size_t left = copy_until_fault(to, from, size);
    cpu_swap_key_rights(rights);
    return left;
}

/* Past the caches. Writing a line that a far core holds takes three times as long. */
void copy_for_another_core(void *to, const void *from, size_t size) {
#pragma GCC unroll 8
    for (size_t i = 0; i < size / sizeof(uint64_t); i++) {
        __asm__("movnti %1, %0" : "=m"(((uint64_t *)to)[i]) : "r"(((const uint64_t *)from)[i]));
    }
    __asm__ volatile("sfence" : : : "memory");
}

/* The processor keeps its instruction caches coherent. */
void publish_code(const void *start, const void *end) {
    (void)start, (void)end;
}

void spin_pause(void) {
    __builtin_ia32_pause();
}
