/* The dates of files, for a run on a schedule. They keep their order, and none lies in the program's future.
 *
 * A file that the run changes has the simulated time of that change. One from before the run keeps its date, unless
 * that is about as late as the run's first moment, or later. All such dates are squeezed in just before that moment.
 * On disk, dates stay real. */
#include "engine/core/state.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <string.h>

enum { SQUEEZE_SHIFT = 16, DATE_TRIES = 8 };

/* Real time is cut into periods of 18 hours. Each earlier one is squeezed into a second of its own, and the present one
 * is not squeezed at all. So where a file has been changed since an earlier run saw it, it is shown in another second,
 * which is all that some caches look at. With 34 years of periods, it all fits in a day. */
#define PERIOD ((int64_t)SECOND << SQUEEZE_SHIFT)
#define EARLIER_PERIODS ((int64_t)SECOND << 14)

static bool dates_are_simulated(const struct thread *thread) {
    return thread->is_scheduled && !ledger.settings.repeat.shows_real_files && !repeat.estranged;
}

/* Dates after `real` are shown from `shown` on, and no later than `end`. */
struct squeeze {
    int64_t real, shown, end;
    int shift;
};

static int64_t first_squeezed(void) {
    return (int64_t)START_DATE -
           (ledger.settings.repeat.is_portable ? PERIOD + EARLIER_PERIODS : (int64_t)SECOND / 100);
}

/* A run in the caller's world begins about now, so there is little to squeeze. */
static struct squeeze squeeze_of(bool is_present) {
    enum { CALLERS_SHIFT = 18 };
    int64_t first = first_squeezed(), end = (int64_t)START_DATE;
    if (!ledger.settings.repeat.is_portable) {
        return (struct squeeze){first, first, end, CALLERS_SHIFT};
    }
    return is_present ? (struct squeeze){repeat.run->real_start / PERIOD * PERIOD, end - PERIOD, end, 0}
                      : (struct squeeze){first / PERIOD * PERIOD, first, end - PERIOD, SQUEEZE_SHIFT};
}

static int64_t date_now(struct thread *thread) {
    return (int64_t)(START_DATE + core.clock.read(thread, 0));
}

/* Dates before 1970, or after 2262, are left alone. */
static int64_t date_of(int64_t seconds, int64_t nanoseconds) {
    return seconds >= 0 && seconds < INT64_MAX / (int64_t)SECOND ? seconds * (int64_t)SECOND + nanoseconds : -1;
}

static int64_t show_earlier(int64_t real) {
    struct squeeze squeeze = squeeze_of(real >= squeeze_of(true).real);
    int64_t shown = squeeze.shown + ((real - squeeze.real) >> squeeze.shift);
    return real <= first_squeezed() ? real : shown < squeeze.end ? shown : squeeze.end;
}

/* For a date that the program has copied from a file or from its clock. */
static int64_t make_real(struct thread *thread, int64_t shown) {
    if (shown <= first_squeezed() || shown == (int64_t)START_DATE || shown > date_now(thread)) {
        return shown;
    }
    int64_t now = (int64_t)time_of_real_clock(CLOCK_REALTIME);
    struct squeeze squeeze = squeeze_of(shown >= squeeze_of(true).shown);
    int64_t real = shown > (int64_t)START_DATE ? repeat.run->real_start + (shown - (int64_t)START_DATE)
                                               : squeeze.real + ((shown - squeeze.shown + 1) << squeeze.shift) - 1;
    return real < now ? real : now;
}

/* ---- Files that the run has changed ---- */

static uint64_t key_of(uint64_t device, uint64_t inode) {
    return hash_words(1, (uint64_t[]){device, inode}, 2) | 1;
}

/* Its own, or else the one that it would take. */
static struct file_date *place_of(uint64_t key) {
    struct file_date *oldest = NULL;
    for (uint32_t tries = 0; tries < DATE_TRIES; tries++) {
        struct file_date *place = &repeat.run->dates[((key >> 32) + tries) % DATE_PLACES];
        if (place->key == key || place->key == 0) {
            return place;
        }
        oldest = oldest == NULL || place->shown < oldest->shown ? place : oldest;
    }
    return oldest;
}

