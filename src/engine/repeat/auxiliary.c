/* The auxiliary vector of a repeatable run: the same entries in the same order on every kernel.
 *
 * It names no vDSO, so libraries make system calls for the time and for random bytes. The vDSO's code differs between
 * kernels, lies at a random address, and tries again whenever the kernel moves the clock under it. */
#include "engine/thread.h"
#include "engine/x86_64/identity.h"

/* The most that any processor so far needs: that of one with AMX. */
enum { SIGNAL_STACK = 11952 };

static uint64_t own_value(const Elf64_auxv_t *own, uint64_t type) {
    while (own->a_type != AT_NULL && own->a_type != type) {
        own++;
    }
    return own->a_un.a_val;
}

const Elf64_auxv_t *repeat_auxiliary(struct thread *thread, const Elf64_auxv_t *own) {
    static const uint8_t types[] = {AT_MINSIGSTKSZ, AT_HWCAP,  AT_PAGESZ, AT_CLKTCK, AT_PHDR,     AT_PHENT, AT_PHNUM,
                                    AT_BASE,        AT_FLAGS,  AT_ENTRY,  AT_UID,    AT_EUID,     AT_GID,   AT_EGID,
                                    AT_SECURE,      AT_RANDOM, AT_HWCAP2, AT_EXECFN, AT_PLATFORM, AT_NULL};
    static Elf64_auxv_t entries[sizeof types];
    static uint64_t random[2];
    if (!repeatable()) {
        return own;
    }
    random[0] = repeat_random(thread);
    random[1] = repeat_random(thread);
    for (size_t i = 0; i < sizeof types; i++) {
        uint64_t value = own_value(own, types[i]);
        if (types[i] == AT_RANDOM) {
            value = (uintptr_t)random;
        } else if (types[i] == AT_MINSIGSTKSZ) {
            value = value > SIGNAL_STACK ? value : SIGNAL_STACK;
        } else if (types[i] == AT_HWCAP && identity_is_fixed()) {
            value = identity_cpuid(1, 0).d;
        } else if (types[i] == AT_HWCAP2 && identity_is_fixed()) {
            value = 0;
        }
        entries[i] = (Elf64_auxv_t){types[i], {value}};
    }
    return entries;
}
