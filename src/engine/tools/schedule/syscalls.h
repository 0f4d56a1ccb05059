/* The system calls of a thread on the schedule. syscalls.c lists those that are changed. The thread uses the token in
 * their handlers, and in all else here, except where said. */
#pragma once

#include "engine/tools/schedule/turn.h"

syscall_filter schedule_filter;

/* Passes on a call that does not block, with the token lent, and spreads the news of it. */
syscall_filter schedule_pass;

/* The same for one that may block, in a way that the schedule cannot follow. */
syscall_filter schedule_pass_in_doubt;

/* Whether nothing else could happen while the thread blocks. */
static inline bool is_alone(void) {
    return roster->member_count == 1 && roster->next_deadline == NEVER;
}

/* births.c. The first needs no token, and finds the member for a process that has just begun. The second gets the token
 * for a thread's first turn. */
struct member *births_find_first(void);
void births_begin(struct thread *thread);
void births_release_parent(struct family *family);
syscall_filter schedule_clone, schedule_exec, schedule_unshare;

/* deaths.c */
syscall_filter schedule_exit, schedule_wait_for_child;
void deaths_await_leaver(void);
void deaths_bury_holder(struct member *holder);
void deaths_bury_absentees(void);
void deaths_note_stop(struct family *family);
void deaths_estrange(struct family *family);
struct member *deaths_find_heir(const struct member *leaver, bool with_family);

/* tracers.c */
/* Whether this ptrace call makes its thread a tracer, which has then stepped aside. */
bool tracers_begin(const struct syscall *call);
void tracers_step_aside(struct thread *thread);

/* signals.c */
syscall_filter schedule_kill, schedule_suspend;

/* Whether the calling thread has a signal to take that it is holding off. Needs no token. */
bool signals_are_waiting(const struct member *member);

/* Has the thread take it that the kernel would choose: `tid`, unless that is 0. */
void signals_announce(const struct family *family, int32_t tid, int number);

/* futexes.c */
syscall_filter schedule_futex;

/* robust.c. The last two need no token. */
syscall_filter schedule_robust_list;
void robust_sign_for_kernel(const struct thread *thread);
void robust_sign_for_program(const struct thread *thread);

/* timeouts.c */
syscall_filter schedule_sleep, schedule_timed_wait, schedule_yield;

/* transfers.c */
syscall_filter schedule_receive, schedule_send, schedule_splice;

/* Makes a call while `fd`, which has those `flags`, does not block. */
long transfers_pass_at_once(struct syscall *call, int fd, long flags);

/* Those of `events` that the descriptor is ready for, with errors. */
int transfers_poll(int fd, int events);

/* The deadline that a socket's own timeout sets for a call that begins now. */
uint64_t transfers_deadline(int fd, int events);

/* meetings.c */
syscall_filter schedule_connect, schedule_listen, schedule_accept, schedule_open, schedule_lock, schedule_message;

/* Whether it is a socket that the run has connected to a server outside. */
bool meetings_has_outside_peer(int fd);

/* polls.c. The first makes any call, through its handler. The second comes after one that has found nothing, and did
 * not wait; of `wait` it uses `call` and `is_inside`, which is NULL for the outside. */
long polls_watch_name(struct syscall *call, syscall_filter *handler);
void polls_note_vain(struct wait *wait);

/* Whether the path leads where every program looks as it starts, and nobody waits for a change. */
bool polls_is_systems(const char *path);

/* ports.c */
syscall_filter schedule_bind, schedule_socket_name;

/* reach.c */
void reach_note_inherited(void);
bool reach_is_inherited(const struct stat *status);
bool reach_is_unnamed_pipe(const struct stat *status);

/* Whether only the run can make it ready. */
bool reach_is_inside(int fd);

/* timers.c */
syscall_filter schedule_alarm, schedule_interval_timer, schedule_timer_create, schedule_timer, schedule_close;
void timers_set_off(struct thread *thread);

/* Sets off those that go by the thread's own work. Returns how much more of it the next one takes, or NEVER. */
uint64_t timers_check_cpu(struct thread *thread);

/* Around the end of a process image. */
void timers_before_leaving(struct thread *thread, bool by_exec);
void timers_after_exec(struct thread *thread);