static void note(const struct stat *status, int64_t shown) {
    uint64_t key = key_of(status->st_dev, status->st_ino);
    if (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode)) {
        *place_of(key) = (struct file_date){key, date_of(status->st_mtim.tv_sec, status->st_mtim.tv_nsec), shown};
    }
}

void dates_note_write(struct thread *thread, int fd) {
    struct stat status;
    uint64_t bit = fd < 64 && thread->pid == ledger.pid ? UINT64_C(1) << fd : 0; /* a vfork child has others */
    if (dates_are_simulated(thread) && !(repeat.undated & bit) && sys(SYS_fstat, fd, &status) == 0) {
        note(&status, date_now(thread));
        repeat.undated |= S_ISREG(status.st_mode) ? 0 : bit;
    }
}

long repeat_close(struct syscall *call) {
    repeat.undated = 0;
    return syscall_pass(call);
}

void dates_note_path(struct syscall *call, struct used_path *used) {
    struct stat status;
    bool is_open = call->number == SYS_openat || call->number == SYS_openat2;
    bool changes_content = is_open ? files_open_flags(call) & O_TRUNC : call->number == SYS_truncate;
    bool is_moved = call->number == SYS_linkat || call->number == SYS_renameat || call->number == SYS_renameat2;
    if (used->action == FILE_LOOKED_FOR || !dates_are_simulated(call->thread)) {
        return;
    }
    if ((changes_content || (used->action == FILE_CREATED && !is_moved)) &&
        sys(SYS_newfstatat, used->base, used->path.bytes, &status,
            is_open || changes_content ? 0 : AT_SYMLINK_NOFOLLOW) == 0) {
        note(&status, date_now(call->thread));
    }
    if ((is_moved || used->action == FILE_CREATED || used->action == FILE_REMOVED) &&
        path_stat_folder(used->base, &used->path, &status) == 0) {
        note(&status, date_now(call->thread));
    }
}

/* utimensat. Its older forms keep the date that they are given. */
long repeat_set_dates(struct syscall *call) {
    uint64_t *a = call->arguments;
    struct timespec given[2] = {{0, UTIME_NOW}, {0, UTIME_NOW}};
    bool is_old = call->number != SYS_utimensat;
    if (!dates_are_simulated(call->thread) || (a[2] != 0 && !is_old && !guest_read(given, a[2], sizeof given))) {
        return syscall_pass(call);
    }
    int64_t shown = date_now(call->thread);
    for (int i = 0; i < 2 && !is_old; i++) {
        int64_t date = (uint64_t)given[i].tv_nsec < SECOND ? date_of(given[i].tv_sec, given[i].tv_nsec) : -1;
        if (date >= 0) {
            given[i] = time_to_timespec(make_real(call->thread, date));
            a[2] = (uintptr_t)given;
        }
        shown = i == 1 && given[i].tv_nsec != UTIME_NOW ? date : shown;
    }
    long result = syscall_pass(call);
    struct stat status;
    int flags = AT_EMPTY_PATH | (is_old ? 0 : (int)a[3]);
    if (result == 0 && shown >= 0 &&
        sys(SYS_newfstatat, a[0], a[1] != 0 ? a[1] : (uintptr_t) "", &status, flags) == 0) {
        note(&status, is_old && a[2] != 0 ? date_of(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) : shown);
    }
    return result;
}

/* ---- Showing ---- */

struct dates {
    uint64_t device, inode;
    unsigned mode;
    int64_t modified, accessed, changed, born;
};

static int64_t show_modified(struct thread *thread, const struct dates *real) {
    uint64_t key = key_of(real->device, real->inode);
    struct file_date *place = place_of(key);
    if (place->key == key && place->real == real->modified) {
        return place->shown;
    }
    if (real->modified < repeat.run->real_start) {
        return show_earlier(real->modified);
    }
    if (real->modified > (int64_t)(time_of_real_clock(CLOCK_REALTIME) + SECOND)) {
        return real->modified;
    }
    *place = (struct file_date){key, real->modified, date_now(thread)}; /* by a mapping, or from outside */
    return place->shown;
}

