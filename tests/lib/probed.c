/* Obeys one letter a line, and answers each with its pid: s for 1000 spans in a thread that then ends, f to go on in a
 * forked child, and c to close the descriptors that it did not open. */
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

int main(void) {
    char line[8];
    while (fgets(line, sizeof line, stdin) != NULL) {
        pthread_t thread;
        if (line[0] == 's' && pthread_create(&thread, NULL, make_spans, NULL) == 0) {
            pthread_join(thread, NULL);
        } else if (line[0] == 'f' && fork() != 0) {
            return wait(NULL) < 0;
        } else if (line[0] == 'c') {
            closefrom(3);
        }
        dprintf(STDOUT_FILENO, "%d\n", getpid());
    }
    return 0;
}
