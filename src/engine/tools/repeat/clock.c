#include "engine/tools/repeat/clock.h"

#include "engine/core/fuel.h"
#include "engine/jit/block.h"
#include "engine/record/path.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <sys/resource.h>
#include <sys/times.h>
#include <sys/timex.h>

enum {
    READ_NS = 1000,
    /* Work must move the clock, or a benchmark that doubles its rounds until they take a second would never end. It
     * does so in large steps, so that a small change to a program seldom changes the times that it sees. */
    QUANTUM = 1 << 28,
    /* On a schedule all work moves the clock. A harness that sizes its rounds by that times several such stretches. */
    LONG_STRETCH = 1 << 20,
    TELLING_STRETCHES = 3,
    TIMES_HZ = 100,
    LOADER_TIME_STAMPS = 16, /* glibc's loader times itself in every process, with fewer readings than this */
};

/* The instructions before a path's last block. thread_events is too slow to call so often. This cannot be
 * kept by counter, because a counter that waits in a pool changes its meaning. */
static uint32_t lead_in(uint32_t path) {
    return *ARRAY_AT(&repeat.lead_ins, uint32_t, path);
}

static uint64_t instructions_of(const struct thread *thread) {
    repeat.lead_ins.count = repeat.renewals == ledger.renewals ? repeat.lead_ins.count : 0;
    repeat.renewals = ledger.renewals;
    while (repeat.lead_ins.count < ledger.tables[TABLE_PATHS].count) {
        uint32_t parent = path_row(repeat.lead_ins.count)->parent;
        uint32_t length = parent != NONE ? lead_in(parent) + block_row(path_row(parent)->block)->instructions : 0;
        *ARRAY_PUSH(&repeat.lead_ins, uint32_t) = length;
    }
    const struct counts_counter *rows = LEDGER_ROWS(COUNTERS, counter);
    uint64_t sum = 0;
    for (uint32_t number = thread->banks; number != NONE; number = bank_at(number)->next) {
        const struct bank *bank = bank_at(number);
        for (uint32_t i = 0; i < ledger.tables[TABLE_COUNTERS].count; i++) {
            if (bank->scratch->counters[i] != 0 && rows[i].event == COUNTS_RUNS) {
                sum += bank->scratch->counters[i] * (lead_in(rows[i].path) + rows[i].instructions);
            }
        }
        sum += bank->folded[EVENT_INSTRUCTIONS] - bank->claimed[EVENT_INSTRUCTIONS];
    }
    return sum;
}

/* Real time only spares sums that cannot find a new quantum, so it has no part in the result. */
static uint64_t time_worked(struct thread *thread) {
    struct repeat_thread *own = repeat_thread(thread);
    if (arch_ticks() < own->recount_at) {
        return 0;
    }
    uint64_t instructions = instructions_of(thread);
    uint64_t quantum = QUANTUM >> ledger.settings.repeat.clock_shift;
    uint64_t quanta = instructions / quantum - own->quanta;
    own->quanta += quanta;
    own->recount_at = arch_ticks() + (quantum - instructions % quantum) / arch.most_per_tick;
    if (quanta != 0) {
        repeat.run->work_took_time = true;
    }
    return quanta * (QUANTUM / INSTRUCTIONS_PER_NS);
}

