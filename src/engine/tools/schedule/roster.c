#include "engine/tools/schedule/roster.h"

#include "engine/record/ledger.h"
#include "engine/runtime/sys.h"

#include <string.h>

_Static_assert(sizeof(struct roster) <= COUNTS_SCHEDULE_MEMORY, "the collector makes the segment");

struct roster *roster;

/* NULL if it is out of reach. */
static struct roster *map_roster(void) {
    long address = sys(SYS_shmat, ledger.settings.repeat.schedule_segment);
    if (sys_failed(address)) {
        return NULL;
    }
    struct roster *found = (struct roster *)address;
    if (memcmp(found->log.token, ledger.settings.token, sizeof found->log.token) != 0) {
        sys(SYS_shmdt, address);
        return NULL;
    }
    return found;
}

bool roster_is_in_reach(void) {
    const struct roster *again = map_roster();
    return again != NULL && sys(SYS_shmdt, again) == 0;
}

bool roster_attach(void) {
    roster = map_roster();
    if (roster == NULL) {
        return false;
    }
    struct stat status = {0};
    sys_stat("/proc/self/ns/pid", &status);
    roster->pid_namespace = roster->pid_namespace != 0 ? roster->pid_namespace : status.st_ino;
    return status.st_ino == 0 || status.st_ino == roster->pid_namespace;
}

struct family *roster_add_family(int32_t pid, int32_t parent_pid, uint32_t memory) {
    if (roster->member_count == MOST_MEMBERS) {
        return NULL;
    }
    uint32_t row = 0;
    while (roster->families[row].pid != 0) {
        row++;
    }
    roster->family_rows += row == roster->family_rows;
    roster->families[row] = (struct family){pid, parent_pid, memory, .next_timer = NEVER};
    return &roster->families[row];
}

struct member *roster_add_member(struct family *family, int32_t tid) {
    if (roster->member_count == MOST_MEMBERS) {
        return NULL;
    }
    uint32_t row = 0;
    while (roster->members[row].state != MEMBER_FREE) {
        row++;
    }
    roster->member_rows += row == roster->member_rows;
    roster->member_count++;
    roster->members[row] = (struct member){.tid = tid, .family = family - roster->families, .state = MEMBER_ABSENT};
    return &roster->members[row];
}

void roster_remove(struct member *member) {
    member->state = MEMBER_FREE;
    roster->member_count--;
    while (roster->member_rows > 0 && roster->members[roster->member_rows - 1].state == MEMBER_FREE) {
        roster->member_rows--;
    }
    EACH_MEMBER(other) {
        if (other->family == member->family) {
            return;
        }
    }
    family_of(member)->pid = 0;
    while (roster->family_rows > 0 && roster->families[roster->family_rows - 1].pid == 0) {
        roster->family_rows--;
    }
}

struct family *roster_find_family(int32_t pid) {
    EACH_FAMILY(family) {
        if (family->pid == pid) {
            return family;
        }
    }
    return NULL;
}

struct member *roster_first_of(const struct family *family) {
    struct member *first = NULL;
    EACH_MEMBER(member) {
        if (family_of(member) == family && member_is_present(member) && (first == NULL || member->tid == family->pid)) {
            first = member;
        }
    }
    return first;
}

void roster_expect_timer(uint64_t time) {
    roster->next_timer = time < roster->next_timer ? time : roster->next_timer;
    roster->next_deadline = time < roster->next_deadline ? time : roster->next_deadline;
}

uint64_t roster_ticket(void) {
    return roster->last_ticket = roster->now > roster->last_ticket ? roster->now : roster->last_ticket + 1;
}

void roster_make_ready(struct member *member) {
    member->state = MEMBER_READY;
    member->ticket = roster_ticket();
}

bool roster_has_rival(const struct member *member) {
    EACH_MEMBER(other) {
        if (other != member && other->state == MEMBER_READY && family_of(other)->memory == family_of(member)->memory) {
            return true;
        }
    }
    return false;
}

void roster_spread_news(unsigned kinds) {
    for (; kinds != 0; kinds &= kinds - 1) {
        roster->news[__builtin_ctz(kinds)]++;
    }
}

uint64_t roster_news(unsigned kinds) {
    uint64_t sum = 0;
    for (; kinds != 0; kinds &= kinds - 1) {
        sum += roster->news[__builtin_ctz(kinds)];
    }
    return sum;
}

void roster_note_variation(enum counts_variation variation) {
    __atomic_or_fetch(&ledger.header->variations, 1U << variation, __ATOMIC_RELAXED);
}

void roster_note_outside(enum counts_variation variation) {
    roster->met_outside = true;
    roster_note_variation(variation);
}
