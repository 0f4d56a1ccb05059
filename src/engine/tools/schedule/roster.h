/* The roster: all threads and processes of the run, in memory that they share.
 *
 * Only the holder of the token reads or writes it, except where said. A process can be killed at any instruction, so
 * there are no lists to leave half linked: whoever chooses the next thread looks at every row. */
#pragma once

#include "contract/repeat.h"

#include <stdbool.h>

#define NEVER UINT64_MAX

enum { MOST_MEMBERS = 1 << 15, MOST_INHERITED = 16, PORTS = 1 << 16, KNOWN_LOOKS = 1 << 10 };

enum member_state {
    MEMBER_FREE,
    MEMBER_ABSENT, /* not yet born, or held by the kernel until its vfork child lets go */
    MEMBER_READY,  /* running, or waiting for its turn */
    MEMBER_WAITING,
};

/* What only a thread itself can do. It gets the token for that, ahead of all turns, and runs none of the program. */
enum errand {
    ERRAND_SIGNALS = 1 << 0, /* take a signal that the run has sent */
    ERRAND_TIMERS = 1 << 1,  /* set off its process's timers */
    ERRAND_REACH = 1 << 2,   /* find out its `reach` */
    ERRAND_RETRY = 1 << 3,   /* try its call again, since real time has passed */
    ERRAND_KNOCK = 1 << 4,   /* see to what it has knocked for */
};

/* What the run has done that may end a wait. A waiting thread tries again once there is news of a kind that it wants.
 */
enum news { NEWS_DATA, NEWS_ROOM, NEWS_ENDING, NEWS_KINDS };

enum {
    ON_DATA = 1 << NEWS_DATA,
    ON_ROOM = 1 << NEWS_ROOM,
    ON_ENDING = 1 << NEWS_ENDING,
    ON_ANY = (1 << NEWS_KINDS) - 1
};

/* Whether something outside the run could end a wait. */
enum reach { REACH_UNKNOWN, REACH_INSIDE, REACH_OUTSIDE };

struct futex_key {
    uint64_t object, offset; /* `object` is never 0 */
};

/* A thread. */
struct member {
    uint32_t bell; /* the futex that it sleeps on; anyone may ring it */
    int32_t tid;
    uint16_t family;
    uint8_t state;
    uint8_t errands;
    bool is_away;   /* it has lost the token, because it was stopped or stuck in the kernel */
    bool knocks;    /* it asks for the token; it sets this by itself */
    bool has_relay; /* so that it is not stuck, even if it sleeps; it sets this by itself too */
    bool has_left;  /* for the program or a call, and does not wait for the token */
    /* While it waits: */
    uint8_t wants; /* a set of ON_* */
    uint8_t reach;
    uint64_t deadline;
    uint64_t news_seen;

    uint64_t ticket; /* the lowest goes first; see roster_ticket */
    uint64_t blocked_signals;
    struct futex_key futex; /* that it waits on, until it is woken */
    uint32_t futex_bits;
};

/* A process. */
struct family {
    int32_t pid; /* 0 if the row is free */
    int32_t parent_pid;
    uint32_t memory;       /* the same for those that share theirs */
    uint32_t vfork_parent; /* 1 + that member, or 0 */
    uint32_t executor;     /* 1 + the member that is in an exec, or 0 */
    bool expects_engine;   /* that exec leads to an engine that will join the schedule, or else to none */
    bool has_tracer;       /* that it asked for, and that stops it at an exec, before the engine starts */
    bool is_foreign;       /* it runs beside the schedule, and its members are away */
    bool is_stopped;       /* by a signal, and its members are away */
    uint64_t next_timer;
    uint64_t alarm_deadline, alarm_period; /* across an exec */
};

/* Something that the run has looked at, and may be polling. */
struct look {
    uint64_t key;
    uint64_t first, last; /* what `jumped` was at those looks */
    uint64_t path;        /* a hash, of the last */
    uint32_t pauses;      /* between looks, in which time jumped */
    bool was_missing;
};

