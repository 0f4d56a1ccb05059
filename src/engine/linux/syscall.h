/* The system calls that the engine must see. All others go straight from translated code to the kernel. */
#pragma once

#include "engine/thread.h"
#include "engine/util/text.h"

enum { SYSCALL_LIMIT = 512 };

struct syscall {
    struct thread *thread;
    long number;
    uint64_t arguments[6];
};

/* Carries out a call and returns its result, or SYS_RESTART if a signal must be delivered first.
 * It is called without the engine's lock. */
typedef long syscall_hook(struct syscall *call);

/* Passes the call to the kernel. */
syscall_hook syscall_forward;

/* Passes it to its hook, or to the kernel if it has none. */
syscall_hook syscall_perform;

void syscall_init(void);

/* Gives a call a hook from now on. Returns the one that it had, or NULL. */
syscall_hook *syscall_set_hook(long number, syscall_hook *hook);

/* Sends every call through the engine, because any may write to a page of JIT code. */
void syscall_hook_all(void);

/* Carries out the call that the thread's registers describe, and leaves them as the kernel would. */
void syscall_run(struct thread *thread);
void syscall_return(struct thread *thread, long result);

/* memory.c */
syscall_hook hook_change_memory, hook_madvise;
void memory_set_heap(uint64_t start);
long memory_map(struct syscall *call);

/* signals.c and delivery.c */
syscall_hook hook_sigaction, hook_sigprocmask, hook_sigaltstack, hook_sigreturn, hook_wait_with_mask;

/* clone.c */
syscall_hook hook_clone, hook_exit, hook_exit_group, hook_ptrace;

/* limit.c */
syscall_hook hook_limit;

/* exec.c */
syscall_hook hook_exec;
void exec_set_engine_path(const char *path);

/* files.c */
syscall_hook hook_open, hook_readlink, hook_stat;
void files_set_executable(int fd);

/* What /proc calls the file open as `fd`; empty if it does not say. Returns path->bytes. */
const char *files_path_of(int fd, struct text *path);

/* Whether `path` is this process's `entry` in /proc, by any of its usual names. */
bool files_is_own(const char *path, const char *entry);

/* What the program means by `path` from `folder`: itself, if the path would lead to the engine. */
const char *files_resolve(int folder, const char *path);
