#include "engine/linux/limit.h"

#include "engine/linux/sys.h"

uint64_t limit_current(int resource) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    sys(SYS_prlimit64, 0, resource, 0, &limit);
    return limit.rlim_cur;
}

bool limit_allows(int resource, uint64_t amount) {
    return limit_current(resource) >= amount;
}

uint64_t limit_share_of_address_space(uint64_t wanted, unsigned parts) {
    enum { LEAST = 1 << 20 };
    uint64_t share = limit_current(RLIMIT_AS) / parts;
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
