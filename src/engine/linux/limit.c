#include "engine/linux/limit.h"

#include "engine/ledger.h"
#include "engine/linux/guest.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/lock.h"

#include <linux/capability.h>

enum { ENGINE_IMAGES = 8 << 20 }; /* about what the engine and its libraries take */

static struct memory_limit {
    int resource;
    bool set;
    struct rlimit wanted;
} memory_limits[] = {{.resource = RLIMIT_AS}, {.resource = RLIMIT_DATA}};

#define MEMORY_LIMITS_END (memory_limits + sizeof memory_limits / sizeof *memory_limits)

static uint64_t engine_bytes = ENGINE_IMAGES;

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static struct rlimit real_limit(int resource) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    sys(SYS_prlimit64, 0, resource, 0, &limit);
    return limit;
}

uint64_t limit_current(int resource) {
    return real_limit(resource).rlim_cur;
}

bool limit_allows(int resource, uint64_t amount) {
    return limit_current(resource) >= amount;
}

uint64_t limit_share_of_address_space(uint64_t wanted, unsigned parts) {
    enum { LEAST = 1 << 20 };
    uint64_t share = lesser(limit_current(RLIMIT_AS), limit_current(RLIMIT_DATA)) / parts;
    while (wanted > share && wanted > LEAST) {
        wanted /= 2;
    }
    return wanted;
}

static struct rlimit lift(int resource) {
    struct rlimit old = {0};
    if (sys(SYS_prlimit64, 0, resource, 0, &old) == 0 && old.rlim_cur != old.rlim_max) {
        struct rlimit lifted = {old.rlim_max, old.rlim_max};
        sys(SYS_prlimit64, 0, resource, &lifted);
    }
    return old;
}

static void restore(int resource, const struct rlimit *old) {
    if (old->rlim_cur != old->rlim_max) {
        sys(SYS_prlimit64, 0, resource, old);
    }
}

struct lifted_limits limit_lift(void) {
    return (struct lifted_limits){lift(RLIMIT_FSIZE), lift(RLIMIT_NOFILE)};
}

void limit_restore(const struct lifted_limits *limits) {
    restore(RLIMIT_FSIZE, &limits->file_size);
    restore(RLIMIT_NOFILE, &limits->descriptors);
}

void limit_charge(int64_t bytes) {
    uint64_t extra = __atomic_add_fetch(&engine_bytes, bytes, __ATOMIC_RELAXED);
    for (const struct memory_limit *limit = memory_limits; limit < MEMORY_LIMITS_END; limit++) {
        if (limit->set) {
            struct rlimit real = real_limit(limit->resource);
            real.rlim_cur = lesser(lesser(limit->wanted.rlim_cur, RLIM_INFINITY - extra) + extra, real.rlim_max);
            sys(SYS_prlimit64, 0, limit->resource, &real);
        }
    }
}

void limit_before_exec(void) {
    for (const struct memory_limit *limit = memory_limits; limit < MEMORY_LIMITS_END; limit++) {
        if (limit->set) {
            sys(SYS_prlimit64, 0, limit->resource, &limit->wanted);
        }
    }
}

static bool may_raise_hard_limits(void) {
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    sys(SYS_capget, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3}, sets);
    return sets[0].effective & CAP_TO_MASK(CAP_SYS_RESOURCE);
}

static long set_memory_limit(struct memory_limit *limit, struct rlimit wanted, struct rlimit old) {
    if (wanted.rlim_cur > wanted.rlim_max) {
        return -EINVAL;
    }
    if (wanted.rlim_max > old.rlim_max && !may_raise_hard_limits()) {
        return -EPERM;
    }
    struct rlimit real = real_limit(limit->resource);
    long result = 0;
    if (wanted.rlim_max > real.rlim_max) {
        real.rlim_max = wanted.rlim_max;
        result = sys(SYS_prlimit64, 0, limit->resource, &real);
    }
    if (result == 0) {
        limit->wanted = wanted;
        limit->set = true;
        limit_charge(0);
    }
    return result;
}

static long exchange_memory_limit(struct memory_limit *limit, uint64_t new_address, uint64_t old_address) {
    struct rlimit wanted;
    if (new_address != 0 && !guest_read(&wanted, new_address, sizeof wanted)) {
        return -EFAULT;
    }
    engine_lock();
    struct rlimit old = limit->set ? limit->wanted : real_limit(limit->resource);
    long result = new_address != 0 ? set_memory_limit(limit, wanted, old) : 0;
    engine_unlock();
    return result == 0 && old_address != 0 && !guest_write(old_address, &old, sizeof old) ? -EFAULT : result;
}

/* A child in its parent's memory has limits of its own, which only the kernel can keep. */
long hook_limit(struct syscall *call) {
    const uint64_t *a = call->arguments;
    bool both = call->number == SYS_prlimit64;
    bool own = call->thread->pid == ledger.pid && (!both || (int)a[0] == 0 || (uint32_t)a[0] == ledger.pid);
    for (struct memory_limit *limit = memory_limits; own && limit < MEMORY_LIMITS_END; limit++) {
        if (limit->resource == (int)a[both]) {
            bool sets = call->number == SYS_setrlimit;
            return both ? exchange_memory_limit(limit, a[2], a[3])
                        : exchange_memory_limit(limit, sets ? a[1] : 0, sets ? 0 : a[1]);
        }
    }
    return syscall_forward(call);
}
