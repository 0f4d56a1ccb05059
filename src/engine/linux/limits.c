/* The calls that read and set limits on memory, which must leave room for the engine. See runtime/limit.h. */
#include "engine/linux/filters.h"
#include "engine/record/ledger.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/capability.h>

static bool may_raise_hard_limits(void) {
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    sys(SYS_capget, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3}, sets);
    return sets[0].effective & CAP_TO_MASK(CAP_SYS_RESOURCE);
}

static long set_memory_limit(int resource, struct rlimit wanted, struct rlimit old) {
    if (wanted.rlim_cur > wanted.rlim_max) {
        return -EINVAL;
    }
    if (wanted.rlim_max > old.rlim_max && !may_raise_hard_limits()) {
        return -EPERM;
    }
    struct rlimit real = limit_real(resource);
    long result = 0;
    if (wanted.rlim_max > real.rlim_max) {
        real.rlim_max = wanted.rlim_max;
        result = sys(SYS_prlimit64, 0, resource, &real);
    }
    if (result == 0) {
        *limit_on_memory(resource) = (struct memory_limit){true, wanted};
        limit_charge(0);
    }
    return result;
}

static long exchange_memory_limit(int resource, uint64_t new_address, uint64_t old_address) {
    struct rlimit wanted;
    if (new_address != 0 && !guest_read(&wanted, new_address, sizeof wanted)) {
        return -EFAULT;
    }
    engine_lock();
    const struct memory_limit *limit = limit_on_memory(resource);
    struct rlimit old = limit->set ? limit->wanted : limit_real(resource);
    long result = new_address != 0 ? set_memory_limit(resource, wanted, old) : 0;
    engine_unlock();
    return result == 0 && old_address != 0 && !guest_write(old_address, &old, sizeof old) ? -EFAULT : result;
}

/* A child in its parent's memory has limits of its own, which only the kernel can keep. */
long filter_limit(struct syscall *call) {
    const uint64_t *a = call->arguments;
    bool both = call->number == SYS_prlimit64;
    bool own = call->thread->pid == ledger.pid && (!both || (int)a[0] == 0 || (uint32_t)a[0] == ledger.pid);
    int resource = (int)a[both];
    if (!own || limit_on_memory(resource) == NULL) {
        return syscall_forward(call);
    }
    bool sets = call->number == SYS_setrlimit;
    return both ? exchange_memory_limit(resource, a[2], a[3])
                : exchange_memory_limit(resource, sets ? a[1] : 0, sets ? 0 : a[1]);
}
