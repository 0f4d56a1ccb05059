/* Samples with no perf_event. At each tick of a timer, every thread that is running is seized with ptrace, looked at,
 * and let go again. In between nothing is traced, so signals, forks and debuggers work as usual, and a thread that
 * sleeps is never woken. */
#include "collect/sample_source.h"
#include "lib/ticks.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REFRESH_NS = 100000000, PATIENCE_NS = 10000000 };

struct timed_thread {
    pid_t key;
    pid_t pid;
    uint64_t seen;         /* the tick at which it was last listed */
    uint64_t stack;        /* of its process, to tell an exec by */
    uint64_t refreshed_ns; /* when its name and code were last read */
};

struct timer {
    struct sample_source source;
    struct sample_target target;
    uint64_t period_ns, next_ns, tick;
    uint64_t awake_ns;            /* when tally last took a CPU */
    struct timed_thread *threads; /* stb_ds map */
    struct task_id *tasks;        /* stb_ds array */
    uint8_t *stack;
};

/* ---- One thread ---- */

static bool has_ended(struct task_id task) {
    struct task_status status;
    return !procfs_status(task, &status) || status.state == 'Z';
}

/* Returns the status of the seized thread's stop, or 0 if it ended instead. The end of tally's own child is left for
 * the launcher. A blocking wait could last for ever, on a main thread that has ended before the others. */
static int await_stop(struct timer *timer, struct task_id *task) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    for (bool ended = false;;) {
        siginfo_t report = {0};
        if (waitid(P_PID, task->tid, &report, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
            if (task->tid == task->pid) {
                return 0;
            }
            task->tid = task->pid; /* it was in an exec, which gives it the main thread's id */
        } else if (report.si_pid != 0) {
            int status = 0;
            if (report.si_code == CLD_TRAPPED || task->tid != timer->target.pid || timer->target.is_running) {
                waitpid(task->tid, &status, __WALL);
            }
            return WIFSTOPPED(status) ? status : 0;
        } else if (ended) {
            return 0;
        } else {
            ended =
                sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_nsec = PATIENCE_NS}) < 0 && has_ended(*task);
            timer->awake_ns = tally_clock_ns(CLOCK_MONOTONIC);
        }
    }
}

/* A thread that is only waiting for a CPU also shows as running, mostly where it wakes or is woken. One that had a CPU
 * stops within the same turn; or, if tally itself took that CPU, it has waited no longer than tally has been awake. */
static bool was_on_cpu(struct task_turns before, struct task_turns after, bool shares_cpu, uint64_t awake_for_ns) {
    enum { SWITCH_NS = 30000 };
    return after.count == before.count || (shares_cpu && after.waited_ns - before.waited_ns < awake_for_ns + SWITCH_NS);
}

static void read_registers(const struct user_regs_struct *from, struct user_state *user) {
    *user = (struct user_state){.registers = {from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
                                              from->rbp, from->rsp, from->r8, from->r9, from->r10, from->r11, from->r12,
                                              from->r13, from->r14, from->r15, from->rip}};
}

static void copy_stack(const struct timer *timer, pid_t tid, struct user_state *user) {
    size_t size = timer->target.options->stack_kib << 10;
    struct iovec local = {timer->stack, size}, remote = {(void *)user->registers[REGISTER_RSP], size};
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
    if (executed || sample->time - thread->refreshed_ns > REFRESH_NS ||
        !recorder_has_code_at(recorder, thread->pid, sample->address)) {
        recorder_adopt(recorder, sample->task, true);
        thread->refreshed_ns = sample->time;
    }
    thread->stack = stack;
}

/* Returns the status of the thread's stop, or 0 if it could not be stopped. */
static int stop_thread(struct timer *timer, struct task_id *task) {
    if (ptrace(PTRACE_SEIZE, task->tid, NULL, NULL) == 0) {
        ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
        return await_stop(timer, task);
    }
    if (errno == EPERM && !has_ended(*task)) {
        profile_incomplete(timer->target.profile, "some threads could not be sampled: they are another user's, or are "
                                                  "being debugged, or ptrace is forbidden");
    }
    return 0;
}

/* If a signal stopped it first, that signal is passed on. If it has been killed meanwhile, it must be waited for. */
static void release_thread(struct timer *timer, struct task_id task, int stop) {
    intptr_t signal = stop >> 16 == 0 ? WSTOPSIG(stop) : 0;
    if (ptrace(PTRACE_DETACH, task.tid, NULL, (void *)signal) != 0) {
        await_stop(timer, &task);
    }
}