/* Any read may move the date of access, so a recent one says nothing. */
static void show(struct thread *thread, struct dates *dates) {
    bool is_kept = (S_ISREG(dates->mode) || S_ISDIR(dates->mode) || S_ISLNK(dates->mode)) &&
                   dates->device != repeat.run->proc_device && dates->device != repeat.run->sys_device;
    int64_t modified = is_kept ? show_modified(thread, dates) : (int64_t)START_DATE;
    bool is_new = modified > (int64_t)START_DATE && modified <= date_now(thread);
    int64_t *others[] = {&dates->changed, &dates->born};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        *others[i] = is_new                                           ? modified
                     : is_kept && *others[i] < repeat.run->real_start ? show_earlier(*others[i])
                                                                      : (int64_t)START_DATE;
    }
    dates->accessed = is_kept && dates->accessed < first_squeezed() ? dates->accessed : modified;
    dates->modified = modified;
}

/* Python keeps the date of a source file in its compiled form, and would compile all anew that it saw outside a run. */
static bool keeps_real_date(const struct syscall *call) {
    const char *path = call->number != SYS_fstat ? (const char *)call->arguments[1] : NULL;
    return !dates_are_simulated(call->thread) || (repeat.is_python && path != NULL && ends_with(path, ".py"));
}

static void put_timespec(struct timespec *time, int64_t date) {
    *time = date >= 0 ? time_to_timespec(date) : *time;
}

long repeat_stat(struct syscall *call) {
    uint64_t address = call->arguments[call->number == SYS_fstat ? 1 : 2];
    long result = syscall_pass(call);
    struct stat status;
    if (result != 0 || keeps_real_date(call) || !guest_read(&status, address, sizeof status)) {
        return result;
    }
    struct dates dates = {status.st_dev,
                          status.st_ino,
                          status.st_mode,
                          date_of(status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
                          date_of(status.st_atim.tv_sec, status.st_atim.tv_nsec),
                          date_of(status.st_ctim.tv_sec, status.st_ctim.tv_nsec)};
    show(call->thread, &dates);
    put_timespec(&status.st_mtim, dates.modified);
    put_timespec(&status.st_atim, dates.accessed);
    put_timespec(&status.st_ctim, dates.changed);
    return repeat_answer(0, address, &status, sizeof status);
}

static void put_timestamp(struct statx_timestamp *time, int64_t date) {
    *time = date >= 0 ? (struct statx_timestamp){date / (int64_t)SECOND, date % SECOND} : *time;
}

/* The kernel gives the date of a change only if it is asked for. */
long repeat_statx(struct syscall *call) {
    long result = syscall_pass(call);
    struct statx status;
    if (result != 0 || keeps_real_date(call) || !guest_read(&status, call->arguments[4], sizeof status) ||
        !(status.stx_mask & STATX_MTIME)) {
        return result;
    }
    uint64_t minor = status.stx_dev_minor;
    struct dates dates = {(minor & UINT8_MAX) | status.stx_dev_major << 8 | (minor & ~(uint64_t)UINT8_MAX) << 12,
                          status.stx_ino,
                          status.stx_mode,
                          date_of(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec),
                          date_of(status.stx_atime.tv_sec, status.stx_atime.tv_nsec),
                          date_of(status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec),
                          date_of(status.stx_btime.tv_sec, status.stx_btime.tv_nsec)};
    show(call->thread, &dates);
    put_timestamp(&status.stx_mtime, dates.modified);
    put_timestamp(&status.stx_atime, dates.accessed);
    put_timestamp(&status.stx_ctime, dates.changed);
    put_timestamp(&status.stx_btime, status.stx_mask & STATX_BTIME ? dates.born : -1);
    return repeat_answer(0, call->arguments[4], &status, sizeof status);
}
