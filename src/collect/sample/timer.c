/* Samples with no perf_event. At each tick of a timer, every thread that is running is seized with ptrace, looked at,
 * and let go again. In between nothing is traced, so signals, forks and debuggers work as usual, and a thread that
 * sleeps is never woken. */
#include "collect/sample/source.h"
#include "lib/ticks.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REFRESH_NS = 100000000, EARLY_REFRESH_NS = 4000000, SHORTEST_PERIOD_NS = 100000 /* about what a tick takes */ };

struct timed_thread {
    pid_t key;
    pid_t pid;
    uint64_t seen;         /* the tick at which it was last listed */
    uint64_t stack;        /* of its process, to tell an exec by */
    uint64_t refreshed_ns; /* when its name and code were last read */
    uint64_t paid_ns;      /* how much of its CPU time its samples stand for */
    bool is_seized;
    bool missed_code; /* its last stack led to an address in no known mapping */
};

/* A thread stops only once it has a CPU, so none is waited for: that would cost the ticks of the busiest moments. */
struct seizure {
    struct task_id task; /* as it was; an exec can change it */
    pid_t tid;
    uint64_t tick_ns, stack;
    struct task_turns turns;
    bool shares_cpu;
};

/* A thread that shows as running at this tick. */
struct candidate {
    struct task_id task;
    int cpu;
    uint64_t stack;
    double last_run; /* read only if another has the same CPU */
};

struct timer {
    struct sample_source source;
    struct sample_target target;
    uint64_t period_ns, tick, tick_ns;
    uint64_t due_ns, next_ns;         /* of the next tick, and of the next try at it */
    uint64_t ticks_due, ticks_missed; /* of all threads' CPU time */
    struct timed_thread *threads;     /* stb_ds map */
    struct task_id *tasks;            /* stb_ds arrays */
    struct candidate *candidates;
    struct seizure *seizures;
    uint8_t *stack;
};

/* ---- One thread ---- */

static bool has_ended(struct task_id task) {
    struct task_status status;
    return !procfs_status(task, &status) || status.state == 'Z';
}

/* A thread that is only waiting for a CPU also shows as running, mostly where it wakes or is woken. One that had a CPU
 * stops within the same turn; or, if tally itself took that CPU, it has waited only since the tick. */
static bool was_on_cpu(const struct seizure *seizure, struct task_turns now) {
    enum { SWITCH_NS = 30000 };
    uint64_t since_tick = tally_clock_ns(CLOCK_MONOTONIC) - seizure->tick_ns;
    return now.count == seizure->turns.count ||
           (seizure->shares_cpu && now.waited_ns - seizure->turns.waited_ns < since_tick + SWITCH_NS);
}

/* Ticks are missed while every CPU is busy, so a look stands for the CPU time since the last. After a long gap it says
 * little about that time, and the rest is dropped. A kernel without schedstat gives 0. */
static unsigned samples_due(struct timer *timer, struct timed_thread *thread, uint64_t ran_ns) {
    enum { MOST = 16 };
    if (ran_ns == 0) {
        return 1;
    }
    uint64_t rounded = ran_ns + timer->period_ns / 2;
    thread->paid_ns = MIN(thread->paid_ns, rounded); /* an exec can put another thread under this id */
    uint64_t due = (rounded - thread->paid_ns) / timer->period_ns;
    thread->paid_ns += due * timer->period_ns;
    timer->ticks_due += due;
    timer->ticks_missed += due > 1 ? due - 1 : 0;
    return MIN(due, MOST);
}

static void copy_stack(const struct timer *timer, pid_t tid, struct user_state *user) {
    size_t size = timer->target.options->stack_kib << 10;
    struct iovec local = {timer->stack, size}, remote = {(void *)user->registers[REGISTER_STACK], size};
    ssize_t copied = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    user->stack = timer->stack;
    user->stack_size = copied > 0 ? (size_t)copied : 0;
}

