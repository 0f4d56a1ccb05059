#include "collect/processor.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <string.h>

/* Not from /proc/cpuinfo, which takes milliseconds to produce on a large machine. */
const char *processor_name(void) {
    static unsigned brand[13];
    for (size_t leaf = 0; leaf < 3; leaf++) {
        unsigned *words = &brand[4 * leaf];
        __cpuid(0x80000002 + leaf, words[0], words[1], words[2], words[3]);
    }
    char *name = (char *)brand;
    for (size_t length = strlen(name); length > 0 && name[length - 1] == ' '; length--) {
        name[length - 1] = '\0';
    }
    return name + strspn(name, " ");
}

static bool has_all(unsigned word, unsigned bits) {
    return (word & bits) == bits;
}

unsigned processor_level(void) {
    unsigned basic = 0;
    unsigned extended = 0;
    unsigned structured = 0;
    unsigned unused[3];
    __get_cpuid(1, &unused[0], &unused[1], &basic, &unused[2]);
    __get_cpuid(0x80000001, &unused[0], &unused[1], &extended, &unused[2]);
    __get_cpuid_count(7, 0, &unused[0], &structured, &unused[1], &unused[2]);
    bool second = has_all(basic, bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT) &&
                  has_all(extended, bit_LAHF_LM);
    bool third = has_all(basic, bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C) &&
                 has_all(extended, bit_LZCNT) && has_all(structured, bit_BMI | bit_AVX2 | bit_BMI2);
    return !second ? 1 : third ? 3 : 2;
}
#elif defined(__linux__)
#include <stdio.h>
#include <sys/auxv.h>

unsigned processor_level(void) {
    const unsigned long newer = HWCAP_AES | HWCAP_PMULL | HWCAP_SHA1 | HWCAP_SHA2 | HWCAP_CRC32 | HWCAP_ATOMICS |
                                HWCAP_FPHP | HWCAP_ASIMDHP | HWCAP_ASIMDRDM | HWCAP_LRCPC | HWCAP_ASIMDDP;
    return (getauxval(AT_HWCAP) & newer) == newer ? 2 : 1;
}

/* It has no name, only numbers for its maker and its design. The kernel answers this instruction. */
const char *processor_name(void) {
    static char name[64];
    unsigned long id = 0;
    __asm__("mrs %0, midr_el1" : "=r"(id));
    snprintf(name, sizeof name, "Arm implementer 0x%02lx, part 0x%03lx", id >> 24 & 0xff, id >> 4 & 0xfff);
    return name;
}
#else
unsigned processor_level(void) {
    return 0;
}

const char *processor_name(void) {
    return "unknown";
}
#endif