static void take_sample(struct timer *timer, struct timed_thread *thread, const struct task_status *status) {
    struct sample sample = {.task = {thread->pid, thread->key}, .time = timer->awake_ns};
    bool shares_cpu = status->cpu == sched_getcpu();
    struct task_turns before = procfs_turns(sample.task);
    int stop = stop_thread(timer, &sample.task);
    if (stop == 0) {
        return;
    }
    uint64_t awake_for_ns = tally_clock_ns(CLOCK_MONOTONIC) - sample.time;
    struct user_regs_struct registers;
    struct user_state user;
    bool counts = ptrace(PTRACE_GETREGS, sample.task.tid, NULL, &registers) == 0 &&
                  was_on_cpu(before, procfs_turns(sample.task), shares_cpu, awake_for_ns);
    if (counts) {
        read_registers(&registers, &user);
        sample.address = registers.rip;
        if (timer->target.options->calls) {
            copy_stack(timer, sample.task.tid, &user);
            sample.user = &user;
        }
        refresh(timer, thread, status->stack, &sample);
    }
    release_thread(timer, sample.task, stop);
    if (counts) {
        recorder_add(timer->target.recorder, &sample);
    }
}

/* ---- All of them ---- */

static void visit_listed(struct timer *timer, size_t first) {
    for (size_t i = first; i < arrlenu(timer->tasks); i++) {
        struct task_id task = timer->tasks[i];
        if (hmgeti(timer->threads, task.tid) < 0) {
            hmputs(timer->threads, ((struct timed_thread){.key = task.tid, .pid = task.pid}));
        }
        struct timed_thread *thread = hmgetp(timer->threads, task.tid);
        struct task_status status;
        if (thread->seen != timer->tick && procfs_status(task, &status) && status.state == 'R' && status.stack != 0) {
            take_sample(timer, thread, &status);
        }
        thread->seen = timer->tick;
    }
}

static void sample_all(struct timer *timer) {
    timer->tick++;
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

static void pump(struct sample_source *source, int fd) {
    struct timer *timer = (struct timer *)source;
    uint64_t now = tally_clock_ns(CLOCK_MONOTONIC);
    if (now < timer->next_ns) {
        uint64_t pause = timer->next_ns - now;
        ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
              &(struct timespec){pause / 1000000000, pause % 1000000000}, NULL);
        return;
    }
    timer->awake_ns = now;
    sample_all(timer);
    /* A tick that is missed is dropped, and the program always gets half a period to itself. */
    uint64_t earliest = tally_clock_ns(CLOCK_MONOTONIC) + timer->period_ns / 2;
    timer->next_ns = timer->next_ns + timer->period_ns > earliest ? timer->next_ns + timer->period_ns : earliest;
}

static void finish(struct sample_source *source) {
    struct timer *timer = (struct timer *)source;
    hmfree(timer->threads);
    arrfree(timer->tasks);
    free(timer->stack);
    free(timer);
}

/* Opening a process's memory takes the same right as tracing it, and disturbs nothing. */
static bool may_trace(pid_t pid, struct error *error) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    FILE *memory = fopen(path, "re");
    bool allowed =
        memory != NULL && fclose(memory) == 0 && ptrace(PTRACE_GETREGS, pid, NULL, NULL) != 0 && errno == ESRCH;
    return allowed || fail(error,
                           "ptrace of process %d is not permitted; run as its user with "
                           "kernel.yama.ptrace_scope=0, or with CAP_SYS_PTRACE",
                           pid);
}

struct sample_source *sample_timer_open(const struct sample_target *target, struct error *error) {
    const struct sample_options *options = target->options;
    if (!may_trace(target->pid, error)) {
        return NULL;
    }
    struct timer *timer = xcalloc(1, sizeof *timer);
    timer->source = (struct sample_source){pump, finish};
    timer->target = *target;
    timer->period_ns = options->period != 0 ? options->period : 1000000000 / options->frequency;
    timer->next_ns = tally_clock_ns(CLOCK_MONOTONIC) + timer->period_ns / 2;
    timer->stack = xcalloc(options->stack_kib, 1 << 10);
    profile_add_event(target->profile, "timer", SOURCE_SAMPLED);
    arrlast(target->profile->events).unit = "samples";
    arrlast(target->profile->events).period = timer->period_ns;
    profile_remark(target->profile, REMARK_NOTE, "The timer charges time in the kernel to the code that called it.");
    return &timer->source;
}
