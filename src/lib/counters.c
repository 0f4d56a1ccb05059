#include "lib/counters.h"

#include "lib/error.h"

#include <tally/probe.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Unlike a pthread_t, a token is never used again, and a forked child does not keep it. */
static TALLY_THREAD_LOCAL uint64_t thread_token;

static void forget_token(void) {
    thread_token = 0;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_token);
}

static uint64_t own_token(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t last_token;
    pthread_once(&once, watch_forks);
    if (thread_token == 0) {
        thread_token = ++last_token;
    }
    return thread_token;
}

static void open_sources(tally_counters *counters) {
    for (const struct tally_backend *const *backend = tally_backends; *backend != NULL; backend++) {
        void *state = (*backend)->open(&counters->events);
        if (state != NULL) {
            counters->sources[counters->source_count++] = (struct tally_opened){*backend, state};
        }
    }
}

tally_counters *tally_counters_open(const char *events, tally_error *error) {
    tally_counters *counters = calloc(1, sizeof *counters);
    if (counters == NULL) {
        tally_fail(error, "out of memory");
        return NULL;
    }
    if (!tally_events_parse(&counters->events, events != NULL ? events : "", NULL, error)) {
        free(counters);
        return NULL;
    }
    counters->owner = own_token();
    open_sources(counters);
    /* So that the page faults and symbol look-ups of a first read fall into nobody's span. */
    tally_reading first;
    tally_counters_read(counters, &first);
    return counters;
}

void tally_counters_close(tally_counters *counters) {
    for (size_t i = 0; counters != NULL && i < counters->source_count; i++) {
        counters->sources[i].backend->close(counters->sources[i].state);
    }
    free(counters);
}

size_t tally_counters_size(const tally_counters *counters) {
    return counters->events.count;
}

int tally_counters_read(tally_counters *counters, tally_reading *reading) {
    if (counters->owner != thread_token) {
        return -EPERM;
    }
    const struct tally_opened *source = counters->sources;
    if (counters->source_count == 1) {
        return source->backend->read(source->state, reading); /* a jump: each return after a system call mispredicts */
    }
    int status = 0;
    for (; status == 0 && source < counters->sources + counters->source_count; source++) {
        status = source->backend->read(source->state, reading);
    }
    return status;
}

tally_count tally_counters_subtract(const tally_counters *counters, size_t index, const tally_reading *before,
                                    const tally_reading *after) {
    if (index >= counters->events.count) {
        return (tally_count){.event = "", .why = "the index is past the end of the list of events"};
    }
    return tally_event_subtract(&counters->events.list[index], &before->events[index], &after->events[index]);
}

int tally_counters_in_user_space(const tally_counters *counters) {
    for (size_t i = 0; counters->owner == thread_token && i < counters->source_count; i++) {
        const struct tally_opened *source = &counters->sources[i];
        if (source->backend->in_user_space != NULL) {
            return source->backend->in_user_space(source->state);
        }
    }
    return 0;
}
