/* The part of runtime/primitives.h that is not in assembly. */
#include "engine/runtime/primitives.h"

#include "engine/runtime/sys.h"

/* Only the kernel can read memory that is mapped for execution alone. */
size_t copy_past_protection_keys(void *to, const void *from, size_t size) {
    int memory = sys_open_to_read(OWN_PROC "/mem");
    long copied = sys(SYS_pread64, memory, to, size, from);
    sys(SYS_close, memory);
    return copied > 0 ? size - copied : size;
}

void spin_pause(void) {
    __asm__ volatile("isb");
}