/* Nothing reports new mappings, so they are read again after an exec, for an unknown address, and now and then. */
static void refresh(const struct timer *timer, struct timed_thread *thread, uint64_t stack,
                    const struct sample *sample) {
    struct recorder *recorder = timer->target.recorder;
    bool executed = thread->stack != 0 && thread->stack != stack;
    if (executed) {
        recorder_exec(recorder, thread->pid);
    }
    if (executed || sample->time - thread->refreshed_ns > (thread->missed_code ? EARLY_REFRESH_NS : REFRESH_NS) ||
        !recorder_has_code_at(recorder, thread->pid, sample->address)) {
        recorder_adopt(recorder, sample->task, true);
        thread->refreshed_ns = sample->time;
    }
    thread->stack = stack;
}

static void seize(struct timer *timer, const struct candidate *candidate) {
    struct timed_thread *thread = hmgetp(timer->threads, candidate->task.tid);
    struct task_id task = candidate->task;
    const struct seizure seizure = {task,
                                    task.tid,
                                    timer->tick_ns,
                                    candidate->stack,
                                    procfs_turns(task),
                                    .shares_cpu = candidate->cpu == sched_getcpu()};
    if (ptrace(PTRACE_SEIZE, task.tid, NULL, NULL) == 0) {
        ptrace(PTRACE_INTERRUPT, task.tid, NULL, NULL);
        arrput(timer->seizures, seizure);
        thread->is_seized = true;
    } else if (errno == EPERM && !has_ended(task)) {
        profile_incomplete(timer->target.profile, "some threads could not be sampled: they are another user's, or are "
                                                  "being debugged, or ptrace is forbidden");
    }
}

/* Lets the thread go, with the signal that stopped it if one came first. False if it has been killed meanwhile. */
static bool sample_stopped(struct timer *timer, const struct seizure *seizure, int stop) {
    struct timed_thread *thread = hmgetp_null(timer->threads, seizure->tid);
    struct sample sample = {.task = seizure->task, .time = seizure->tick_ns};
    struct user_state user = {0};
    struct task_turns turns = procfs_turns(seizure->task);
    bool counts = thread != NULL && registers_of_thread(user.registers, seizure->tid) && was_on_cpu(seizure, turns);
    if (counts) {
        sample.address = user.registers[REGISTER_PC];
        if (timer->target.options->calls) {
            copy_stack(timer, seizure->tid, &user);
            sample.user = &user;
        }
        refresh(timer, thread, seizure->stack, &sample);
    }
    intptr_t signal = stop >> 16 == 0 ? WSTOPSIG(stop) : 0;
    bool released = ptrace(PTRACE_DETACH, seizure->tid, NULL, (void *)signal) == 0;
    for (unsigned due = counts ? samples_due(timer, thread, turns.ran_ns) : 0; due > 0; due--) {
        recorder_add(timer->target.recorder, &sample);
        thread->missed_code = recorder_missed_code(timer->target.recorder);
    }
    return released;
}

