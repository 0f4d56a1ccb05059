#include "base/interrupt.h"

#include "base/memory.h"

#include <signal.h>
#include <string.h>

static const int endings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM, SIGTERM,
                              SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPROF, SIGVTALRM};

static volatile sig_atomic_t noted;

static void note(int number) {
    if (noted == 0 && number != SIGXFSZ) {
        noted = number;
    }
}

/* A signal that tally was told to ignore stays ignored. */
static void replace_handlers(void (*from)(int), void (*to)(int)) {
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler == from) {
            sigaction(endings[i], &(struct sigaction){.sa_handler = to}, NULL);
        }
    }
}

void interrupt_defer(void) {
    replace_handlers(SIG_DFL, note);
}

bool interrupt_is_pending(void) {
    return noted != 0;
}

void interrupt_allow(void) {
    replace_handlers(note, SIG_DFL);
}

void interrupt_deliver(void) {
    interrupt_allow();
    if (noted == 0) {
        return;
    }
    if (noted != SIGPIPE) {
        fprintf(stderr, "tally: ended by signal %d (%s)\n", (int)noted, strsignal(noted));
    }
    fflush(stdout);
    raise(noted);
}
