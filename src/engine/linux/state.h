/* The program's side of Linux: loading it, its memory map, its system calls, its signals, its threads and children.
 * Only calls that Linux has on every processor are named here; arch/switch.h says how older ones are taken.
 *
 * This is what the folder keeps for the process and for each thread. The engine's lock guards the first, but for what
 * never changes once the program has started. Only its own thread touches the second, except where said. */
#pragma once

#include "engine/arch/switch.h"
#include "engine/core/thread.h"
#include "engine/linux/seccomp.h"
#include "engine/linux/signals.h"
#include "engine/runtime/text.h"

#include <sys/stat.h>

struct process {
    /* A tool's `start` may ask for these two. */
    bool has_fixed_layout;   /* the engine chooses all addresses, the same in every run */
    bool sees_fatal_signals; /* PROCESS_ENDING comes before any signal but SIGKILL ends it; sharers.c sets it too */
    uint32_t layout_shift;   /* less than 16 MiB, by which each part of a fixed layout lies from its usual place */

    /* syscall.c */
    uint16_t watchers[KNOWN_SYSCALLS]; /* a set of 1 << the slots of tools */
    uint8_t old_rows[SYSCALL_LIMIT];   /* 1 + its row of old_syscalls, or 0 */
    bool diverts_all;

    /* areas.c */
    struct {
        struct area_node *root, *unused;
        struct array nodes;
    } areas;

    /* maps.c */
    struct array files, paths;
    struct map files_by_identity, mappings_by_place;
    bool protection_distrusted;

    /* memory.c */
    uint64_t images_top; /* where the code cache begins, unless the program lies in its usual place */
    struct range heap;
    struct {
        uint32_t pid; /* a forked child does not inherit it */
        int flags;
    } locking; /* what mlockall has asked for */
    bool reads_imply_exec;
    bool has_uncopied_areas;
    bool changes_may_wait;    /* for another thread, which serves a userfaultfd or a seccomp filter */
    unsigned changes_waiting; /* such calls under way, without the lock */

    /* seccomp.c */
    struct array filter_chains;
    bool has_gate;
    bool lacks_vdso; /* a tool has hidden it */

    /* own_maps.c */
    struct map listings; /* by descriptor: the inode of a stand-in for /proc/self/maps */
    int fresh_listing;   /* 1 + the descriptor of one that is unread and up to date, or 0 */

    /* sharers.c */
    bool ids_are_mixed; /* those who share this memory may be in different pid namespaces */
    bool lock_was_abandoned;

    /* guard.c */
    struct array guards, guarded_pages;
    struct map guarded_pages_by_address;
    int *sharers; /* how many forked processes still have this one's shared memory; they all see the same word */
    int unshared; /* stands in for that word if there is no room for it */
    bool is_sharer;

    /* loader.c */
    uint32_t interpreter_file; /* its row of `files`, or NONE */

    /* files.c */
    struct text executable;
    struct stat executable_status;

    struct signal_action actions[SIGNAL_LIMIT];
};

extern struct process process;

struct linux_thread {
    struct thread_signals signals;
    struct thread_seccomp seccomp;
    uint64_t clone_flags, first_mask; /* that it began with */
    uint64_t call[6]; /* the arguments of the call under way, while all are diverted; others read them */
    bool asked_for_tracer;
    bool has_left;     /* its vfork has returned; the parent sets this */
    char *exec_memory; /* EXEC_MEMORY bytes during an exec, which a vfork child cannot free for itself */
};

enum { EXEC_MEMORY = 8 << 20 };

static inline struct linux_thread *linux_thread(const struct thread *thread) {
    return (struct linux_thread *)(thread + 1);
}
