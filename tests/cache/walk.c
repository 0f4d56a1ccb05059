/* Sums a matrix by rows and by columns. Each argument is a step: rows, columns, or either in a thread or a child. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <tally/region.h>
#include <unistd.h>

enum { SIDE = 1024 };

static _Alignas(4096) volatile int matrix[SIDE][SIDE];

static __attribute__((noinline)) void *by_rows(void *unused) {
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            (void)matrix[row][column]; /* the read by rows */
        }
    }
    return unused;
}

static __attribute__((noinline)) void *by_columns(void *unused) {
    for (int column = 0; column < SIDE; column++) {
        for (int row = 0; row < SIDE; row++) {
            (void)matrix[row][column]; /* the read by columns */
        }
    }
    return unused;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *(*walk)(void *) = strstr(argv[i], "rows") != NULL ? by_rows : by_columns;
        pthread_t thread;
        if (strstr(argv[i], "thread") != NULL) {
            pthread_create(&thread, NULL, walk, NULL);
            pthread_join(thread, NULL);
        } else if (strstr(argv[i], "child") != NULL) {
            if (fork() == 0) {
                walk(NULL);
                _exit(0);
            }
            wait(NULL);
        } else if (strstr(argv[i], "region") != NULL) {
            tally_begin(argv[i]);
            walk(NULL);
            tally_end();
        } else {
            walk(NULL);
        }
    }
    return 0;
}
