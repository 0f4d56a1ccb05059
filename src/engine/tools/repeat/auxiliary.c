/* The auxiliary vector of a repeatable run: the same entries in the same order on every kernel.
 *
 * It names no vDSO, so libraries make system calls for the time and for random bytes. The vDSO's code differs between
 * kernels, lies at a random address, and tries again whenever the kernel moves the clock under it. */
#include "engine/arch/emulate.h"
#include "engine/tools/repeat/repeat.h"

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
    _Static_assert(sizeof types <= COUNT_OF(repeat.auxiliary), "room for all");
    repeat.first_random[0] = repeat_random(thread);
    repeat.first_random[1] = repeat_random(thread);
    for (size_t i = 0; i < sizeof types; i++) {
        uint64_t value = own_value(own, types[i]);
        if (types[i] == AT_RANDOM) {
            value = (uintptr_t)repeat.first_random;
        } else if (types[i] == AT_MINSIGSTKSZ) {
            value = value > arch.signal_stack ? value : arch.signal_stack;
        } else if (types[i] == AT_HWCAP || types[i] == AT_HWCAP2) {
            value = machine_capabilities(&repeat.machine, types[i], value);
        }
        repeat.auxiliary[i] = (Elf64_auxv_t){types[i], {value}};
    }
    return repeat.auxiliary;
}
