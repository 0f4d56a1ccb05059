/* What /proc says about running processes. Each of these gives nothing for one that has ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct task_id {
    pid_t pid, tid;
};

struct task_status {
    char name[16];
    char state; /* 'R' if it is running, or waiting only for a CPU */
    pid_t parent;
    int cpu;
    uint64_t started_ns; /* by CLOCK_REALTIME */
    uint64_t stack;      /* where its first stack starts, which an exec changes */
};

/* How often a thread has been given a CPU, and how long it had waited for those. Zeros if the kernel does not say. */
struct task_turns {
    uint64_t count, ran_ns, waited_ns;
};

struct code_mapping {
    uint64_t start, end, offset, device, inode;
    const char *path;
    bool is_shared;
};

/* The process that a thread belongs to, or 0. */
pid_t procfs_process_of(pid_t tid);
bool procfs_is_traced(pid_t tid);
bool procfs_status(struct task_id task, struct task_status *status);
struct task_turns procfs_turns(struct task_id task);
/* When the scheduler last saw it on its CPU, by that CPU's own clock; 0 if the kernel does not say. */
double procfs_last_run(struct task_id task);
/* Appends to an stb_ds array the threads of a process, and then those of all its descendants. */
void procfs_list_tasks(pid_t pid, struct task_id **tasks);
/* A thread through which to look into a process, or else its first. That one may end before the others, and then shows
 * no memory or descriptors. */
struct task_id procfs_live_thread(pid_t pid);
/* Calls `visit` for each executable mapping. False if they cannot be read. */
bool procfs_visit_code(struct task_id task, void (*visit)(void *context, pid_t pid, const struct code_mapping *mapping),
                       void *context);
/* An stb_ds array of words that ends in NULL. Free each, and it. */
char **procfs_command(pid_t pid);
