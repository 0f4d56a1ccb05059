/* A program that sleeps and looks again, as for a file, may be waiting for the outside. If time only jumped, it would
 * give up before the outside has had its chance. So from the third look at one thing, the jumps since the first are
 * made up for in real time. The run's clock takes no notice of that, so a wrong guess changes no count. */
#include "engine/linux/files.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Looks that are further apart have nothing to do with each other. */
#define LONGEST_PAUSE (UINT64_C(10) * SECOND)

enum { PAUSES_OF_A_POLL = 2 };

/* Notes the look. Returns whether it is a poll's, and there are jumps to make up for. */
static bool is_owed_time(struct look *look, uint64_t key) {
    if (look->key != key || roster->jumped - look->last > LONGEST_PAUSE) {
        *look = (struct look){key, roster->jumped, roster->jumped};
    }
    look->pauses += look->last != roster->jumped;
    look->last = roster->jumped;
    return look->pauses >= PAUSES_OF_A_POLL && roster->made_up != roster->jumped;
}

static void make_up(const struct look *look) {
    uint64_t owed = roster->jumped - (look->first > roster->made_up ? look->first : roster->made_up);
    struct timespec time = time_to_timespec(owed >> ledger.settings.repeat.wait_shift);
    sys(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &time);
    roster->made_up = roster->jumped;
}

static struct look *look_at(uint64_t key) {
    return &roster->looks[(key >> 32) % KNOWN_LOOKS];
}

void polls_note_vain(struct wait *wait) {
    const struct syscall *call = wait->call;
    uint64_t key = hash_words(0, (uint64_t[]){call->thread->pid, call->number, call->arguments[0]}, 3);
    struct look *look = look_at(key);
    if (!is_owed_time(look, key)) {
        return;
    }
    if (wait->is_inside != NULL && wait->is_inside(wait)) {
        look->key = 0;
    } else {
        make_up(look);
    }
}

/* ---- Names ---- */

/* False if the call has none. */
static bool read_name(const struct syscall *call, struct text *path) {
    const uint64_t *a = call->arguments;
    switch (call->number) {
    case SYS_openat:
    case SYS_openat2:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_mkdirat:
    case SYS_mknodat:
    case SYS_unlinkat:
        return a[1] != 0 && guest_read_text(path, a[1]);
    case SYS_symlinkat:
        return a[2] != 0 && guest_read_text(path, a[2]);
    case SYS_linkat:
    case SYS_renameat:
    case SYS_renameat2:
        return a[3] != 0 && guest_read_text(path, a[3]);
    case SYS_bind:
    case SYS_connect: {
        struct sockaddr_un address = {0};
        size_t size = (uint32_t)a[2] < sizeof address ? (uint32_t)a[2] : sizeof address - 1;
        return a[1] != 0 && guest_read(&address, a[1], size) && address.sun_family == AF_UNIX &&
               text_set(path, address.sun_path + (address.sun_path[0] == '\0'));
    }
    default:
        return false;
    }
}

bool polls_is_systems(const char *path) {
    static const char *const starts[] = {"/bin/",       "/etc/",     "/lib",        "/proc/",      "/sbin/",
                                         "/sys/",       "/usr/bin/", "/usr/lib",    "/usr/local/", "/usr/sbin/",
                                         "/usr/share/", "/dev/null", "/dev/urandom"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (starts_with(path, starts[i])) {
            return true;
        }
    }
    return starts_with(path, ledger.settings.repeat.home);
}

static bool changes_file(const struct syscall *call) {
    switch (call->number) {
    case SYS_openat:
    case SYS_openat2:
        return files_open_flags(call) & (O_CREAT | O_WRONLY);
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_connect:
        return false;
    default:
        return true;
    }
}

/* A file goes by its last name, which is the same from any folder. Not inlined, for the size of its frame. */
static __attribute__((noinline)) struct look *look_at_name(const struct syscall *call, uint64_t *whole) {
    struct text path;
    if (!read_name(call, &path) || path.length == 0 || polls_is_systems(path.bytes)) {
        return NULL;
    }
    const char *name = last_component(path.bytes);
    uint64_t key = hash_bytes(1, name, strlen(name));
    if (is_owed_time(look_at(key), key)) {
        make_up(look_at(key));
    }
    *whole = hash_bytes(1, path.bytes, path.length);
    return look_at(key);
}

long polls_watch_name(struct syscall *call, syscall_filter *handler) {
    uint64_t path = 0;
    struct look *look = look_at_name(call, &path);
    long result = handler(call);
    if (look != NULL && result >= 0 && changes_file(call)) {
        look->key = 0;
    } else if (look != NULL) {
        bool is_missing = result == -ENOENT;
        if (look->pauses >= PAUSES_OF_A_POLL && look->path == path && look->was_missing != is_missing) {
            roster_note_outside(VARIATION_OUTSIDE);
        }
        look->path = path;
        look->was_missing = is_missing;
    }
    return result;
}