/* Returns whether tally is done with the thread. The end of tally's own child is left for the launcher. */
static bool settle(struct timer *timer, struct seizure *seizure) {
    siginfo_t report = {0};
    if (waitid(P_PID, seizure->tid, &report, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
        bool is_gone = seizure->tid == seizure->task.pid;
        seizure->tid = seizure->task.pid; /* it was in an exec, which gives it the main thread's id */
        return is_gone;
    }
    bool is_launched = seizure->tid == timer->target.pid && !timer->target.is_running;
    if (report.si_pid == 0) {
        /* A main thread that ends before the others reports nothing until they have. */
        return seizure->tid == timer->target.pid && timer->tick_ns > seizure->tick_ns &&
               has_ended((struct task_id){seizure->tid, seizure->tid});
    }
    int status = 0;
    if (report.si_code == CLD_TRAPPED || !is_launched) {
        waitpid(seizure->tid, &status, __WALL);
    }
    return !WIFSTOPPED(status) || sample_stopped(timer, seizure, status);
}

/* ---- All of them ---- */

static void visit_listed(struct timer *timer, size_t first) {
    for (size_t i = first; i < arrlenu(timer->tasks); i++) {
        struct task_id task = timer->tasks[i];
        if (hmgeti(timer->threads, task.tid) < 0) {
            uint64_t before = timer->tick == 1 ? procfs_turns(task).ran_ns : 0;
            hmputs(timer->threads, ((struct timed_thread){.key = task.tid, .pid = task.pid, .paid_ns = before}));
        }
        struct timed_thread *thread = hmgetp(timer->threads, task.tid);
        struct task_status status;
        if (thread->seen != timer->tick && !thread->is_seized && procfs_status(task, &status) && status.state == 'R' &&
            status.stack != 0) {
            arrput(timer->candidates, ((struct candidate){task, status.cpu, status.stack}));
        }
        thread->seen = timer->tick;
    }
}

static void list_candidates(struct timer *timer) {
    timer->tick++;
    arrclear(timer->candidates);
    arrclear(timer->tasks);
    procfs_list_tasks(timer->target.pid, &timer->tasks);
    visit_listed(timer, 0);
    /* One that was not listed has ended, or else has lost its parent. */
    for (ptrdiff_t i = hmlen(timer->threads) - 1; i >= 0; i--) {
        struct timed_thread thread = timer->threads[i];
        size_t listed = arrlenu(timer->tasks);
        if (thread.seen != timer->tick) {
            procfs_list_tasks(thread.pid, &timer->tasks);
            visit_listed(timer, listed);
        }
        if (timer->threads[i].seen != timer->tick) {
            recorder_exit(timer->target.recorder, (struct task_id){thread.pid, thread.key});
            (void)hmdel(timer->threads, thread.key);
        }
    }
}

static int by_cpu(const void *left, const void *right) {
    return ORDER(((const struct candidate *)left)->cpu, ((const struct candidate *)right)->cpu);
}

/* Of the threads of one CPU, only the last to have run can have had it. The others wait, mostly in a lock. */
static void seize_latest(struct timer *timer, struct candidate *rivals, size_t count) {
    double latest = 0;
    for (size_t i = 0; count > 1 && i < count; i++) {
        rivals[i].last_run = procfs_last_run(rivals[i].task);
        latest = MAX(latest, rivals[i].last_run);
    }
    for (size_t i = 0; i < count; i++) {
        if (rivals[i].last_run == latest) {
            seize(timer, &rivals[i]);
        }
    }
}

static void seize_all(struct timer *timer) {
    list_candidates(timer);
    struct candidate *candidates = timer->candidates;
    arrsort(candidates, by_cpu);
    for (size_t first = 0, end = 0; first < arrlenu(candidates); first = end) {
        while (end < arrlenu(candidates) && candidates[end].cpu == candidates[first].cpu) {
            end++;
        }
        seize_latest(timer, &candidates[first], end - first);
    }
}

/* Returns whether the main thread is still seized. */
static bool settle_all(struct timer *timer) {
    bool holds_main = false;
    for (size_t i = arrlenu(timer->seizures); i-- > 0;) {
        if (!settle(timer, &timer->seizures[i])) {
            holds_main |= timer->seizures[i].tid == timer->target.pid;
            continue;
        }
        struct timed_thread *thread = hmgetp_null(timer->threads, timer->seizures[i].task.tid);
        if (thread != NULL) {
            thread->is_seized = false;
        }
        arrdelswap(timer->seizures, i);
    }
    return holds_main;
}

/* If tally had to wait for a CPU, it got one when some thread blocked or woke another, and would see only such places.
 * So it tries again shortly, for up to a period. A tick that is missed is dropped, and the program always gets half a
 * period to itself. */
static void tick_if_due(struct timer *timer) {
    enum { LATE_NS = 120000, RETRY_NS = 100000 };
    uint64_t now = tally_clock_ns(CLOCK_MONOTONIC);
    if (now < timer->next_ns) {
        return;
    }
    if (now > timer->next_ns + LATE_NS && now < timer->due_ns + timer->period_ns) {
        timer->next_ns = now + RETRY_NS;
        return;
    }
    timer->tick_ns = now;
    seize_all(timer);
    timer->due_ns = MAX(timer->due_ns + timer->period_ns, tally_clock_ns(CLOCK_MONOTONIC) + timer->period_ns / 2);
    timer->next_ns = timer->due_ns;
}

static struct timespec until_next_tick(const struct timer *timer) {
    uint64_t now = tally_clock_ns(CLOCK_MONOTONIC), pause = timer->next_ns > now ? timer->next_ns - now : 0;
    return (struct timespec){pause / 1000000000, pause % 1000000000};
}

static void await_stop(struct timespec longest) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigtimedwait(&child_signal, NULL, &longest);
}