struct roster {
    struct counts_schedule_log log;
    uint64_t token;   /* see token.h */
    uint64_t now;     /* in nanoseconds since the run began; a thread adds its own time without the token */
    bool has_knocks;  /* set without the token */
    bool met_outside; /* from then on, time does not outrun the real clock */
    uint64_t pid_namespace;
    uint32_t member_rows, family_rows; /* up to the last in use */
    uint32_t member_count, memories;
    uint64_t last_ticket, turns;
    uint64_t ended_turns; /* that were used to their end */
    uint64_t news[NEWS_KINDS];
    uint64_t next_deadline; /* of a wait or a timer; none is earlier */
    uint64_t next_timer;    /* the same for timers alone */
    uint64_t vain_spins;    /* in a row, by all threads */
    uint64_t idle_time;     /* for which no thread has run, while real time passed */
    uint64_t idle_since;    /* on the real clock */
    uint64_t jumped;        /* all time that has been skipped */
    uint64_t made_up;       /* what that was when real time last caught up; see polls.c */
    struct look looks[KNOWN_LOOKS];
    struct {
        uint32_t member; /* 1 + its row, or 0 */
        bool with_family;
    } leaving; /* it has passed the token on, and is yet to end */
    struct inherited {
        uint64_t device, inode;
    } inherited[MOST_INHERITED]; /* the pipes and sockets that the run began with */
    uint64_t pipe_device;        /* that all unnamed pipes are on */
    bool has_connections;        /* over TCP, within the run */
    bool has_outside_peer;       /* it has connected to a server that is not */
    uint8_t listening[PORTS / 8], bound[PORTS / 8];
    uint16_t shown_ports[PORTS], real_ports[PORTS]; /* by the other kind, or 0; see ports.c */
    uint32_t clients, servers;                      /* that have been given a port */
    struct family families[MOST_MEMBERS];
    struct member members[MOST_MEMBERS];
};

extern struct roster *roster;

#define EACH_MEMBER(row)                                                                                  \
    for (struct member * (row) = roster->members; (row) < roster->members + roster->member_rows; (row)++) \
        if ((row)->state != MEMBER_FREE)

#define EACH_FAMILY(row)                                                                                    \
    for (struct family * (row) = roster->families; (row) < roster->families + roster->family_rows; (row)++) \
        if ((row)->pid != 0)

static inline uint32_t member_number(const struct member *member) {
    return member - roster->members;
}

static inline struct family *family_of(const struct member *member) {
    return &roster->families[member->family];
}

/* Whether it would answer if it were given the token. */
static inline bool member_is_present(const struct member *member) {
    return member->state >= MEMBER_READY && !member->is_away;
}

/* Sets `roster`. False if it is out of reach, or if this process's ids mean nothing to the others. */
bool roster_attach(void);

/* Whether an engine that started now would find it. */
bool roster_is_in_reach(void);

/* Each returns NULL if there is no room. A member starts absent. */
struct family *roster_add_family(int32_t pid, int32_t parent_pid, uint32_t memory);
struct member *roster_add_member(struct family *family, int32_t tid);

/* A family goes with its last member. */
void roster_remove(struct member *member);

struct family *roster_find_family(int32_t pid);

/* The first that is present, or NULL. That is the leader while it lives. */
struct member *roster_first_of(const struct family *family);

/* Someone has an errand then. */
void roster_expect_timer(uint64_t time);

/* A place behind all that have been given out. It is close to the time, so that a deadline can serve as one too. */
uint64_t roster_ticket(void);

void roster_make_ready(struct member *member);

/* Whether it shares its memory with another that is ready. */
bool roster_has_rival(const struct member *member);

/* `kinds` is a set of ON_*. */
void roster_spread_news(unsigned kinds);
uint64_t roster_news(unsigned kinds);

/* Tells the report of something that may differ in the next run. */
void roster_note_variation(enum counts_variation variation);

/* The same for something outside the run, for which time must really pass from now on. */
void roster_note_outside(enum counts_variation variation);
