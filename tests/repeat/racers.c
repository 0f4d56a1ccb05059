/* Makes up a racing program from a seed, and runs it. Threads in several processes each take random steps, and leave a
 * trail in shared memory. It prints a hash of that trail, which tells schedules apart, and fails if a lock has let two
 * in at once or something that was sent has been lost. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_PROCESSES = 3, MOST_THREADS = 4, ROUNDS = 4, STEPS = 25 };

static struct shared {
    volatile uint64_t trail; /* written with no lock */
    pthread_mutex_t mutex;
    pthread_spinlock_t spin_lock;
    atomic_int plain_lock, arrived;
    pthread_barrier_t barrier;
    sem_t semaphore;
    volatile long guarded[3];
    atomic_long entered[3], sent, received;
} * shared;

static uint64_t seed;
static int racers, channels[2][2];

static unsigned draw(uint64_t *state, unsigned limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % limit;
}

static void mark(uint64_t value) {
    shared->trail = shared->trail * 31 + value;
}

static void work(uint64_t *state) {
    for (unsigned left = 1U << draw(state, 18); left > 0; left--) {
        mark(left);
    }
}

static void work_guarded(uint64_t *state, int lock) {
    long before = shared->guarded[lock];
    shared->entered[lock]++;
    draw(state, 4) == 0 ? (void)usleep(draw(state, 300)) : work(state);
    shared->guarded[lock] = before + 1;
}

static void with_mutex(uint64_t *state) {
    pthread_mutex_lock(&shared->mutex);
    work_guarded(state, 0);
    pthread_mutex_unlock(&shared->mutex);
}

static void with_spin_lock(uint64_t *state) {
    pthread_spin_lock(&shared->spin_lock);
    work_guarded(state, 1);
    pthread_spin_unlock(&shared->spin_lock);
}

/* Nothing in this loop says that it spins. */
static void with_plain_lock(uint64_t *state) {
    while (atomic_exchange(&shared->plain_lock, 1)) {
    }
    work_guarded(state, 2);
    shared->plain_lock = 0;
}

static void nap(uint64_t *state) {
    draw(state, 2) ? sched_yield() : usleep(draw(state, 2000));
}

static void wait_for_post(uint64_t *state) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += draw(state, 1000000);
    mark(end.tv_nsec);
    mark(draw(state, 2) ? sem_post(&shared->semaphore) : sem_timedwait(&shared->semaphore, &end));
}

/* Each reads after it has written, so none waits for ever. */
static void pass_bytes(uint64_t *state) {
    const int *ends = channels[draw(state, 2)];
    uint8_t byte = draw(state, UINT8_MAX);
    shared->sent += write(ends[1], &byte, 1) == 1 ? byte : 0;
    work(state);
    mark(poll(&(struct pollfd){ends[0], POLLIN}, 1, 1));
    shared->received += read(ends[0], &byte, 1) == 1 ? byte : 0;
    mark(byte);
}

static void handle(int number) {
    mark(number);
}

static void interrupt(uint64_t *state) {
    struct itimerval once = {.it_value.tv_usec = 1 + draw(state, 500)};
    draw(state, 2) ? kill(getpid(), SIGUSR1) : setitimer(ITIMER_REAL, &once, NULL);
}

static void *race(void *number) {
    static void (*const steps[])(uint64_t *) = {work, with_mutex,    with_spin_lock, with_plain_lock,
                                                nap,  wait_for_post, pass_bytes,     interrupt};
    uint64_t state = seed * 1000 + (uintptr_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < STEPS; i++) {
            steps[draw(&state, sizeof steps / sizeof *steps)](&state);
        }
        shared->arrived++;
        if (round % 2 == 0) {
            pthread_barrier_wait(&shared->barrier);
        }
        while (shared->arrived < racers * (round + 1)) {
        }
    }
    return NULL;
}

static void prepare(void) {
    pthread_mutexattr_t mutex;
    pthread_barrierattr_t barrier;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&mutex, seed % 2 ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
    pthread_mutexattr_setprotocol(&mutex, seed % 3 ? PTHREAD_PRIO_NONE : PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&shared->mutex, &mutex);
    pthread_barrierattr_init(&barrier);
    pthread_barrierattr_setpshared(&barrier, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &barrier, racers);
    pthread_spin_init(&shared->spin_lock, PTHREAD_PROCESS_SHARED);
    sem_init(&shared->semaphore, 1, 0);
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESTART};
    if (pipe(channels[0]) || socketpair(AF_UNIX, SOCK_STREAM, 0, channels[1]) || sigaction(SIGUSR1, &action, NULL) ||
        sigaction(SIGALRM, &action, NULL)) {
        exit(2);
    }
}

int main(int argc, char **argv) {
    uint64_t state = seed = strtoul(argv[argc - 1], NULL, 10);
    long processes = 1 + draw(&state, MOST_PROCESSES), count = 2 + draw(&state, MOST_THREADS - 1), process = processes;
    racers = (int)(processes * count);
    prepare();
    while (--process > 0 && fork() != 0) {
    }
    pthread_t threads[MOST_THREADS];
    for (long i = 0; i < count; i++) {
        pthread_create(&threads[i], NULL, race, (void *)(process * count + i));
    }
    for (long i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    if (process != 0) {
        return 0;
    }
    int failed = 0;
    for (int status; wait(&status) > 0;) {
        failed |= status != 0;
    }
    for (int lock = 0; lock < 3; lock++) {
        failed |= shared->guarded[lock] != shared->entered[lock];
    }
    printf("%lx\n", (unsigned long)shared->trail);
    return failed || shared->sent != shared->received;
}
