/* Two threads take turns to work. One of them waits in the C library all the time, but hardly runs there. */
#include <pthread.h>
#include <semaphore.h>

static sem_t turns[2];

static void *play(void *own) {
    for (int turn = 0; turn < 600; turn++) {
        sem_wait(own);
        sem_post(&turns[own == turns]);
        for (int i = 0; i < 1000000; i++) {
            __asm__ volatile("");
        }
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    pthread_create(&thread, NULL, play, &turns[1]);
    play(&turns[0]);
    return pthread_join(thread, NULL);
}
