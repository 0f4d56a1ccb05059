/* Temporary names. Two runs draw the same ones, and have the same ids to put in them.
 *
 * A run claims a name with one of its ids, and one that it has drawn for a shared folder such as /tmp. If another run
 * that is still going has claimed it, the file's real name gets a suffix, which the program never sees. */
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <string.h>
#include <sys/shm.h>

#define SUFFIX ".tally-"

enum { CLAIM_TRIES = 8 };

/* It is not 0. */
static uint32_t hash_name(const char *name, size_t length) {
    return hash_bytes(0, name, length) >> 32 | 1;
}

/* Its place in the run's set, or the free one that it would take. The set is never full. */
static uint32_t *place_of(uint32_t hash) {
    uint32_t place = hash / 2 % DIVERTED_PLACES;
    while (repeat.run->diverted[place] != 0 && repeat.run->diverted[place] != hash) {
        place = (place + 1) % DIVERTED_PLACES;
    }
    return &repeat.run->diverted[place];
}

static bool is_diverted(const char *name, size_t length) {
    return repeat.run->diverted_count != 0 && *place_of(hash_name(name, length)) != 0;
}

bool names_is_diverted(const char *name) {
    return is_diverted(name, strlen(name));
}

static const char *own_suffix(struct text *suffix) {
    text_set(suffix, SUFFIX);
    return text_add_number(suffix, (uint32_t)ledger.settings.repeat.segment);
}

/* Returns whether the path has such a name. */
static bool divert(struct text *path) {
    for (size_t start = 0, end = 0; repeat.run->diverted_count != 0 && end <= path->length; end++) {
        if (path->bytes[end] != '/' && path->bytes[end] != '\0') {
            continue;
        }
        if (is_diverted(path->bytes + start, end - start)) {
            struct text rest;
            own_suffix(&rest);
            text_add(&rest, path->bytes + end);
            path->length = end;
            text_add(path, rest.bytes);
            return true;
        }
        start = end + 1;
    }
    return false;
}

bool names_show(struct text *path) {
    struct text suffix;
    if (repeat.run->diverted_count == 0) {
        return false;
    }
    own_suffix(&suffix);
    for (char *at = path->bytes; *at != '\0'; at++) {
        if (starts_with(at, suffix.bytes) && (at[suffix.length] == '/' || at[suffix.length] == '\0')) {
            memmove(at, at + suffix.length, strlen(at + suffix.length) + 1);
            path->length -= suffix.length;
            return true;
        }
    }
    return false;
}

static bool has_id(const char *name) {
    while (*name != '\0') {
        const char *start = name;
        uint64_t number = parse_number(&name, 10);
        if (number > FIRST_TASK_ID && task_find((int64_t)number) != NULL) {
            return true;
        }
        name += name == start;
    }
    return false;
}

/* As mkstemp, mkdtemp and their likes make theirs. A lock has a name that all must agree on, and as a rule other flags.
 */
static bool looks_drawn(const struct syscall *call) {
    const uint64_t *a = call->arguments;
    return call->number == SYS_mkdirat ? (uint32_t)a[2] == S_IRWXU
                                       : call->number == SYS_openat && (a[2] & O_EXCL) && (a[2] & O_RDWR) &&
                                             (uint32_t)a[3] == (S_IRUSR | S_IWUSR);
}

/* A claim has the hash above the run's segment, which goes when the run ends. */
static bool is_live(uint64_t claim) {
    return claim != 0 && sys(SYS_shmctl, (int32_t)claim, IPC_STAT, &(struct shmid_ds){0}) == 0;
}

/* False if another run has it. */
static bool claim(uint64_t *claims, uint64_t hash) {
    uint64_t own = (hash | UINT64_C(1) << 32) >> 32 << 32 | (uint32_t)ledger.settings.repeat.segment;
    for (uint32_t tries = 0; tries < CLAIM_TRIES; tries++) {
        uint64_t found = __atomic_load_n(&claims[((hash >> 16) + tries) % COUNTS_CLAIMS], __ATOMIC_RELAXED);
        if (found >> 32 == own >> 32 && is_live(found)) {
            return found == own;
        }
    }
    for (uint32_t tries = 0; tries < CLAIM_TRIES; tries++) {
        uint64_t *place = &claims[((hash >> 16) + tries) % COUNTS_CLAIMS];
        uint64_t found = __atomic_load_n(place, __ATOMIC_RELAXED);
        if (!is_live(found) &&
            __atomic_compare_exchange_n(place, &found, own, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            return true;
        }
        if (found >> 32 == own >> 32) {
            return found == own;
        }
    }
    return true;
}

void names_translate(const struct syscall *call, int base, struct text *path) {
    if (divert(path)) {
        return;
    }
    const char *name = last_component(path->bytes);
    struct stat folder;
    bool is_own = has_id(name);
    if (!(is_own || looks_drawn(call)) || repeat.estranged || repeat.run->diverted_count >= DIVERTED_PLACES / 2 ||
        path_stat_folder(base, path, &folder) != 0 || !(is_own || (folder.st_mode & S_ISVTX))) {
        return;
    }
    long claims = sys(SYS_shmat, ledger.settings.repeat.claims_segment);
    if (!sys_failed(claims) && !claim((uint64_t *)claims, hash_bytes(folder.st_ino, name, strlen(name)))) {
        *place_of(hash_name(name, strlen(name))) = hash_name(name, strlen(name));
        repeat.run->diverted_count++;
        divert(path);
    }
    sys(SYS_shmdt, claims);
}
