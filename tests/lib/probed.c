/* Obeys one letter a line, and answers each with its pid: s for 1000 spans in a thread that then ends, f to go on in a
 * forked child, c to close the descriptors that it did not open, and t to go on in a new thread and end this one. */
#include <tally/probe.h>

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

TALLY_PROBE(used, "used \033[31m\xff");
TALLY_PROBE(idle, "idle");

static void *make_spans(void *unused) {
    for (int i = 0; i < 1000; i++) {
        tally_probe_stop_bytes(&used, tally_probe_start(), 10);
    }
    return unused;
}

static void *obey(void *former) {
    if (former != NULL) {
        pthread_join(*(pthread_t *)former, NULL);
    }
    char line[8];
    while (fgets(line, sizeof line, stdin) != NULL) {
        pthread_t thread;
        if (line[0] == 's' && pthread_create(&thread, NULL, make_spans, NULL) == 0) {
            pthread_join(thread, NULL);
        } else if (line[0] == 'f' && fork() != 0) {
            _exit(wait(NULL) < 0);
        } else if (line[0] == 't') {
            static pthread_t self;
            self = pthread_self();
            pthread_create(&thread, NULL, obey, &self);
            dprintf(STDOUT_FILENO, "%d\n", getpid());
            pthread_exit(NULL);
        } else if (line[0] == 'c') {
            closefrom(3);
        }
        dprintf(STDOUT_FILENO, "%d\n", getpid());
    }
    return NULL;
}

int main(void) {
    obey(NULL);
    return 0;
}