void clock_reach(uint64_t *clock, uint64_t time) {
    uint64_t seen = __atomic_load_n(clock, __ATOMIC_RELAXED);
    while (seen < time && !__atomic_compare_exchange_n(clock, &seen, time, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

void clock_expire(uint64_t deadline) {
    clock_reach(&repeat.run->slept_until, deadline);
}

void clock_charge(struct thread *thread, uint64_t time) {
    repeat_thread(thread)->task->thread_cpu += time;
    repeat_thread(thread)->process->process_cpu += time;
}

static uint64_t read_scheduled(struct thread *thread, uint64_t cost) {
    return repeat_thread(thread)->process->now = core.clock.read(thread, cost);
}

static uint64_t read_locked(struct thread *thread) {
    if (thread->is_scheduled) {
        return read_scheduled(thread, READ_NS);
    }
    struct task *leader = repeat_thread(thread)->process;
    uint64_t spent = ((uint64_t)READ_NS << ledger.settings.repeat.clock_shift) + time_worked(thread);
    clock_charge(thread, spent);
    uint64_t now = __atomic_add_fetch(&leader->now, spent, __ATOMIC_RELAXED);
    timers_check();
    uint64_t slept_until = repeat.run->slept_until;
    if (now <= slept_until) {
        now = slept_until + READ_NS;
        clock_reach(&leader->now, now);
    }
    return now;
}

uint64_t clock_read(struct thread *thread) {
    engine_lock();
    uint64_t now = read_locked(thread);
    engine_unlock();
    return now;
}

uint64_t clock_peek(struct thread *thread) {
    engine_lock();
    timers_check();
    engine_unlock();
    uint64_t now = repeat_thread(thread)->process->now;
    uint64_t slept_until = repeat.run->slept_until;
    return now > slept_until ? now : slept_until;
}

/* For a reading that the program gets to see. */
static void log_reading(struct thread *thread) {
    struct repeat_thread *own = repeat_thread(thread);
    __atomic_add_fetch(&repeat.run->log.clock_readings, 1, __ATOMIC_RELAXED);
    if (thread->is_scheduled) {
        own->stretches += own->read_at != 0 && fuel_used(thread) - own->read_at >= LONG_STRETCH;
        own->read_at = fuel_used(thread);
        repeat.run->work_took_time |= own->stretches >= TELLING_STRETCHES || own->read_at >= QUANTUM;
    }
    if (repeat.run->work_took_time) {
        repeat.run->log.saw_work_take_time = true;
    }
}

uint64_t repeat_time_stamp(struct cpu_state *cpu) {
    struct thread *thread = thread_of(cpu);
    uint64_t now = read_locked(thread);
    if (++repeat.time_stamps > LOADER_TIME_STAMPS || repeat_thread(thread)->quanta != 0 ||
        (thread->is_scheduled && fuel_used(thread) >= QUANTUM)) {
        log_reading(thread);
    }
    return START_UPTIME + now;
}

clockid_t clock_real_id(clockid_t id) {
    bool has_pid = id < 0 && clock_counts_cpu(id);
    return has_pid
               ? (clockid_t)(~(uint32_t)id_to_real(~(id >> CLOCK_ID_SHIFT)) << CLOCK_ID_SHIFT | (id & CLOCK_ID_KIND))
               : id;
}

static uint64_t cpu_time(const struct thread *thread, clockid_t id) {
    bool of_thread = clock_is_of_thread(id);
    const struct task *task = id < 0 ? task_find(~(id >> CLOCK_ID_SHIFT)) : NULL;
    task = task != NULL ? task : of_thread ? repeat_thread(thread)->task : repeat_thread(thread)->process;
    return of_thread ? task->thread_cpu : task->process_cpu;
}

static uint64_t shown_by(const struct thread *thread, clockid_t id) {
    bool is_date = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_REALTIME_ALARM || id == CLOCK_TAI;
    return clock_counts_cpu(id) ? cpu_time(thread, id)
                                : (is_date ? START_DATE : START_UPTIME) + repeat_thread(thread)->process->now;
}

uint64_t clock_until(struct thread *thread, clockid_t id, uint64_t time) {
    if (thread->is_scheduled) {
        read_scheduled(thread, 0);
    }
    uint64_t now = shown_by(thread, id);
    return time > now ? time - now : 0;
}

static uint64_t read_as(struct thread *thread, clockid_t id) {
    clock_read(thread);
    log_reading(thread);
    return shown_by(thread, id);
}

/* 0, or the kernel's reason why there is no such clock. */
static long check_id(clockid_t id) {
    return id >= CLOCK_REALTIME && id <= CLOCK_BOOTTIME ? 0 : sys(SYS_clock_getres, clock_real_id(id), 0);
}

long repeat_clock_gettime(struct syscall *call) {
    clockid_t id = (clockid_t)call->arguments[0];
    long result = check_id(id);
    struct timespec now = time_to_timespec(read_as(call->thread, id));
    return result != 0 ? result : repeat_answer(0, call->arguments[1], &now, sizeof now);
}

long repeat_clock_getres(struct syscall *call) {
    long result = check_id((clockid_t)call->arguments[0]);
    struct timespec step = {.tv_nsec = 1};
    return result != 0 || call->arguments[1] == 0 ? result : repeat_answer(0, call->arguments[1], &step, sizeof step);
}

long repeat_gettimeofday(struct syscall *call) {
    struct timeval now = time_to_timeval(read_as(call->thread, CLOCK_REALTIME));
    int zone[2] = {0};
    long result = call->arguments[0] != 0 ? repeat_answer(0, call->arguments[0], &now, sizeof now) : 0;
    return call->arguments[1] != 0 ? repeat_answer(result, call->arguments[1], zone, sizeof zone) : result;
}

long repeat_time(struct syscall *call) {
    long now = (long)(read_as(call->thread, CLOCK_REALTIME) / SECOND);
    return call->arguments[0] != 0 ? repeat_answer(now, call->arguments[0], &now, sizeof now) : now;
}

/* The new time would come from the simulated one, and be set for the whole machine. */
long repeat_set_clock(struct syscall *call) {
    (void)call;
    return -EPERM;
}

long repeat_adjust_clock(struct syscall *call) {
    unsigned modes = 0;
    repeat_fetch(&modes, call->arguments[call->number == SYS_clock_adjtime], sizeof modes);
    return modes == 0 || modes == ADJ_OFFSET_SS_READ ? syscall_pass(call) : -EPERM;
}

long repeat_times(struct syscall *call) {
    const uint64_t tick = SECOND / TIMES_HZ;
    const struct task *leader = repeat_thread(call->thread)->process;
    long now = (long)(read_as(call->thread, CLOCK_MONOTONIC) / tick);
    struct tms times = {.tms_utime = leader->process_cpu / tick, .tms_cutime = leader->children_cpu / tick};
    return call->arguments[0] != 0 ? repeat_answer(now, call->arguments[0], &times, sizeof times) : now;
}

long clock_write_usage(uint64_t address, uint64_t used) {
    return repeat_answer(0, address, &(struct rusage){.ru_utime = time_to_timeval(used)}, sizeof(struct rusage));
}

long repeat_getrusage(struct syscall *call) {
    switch ((int)call->arguments[0]) {
    case RUSAGE_SELF:
        return clock_write_usage(call->arguments[1], read_as(call->thread, CLOCK_PROCESS_CPUTIME_ID));
    case RUSAGE_THREAD:
        return clock_write_usage(call->arguments[1], read_as(call->thread, CLOCK_THREAD_CPUTIME_ID));
    case RUSAGE_CHILDREN:
        return clock_write_usage(call->arguments[1], repeat_thread(call->thread)->process->children_cpu);
    default:
        return -EINVAL;
    }
}