/* Does not return while the main thread is seized, or the launcher would take its stop for job control. */
static void pump(struct sample_source *source, int fd) {
    struct timer *timer = (struct timer *)source;
    struct timespec pause = until_next_tick(timer);
    if (arrlenu(timer->seizures) == 0) {
        ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, &pause, NULL);
    } else {
        await_stop(pause);
    }
    for (tick_if_due(timer); settle_all(timer); tick_if_due(timer)) {
        await_stop(until_next_tick(timer));
    }
}

/* Ticks are missed when every CPU is busy, which is not at random: a parallel collector, say, loses most of its own. */
static void state_error(const struct timer *timer) {
    double missed = timer->ticks_due != 0 ? 100 * (double)timer->ticks_missed / (double)timer->ticks_due : 0;
    if (missed >= 1) {
        profile_remark(timer->target.profile, REMARK_NOTE,
                       "The timer missed %.0f%% of its ticks, whose time went to the code that it saw next. So a share "
                       "may be off by that many more points, with parallel code reading too low.",
                       missed);
    }
}

static void finish(struct sample_source *source) {
    enum { PATIENCE_MS = 100 }; /* after which tally's own exit will let them go */
    struct timer *timer = (struct timer *)source;
    for (int waited = 0; arrlenu(timer->seizures) > 0 && waited < PATIENCE_MS; waited++) {
        usleep(1000);
        settle_all(timer);
    }
    state_error(timer);
    arrfree(timer->candidates);
    arrfree(timer->seizures);
    hmfree(timer->threads);
    arrfree(timer->tasks);
    free(timer->stack);
    free(timer);
}

/* Opening a process's memory takes the same right as tracing it, and disturbs nothing. */
static bool may_trace(pid_t pid, struct error *error) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", procfs_live_thread(pid).tid);
    FILE *memory = fopen(path, "re");
    bool allowed =
        memory != NULL && fclose(memory) == 0 && ptrace(PTRACE_PEEKUSER, pid, NULL, NULL) != 0 && errno == ESRCH;
    return allowed || fail(error,
                           "ptrace of process %d is not permitted; run as its user with "
                           "kernel.yama.ptrace_scope=0, or with CAP_SYS_PTRACE",
                           pid);
}

/* Since Linux 6.12, a thread that asks for short turns gets them at once. Ticks are then on time even when the program
 * keeps every CPU busy. The structure is sched_setattr(2)'s, which glibc does not declare. */
static void ask_for_short_turns(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } wish = {.size = sizeof wish, .nice = getpriority(PRIO_PROCESS, 0), .runtime_ns = 100000};
    if (sched_getscheduler(0) == SCHED_OTHER) {
        syscall(SYS_sched_setattr, 0, &wish, 0);
    }
}

struct sample_source *sample_timer_open(const struct sample_target *target, struct error *error) {
    const struct sample_options *options = target->options;
    if (!may_trace(target->pid, error)) {
        return NULL;
    }
    ask_for_short_turns();
    struct timer *timer = xcalloc(1, sizeof *timer);
    timer->source = (struct sample_source){pump, finish};
    timer->target = *target;
    timer->period_ns = options->period != 0 ? options->period : 1000000000 / options->frequency;
    timer->period_ns = timer->period_ns > SHORTEST_PERIOD_NS ? timer->period_ns : SHORTEST_PERIOD_NS;
    timer->next_ns = timer->due_ns = tally_clock_ns(CLOCK_MONOTONIC) + timer->period_ns / 2;
    timer->stack = xcalloc(options->stack_kib, 1 << 10);
    profile_add_event(target->profile, "timer", SOURCE_SAMPLED);
    arrlast(target->profile->events).unit = "samples";
    arrlast(target->profile->events).period = timer->period_ns;
    profile_remark(target->profile, REMARK_NOTE, "The timer charges time in the kernel to the code that called it.");
    return &timer->source;
}
