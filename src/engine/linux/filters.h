/* The engine's own filters for system calls, which syscall.c lists. */
#pragma once

#include "engine/linux/syscall.h"

syscall_filter filter_change_memory;                                                            /* memory.c */
syscall_filter filter_madvise;                                                                  /* advice.c */
syscall_filter filter_sigaction, filter_sigprocmask, filter_sigaltstack, filter_wait_with_mask; /* signals.c */
syscall_filter filter_sigreturn;                                                                /* delivery.c */
syscall_filter filter_clone, filter_namespaces;                                                 /* clone.c */
syscall_filter filter_exit, filter_exit_group, filter_kill, filter_prctl;                       /* ending.c */
syscall_filter filter_seccomp;                                                                  /* seccomp.c */
syscall_filter filter_read;                                                                     /* own_maps.c */
syscall_filter filter_lifelines, filter_landlock;                                               /* lifelines.c */
syscall_filter filter_ptrace;                                                                   /* tracers.c */
syscall_filter filter_limit;                                                                    /* limits.c */
syscall_filter filter_exec;                                                                     /* exec.c */
syscall_filter filter_open, filter_readlink, filter_stat;                                       /* files.c */
