#include "engine/runtime/limit.h"

#include "engine/runtime/sys.h"

enum { ENGINE_IMAGES = 8 << 20 }; /* about what the engine and its libraries take */

/* What each of runtime.memory_limits is about. */
static const int memory_resources[MEMORY_LIMITS] = {RLIMIT_AS, RLIMIT_DATA};

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

struct rlimit limit_real(int resource) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    sys(SYS_prlimit64, 0, resource, 0, &limit);
    return limit;
}

uint64_t limit_current(int resource) {
    return limit_real(resource).rlim_cur;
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

struct memory_limit *limit_on_memory(int resource) {
    for (int i = 0; i < MEMORY_LIMITS; i++) {
        if (memory_resources[i] == resource) {
            return &runtime.memory_limits[i];
        }
    }
    return NULL;
}

void limit_charge(int64_t bytes) {
    uint64_t extra = ENGINE_IMAGES + __atomic_add_fetch(&runtime.charged, bytes, __ATOMIC_RELAXED);
    for (int i = 0; i < MEMORY_LIMITS; i++) {
        const struct memory_limit *limit = &runtime.memory_limits[i];
        if (limit->set) {
            struct rlimit real = limit_real(memory_resources[i]);
            real.rlim_cur = lesser(lesser(limit->wanted.rlim_cur, RLIM_INFINITY - extra) + extra, real.rlim_max);
            sys(SYS_prlimit64, 0, memory_resources[i], &real);
        }
    }
}

void limit_before_exec(void) {
    for (int i = 0; i < MEMORY_LIMITS; i++) {
        if (runtime.memory_limits[i].set) {
            sys(SYS_prlimit64, 0, memory_resources[i], &runtime.memory_limits[i].wanted);
        }
    }
}
