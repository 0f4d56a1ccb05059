#include "collect/processor.h"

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
#else
const char *processor_name(void) {
    return "unknown";
}
#endif
