/* The system calls that a repeatable run changes. syscalls.c lists them, and translates the ids and paths in their
 * arguments before their handlers see them. */
#pragma once

#include "engine/linux/files.h"
#include "engine/tools/repeat/repeat.h"

void repeat_watch_syscalls(void);
syscall_filter repeat_filter;

/* guest_read for a pointer that may well be NULL. Reading that would fault, and SIGSEGV may be blocked for real. */
bool repeat_fetch(void *to, uint64_t address, size_t size);

/* Returns `result`, or -EFAULT if the bytes cannot be written. */
long repeat_answer(long result, uint64_t address, const void *bytes, size_t size);

/* processes.c */
syscall_filter repeat_clone, repeat_leave, repeat_wait4, repeat_waitid, repeat_fcntl, repeat_ioctl, repeat_prctl,
    repeat_capabilities, repeat_sendmsg, repeat_getsockopt;

/* clock.c */
syscall_filter repeat_clock_gettime, repeat_clock_getres, repeat_gettimeofday, repeat_time, repeat_times,
    repeat_getrusage, repeat_set_clock, repeat_adjust_clock;

/* waits.c */
syscall_filter repeat_timed_wait;

/* timers.c */
syscall_filter repeat_alarm, repeat_setitimer, repeat_timer_create, repeat_timer_settime, repeat_get_timer;

/* machine.c */
syscall_filter repeat_getaffinity, repeat_setaffinity, repeat_getcpu, repeat_sysinfo;

/* reads.c */
syscall_filter repeat_getrandom, repeat_read, repeat_signalfd;
void reads_note_descriptor(int fd);

/* paths.c */
syscall_filter repeat_open, repeat_mkdir, repeat_readlink, repeat_getcwd, repeat_getdents;

/* Rewrites a path as the kernel must see it. False if the file is one that the program is not to find. */
bool path_translate(struct text *path);

/* file_log.c. Call the first two around a system call, for its path number `index`, with `path` and `base` set. */
struct logged_path {
    struct text path;
    int base; /* the descriptor that a relative path starts from */
    enum counts_file_action action;
};
void file_log_before(struct logged_path *logged, const struct syscall *call, int index);
void file_log_after(struct logged_path *logged, long result);
void file_log_listing(int fd);

/* machine.c: a stand-in writes to `out` what the program is to read in place of the file that is open as `real`. */
struct stand_in_files {
    struct thread *thread;
    int real, out;
};
typedef void stand_in(const struct stand_in_files *files);
stand_in *stand_in_for(const char *path);
bool is_hidden(const char *path);
