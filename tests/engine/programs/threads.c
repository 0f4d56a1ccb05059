#include "cases.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *do_work(void *rounds) {
    work((long)rounds);
    return NULL;
}

STRESS_CASE(eight_threads_in_one_loop) {
    pthread_t threads[8];
    for (size_t i = 0; i < LENGTH(threads); i++) {
        threads[i] = start_thread(do_work, (void *)(1000000 / SLOWNESS + i));
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        join(threads[i]);
    }
}

static pthread_barrier_t barrier;

static void *work_between_barriers(void *rounds) {
    pthread_barrier_wait(&barrier);
    spin((long)rounds);
    pthread_barrier_wait(&barrier);
    return NULL;
}

STRESS_CASE(hundreds_of_threads_at_once) {
    pthread_t threads[300];
    pthread_barrier_init(&barrier, NULL, LENGTH(threads));
    for (size_t i = 0; i < LENGTH(threads); i++) {
        threads[i] = start_thread(work_between_barriers, (void *)500);
    }
    for (size_t i = 0; i < LENGTH(threads); i++) {
        join(threads[i]);
    }
    expect_spins(LENGTH(threads), 500);
}

static void *spin_briefly(void *unused) {
    spin(50);
    return unused;
}

static void run_short_threads(int count) {
    for (int i = 0; i < count; i += 2) {
        pthread_t threads[] = {start_thread(spin_briefly, NULL), start_thread(spin_briefly, NULL)};
        join(threads[0]);
        join(threads[1]);
    }
    expect_spins(count, 50);
}

STRESS_CASE(ten_thousand_short_threads_in_flat_memory) {
    run_short_threads(1024 / SLOWNESS);
    long before = resident_kib(getpid());
    run_short_threads(8976 / SLOWNESS);
    /* The report lists each thread, which takes some bytes; a leaked page each would be 36,000 KiB. */
    CHECK(resident_kib(getpid()) - before < 4000);
}

static _Atomic int turn;

static void *take_turns(void *parity) {
    for (int i = (int)(long)parity; i < 20; i += 2) {
        while (turn != i) {
        }
        turn++;
    }
    return NULL;
}

STRESS_CASE(threads_that_wait_without_system_calls) {
    pthread_t thread = start_thread(take_turns, (void *)1);
    take_turns(NULL);
    join(thread);
    CHECK_EQUAL(turn, 20);
}

static int raw_thread(void *own_storage) {
    void *base = __builtin_thread_pointer();
    spin(1000);
    turn = base == own_storage;
    return 0;
}

STRESS_CASE(clone_sets_and_clears_thread_ids) {
    enum { THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS };
    static void *storage[16] = {storage};
    for (int i = 0; i < 100; i++, turn = 0) {
        volatile int alive = 0;
        uint8_t *stack = map_pages(1, RW);
        int flags = THREAD | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
        int id = clone(raw_thread, stack + PAGE, flags, storage, &alive, storage, &alive);
        CHECK(id > 0);
        while (alive) {
            syscall(SYS_futex, &alive, FUTEX_WAIT, id, NULL);
        }
        CHECK(turn == 1 && munmap(stack, PAGE) == 0);
    }
    expect_spins(100, 1000);
}

static void *die_holding(void *mutex) {
    CHECK(pthread_mutex_lock(mutex) == 0);
    return NULL;
}

CASE(a_robust_mutex_learns_of_its_owners_end) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t mutex;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
    join(start_thread(die_holding, &mutex));
    CHECK_EQUAL(pthread_mutex_lock(&mutex), EOWNERDEAD);
    CHECK(pthread_mutex_consistent(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
}

CASE(rseq_works_or_is_absent) {
    static struct rseq area;
    CHECK_EQUAL(syscall(SYS_rseq, &area, sizeof area, 0, RSEQ_SIG), -1);
    CHECK_EQUAL(errno, __rseq_size ? EINVAL : ENOSYS);
    CHECK(sched_getcpu() >= 0);
}

static void *outlive(void *main_thread) {
    join((pthread_t)main_thread);
    return do_work((void *)5000);
}

CASE(the_main_thread_ends_first) {
    work(1000);
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

static void *run_forever(void *unused) {
    turn++;
    while (turn) {
    }
    return unused;
}

static void start_endless_threads(void) {
    start_thread(run_forever, NULL);
    start_thread(run_forever, NULL);
    while (turn < 2) {
        sched_yield();
    }
}

STRESS_CASE(exit_while_threads_run) {
    start_endless_threads();
    work(1000);
}

static void *exec_again(void *unused) {
    work(1000);
    CHECK(execl(arguments[0], arguments[0], arguments[1], "again", NULL) == 0);
    return unused;
}

STRESS_CASE(exec_from_a_thread) {
    if (!arguments[2]) {
        start_endless_threads();
        join(start_thread(exec_again, NULL));
    }
    CHECK_EQUAL(gettid(), getpid());
    join(start_thread(do_work, (void *)2000));
}

static void *keep_the_engine_busy(void *unused) {
    uint8_t *code = map_pages(1, RW);
    for (int step = 0; !turn; step++) {
        CHECK(mprotect(code, PAGE, RW) == 0);
        write_adder(code, step);
        CHECK(mprotect(code, PAGE, RX) == 0);
        check_adder(code, step, 2);
    }
    return unused;
}

static void work_in_a_thread(void) {
    join(start_thread(do_work, (void *)500));
}

STRESS_CASE(fork_while_another_thread_translates) {
    pthread_t thread = start_thread(keep_the_engine_busy, NULL);
    for (int i = 0; i < 30; i++) {
        CHECK_EQUAL(in_child(work_in_a_thread), 0);
    }
    turn = 1;
    join(thread);
}

static void *fork_here(void *unused) {
    work(700);
    CHECK_EQUAL(in_child(work_in_a_thread), 0);
    return unused;
}

CASE(fork_from_a_thread) {
    work(300);
    join(start_thread(fork_here, NULL));
}

static void *spin_until_told(void *unused) {
    long calls = 0;
    for (; !turn; calls++) {
        spin(2000);
    }
    expect_spins(calls, 2000);
    return unused;
}

static void *sleep_until_told(void *channel) {
    char byte = 0;
    CHECK_EQUAL(raw_call(SYS_read, *(int *)channel, (long)&byte, 1, 0, 0), 1);
    expect("raw_call", "instructions", 9);
    return NULL;
}

static void *flood(void *unused) {
    flood_cache();
    flood_cache();
    return unused;
}

STRESS_CASE(threads_run_and_sleep_through_flushes) {
    int channel[2];
    CHECK(pipe(channel) == 0);
    pthread_t sleeper = start_thread(sleep_until_told, channel);
    pthread_t spinner = start_thread(spin_until_told, NULL);
    pthread_t flooder = start_thread(flood, NULL);
    flood(NULL);
    join(flooder);
    turn = 1;
    CHECK(write(channel[1], "x", 1) == 1);
    join(sleeper);
    join(spinner);
}
