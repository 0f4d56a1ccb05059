/* Data from the kernel that must be replaced: random bytes, and the senders in a signalfd's records. The real call is
 * made first, so that errors and sizes are the kernel's. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* Major 1, minors 8 and 9. */
enum { DEVICE_RANDOM = 0x108, DEVICE_URANDOM = 0x109 };

typedef void replacer(struct thread *thread, uint64_t address, uint64_t size);

static void write_random(struct thread *thread, uint64_t address, uint64_t size) {
    uint64_t words[64];
    for (uint64_t done = 0; done < size; done += sizeof words) {
        size_t part = size - done < sizeof words ? size - done : sizeof words;
        for (size_t i = 0; i * sizeof *words < part; i++) {
            words[i] = repeat_random(thread);
        }
        guest_write(address + done, words, part);
    }
}

static void rename_senders(struct thread *thread, uint64_t address, uint64_t size) {
    (void)thread;
    struct signalfd_siginfo record;
    for (; size >= sizeof record && guest_read(&record, address, sizeof record); size -= sizeof record) {
        record.ssi_pid = id_from_real((int32_t)record.ssi_pid);
        record.ssi_utime = record.ssi_stime = 0;
        guest_write(address, &record, sizeof record);
        address += sizeof record;
    }
}

static bool is_signalfd(int fd) {
    struct text path;
    return strcmp(files_path_of(fd, &path), "anon_inode:[signalfd]") == 0;
}

/* Asking each time follows a descriptor through dup, fork, exec and sockets. */
static replacer *replacer_for(int fd, const struct stat *status) {
    if (S_ISCHR(status->st_mode) && (status->st_rdev == DEVICE_RANDOM || status->st_rdev == DEVICE_URANDOM)) {
        return write_random;
    }
    return (status->st_mode & S_IFMT) == 0 && is_signalfd(fd) ? rename_senders : NULL;
}

void reads_note_descriptor(int fd) {
    struct stat status;
    if (!repeat.run->watch_reads && sys(SYS_fstat, fd, &status) == 0 && replacer_for(fd, &status) != NULL) {
        repeat.run->watch_reads = true;
    }
}

long repeat_signalfd(struct syscall *call) {
    repeat.run->watch_reads = true;
    return syscall_pass(call);
}

long repeat_getrandom(struct syscall *call) {
    long size = syscall_pass(call);
    write_random(call->thread, call->arguments[0], size > 0 ? size : 0);
    return size;
}

/* Full reads and a last short one are the same in every run. Data after a short one was late. */
static void watch_input(const struct syscall *call, uint64_t size) {
    if (repeat.run->input_ran_dry) {
        note_variation(VARIATION_INPUT);
    }
    repeat.run->input_ran_dry = call->number != SYS_read || size < call->arguments[2];
}

long repeat_read(struct syscall *call) {
    long size = syscall_pass(call);
    int fd = (int)call->arguments[0];
    struct stat status;
    if (size <= 0 || !repeat.run->watch_reads || sys(SYS_fstat, fd, &status) != 0) {
        return size;
    }
    if (status.st_dev == repeat.run->input_device && status.st_ino == repeat.run->input_inode) {
        watch_input(call, size);
    }
    replacer *replace = replacer_for(fd, &status);
    if (replace == NULL) {
        return size;
    }
    if (call->number == SYS_read || call->number == SYS_pread64) {
        replace(call->thread, call->arguments[1], size);
        return size;
    }
    struct iovec part;
    for (uint64_t left = size, at = call->arguments[1]; left > 0 && guest_read(&part, at, sizeof part);) {
        uint64_t filled = part.iov_len < left ? part.iov_len : left;
        replace(call->thread, (uintptr_t)part.iov_base, filled);
        left -= filled;
        at += sizeof part;
    }
    return size;
}
