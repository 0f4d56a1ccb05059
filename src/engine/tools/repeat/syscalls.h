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
    repeat_capabilities, repeat_sendmsg, repeat_getsockopt, repeat_set_tid_address, repeat_socket_path;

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
syscall_filter repeat_open, repeat_mkdir, repeat_readlink, repeat_getcwd;

/* Rewrites a path as the kernel must see it. False if the file is one that the program is not to find. */
bool path_translate(const struct syscall *call, int base, struct text *path);

/* The status of the folder that has the path's last name. Returns 0 or an error. */
long path_stat_folder(int base, struct text *path, struct stat *status);

/* listings.c */
syscall_filter repeat_getdents, repeat_lseek;

/* names.c. The first leads to the name that the kernel knows. The second leads back, and says whether it did. */
void names_translate(const struct syscall *call, int base, struct text *path);
bool names_show(struct text *path);
bool names_is_diverted(const char *name);

/* file_log.c. Call the first two around a system call, for its path number `index`, with `path` and `base` set. */
struct used_path {
    struct text path;
    int base; /* the descriptor that a relative path starts from */
    enum counts_file_action action;
};
void file_log_before(struct used_path *used, const struct syscall *call, int index);
void file_log_after(struct used_path *used, long result);
void file_log_listing(int fd);

/* dates.c. The last two come after a call that has succeeded. */
syscall_filter repeat_stat, repeat_statx, repeat_set_dates, repeat_close;
void dates_note_write(struct thread *thread, int fd);
void dates_note_path(struct syscall *call, struct used_path *used);

/* machine.c: a stand-in writes to `out` what the program is to read in place of the file that is open as `real`. */
struct stand_in_files {
    struct thread *thread;
    int real, out;
};
typedef void stand_in(const struct stand_in_files *files);
stand_in *stand_in_for(const char *path);
stand_in *proc_stand_in_for(const char *path); /* by the path that the kernel gives */
stand_in *usage_stand_in_for(int fd, const char *path);
enum { RESIDENT_KIB = 32 << 10 }; /* the memory that each process seems to use */
bool is_hidden(const char *path);

/* libraries.c. The second comes after any file has been opened, and returns the stand-in if that is the loader's cache.
 */
void libraries_note_launch(struct launch *launch);
stand_in *libraries_note_open(const struct thread *thread, int fd, const char *path);
