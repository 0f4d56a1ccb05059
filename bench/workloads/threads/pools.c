/* Ways to share work between threads. The first argument names one, and the second is the number of jobs. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4, JOB = 50000 };

static int jobs;
static atomic_int offered, taken, done, is_over;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin_lock;

static void job(void) {
    for (volatile int i = 0; i < JOB; i++) {
    }
    done++;
}

static void *queue(void *is_first) {
    pthread_mutex_lock(&mutex);
    while (taken < jobs) {
        if (is_first && offered < jobs && offered < taken + THREADS) {
            offered++;
            pthread_cond_broadcast(&changed);
        } else if (taken < offered) {
            taken++;
            pthread_mutex_unlock(&mutex);
            job();
            pthread_mutex_lock(&mutex);
        } else {
            pthread_cond_wait(&changed, &mutex);
        }
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static void *spin(void *unused) {
    while (taken++ < jobs) {
        job();
        pthread_spin_lock(&spin_lock);
        for (volatile int i = 0; i < JOB / 4; i++) {
        }
        pthread_spin_unlock(&spin_lock);
    }
    return unused;
}

static void look_for_work(void) {
    int seen = taken;
    if (seen < offered && atomic_compare_exchange_strong(&taken, &seen, seen + 1)) {
        job();
    } else {
        sched_yield();
    }
}

static void *steal(void *is_first) {
    while (is_first && offered < jobs) {
        offered += 2;
        while (done < offered) {
            look_for_work();
        }
    }
    while (!is_first && !is_over) {
        look_for_work();
    }
    is_over = 1;
    return NULL;
}

/* Two threads take turns through a futex, and do nothing else. */
static void *hand_over(void *is_first) {
    pthread_mutex_lock(&mutex);
    while (done < jobs) {
        if (done % 2 == (is_first != NULL)) {
            done++;
            pthread_cond_signal(&changed);
        } else {
            pthread_cond_wait(&changed, &mutex);
        }
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

int main(int argc, char **argv) {
    const char *way = argc == 3 ? argv[1] : "";
    void *(*worker)(void *) = strcmp(way, "queue") == 0   ? queue
                              : strcmp(way, "spin") == 0  ? spin
                              : strcmp(way, "steal") == 0 ? steal
                                                          : hand_over;
    int count = worker == hand_over ? 2 : THREADS;
    pthread_t threads[THREADS];
    jobs = atoi(argv[argc - 1]);
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    for (int i = 0; i < count; i++) {
        pthread_create(&threads[i], NULL, worker, i == 0 ? threads : NULL);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    printf("%d\n", done);
}
