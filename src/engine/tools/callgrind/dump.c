/* From accounts to the collector; see contract/callgrind.h. */
#include "engine/record/collector.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"
#include "engine/tools/callgrind/account.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

struct accounts accounts;

static void send(struct counts_dump dump, const struct thread *thread) {
    struct {
        struct timespec now;
        uint64_t pid;
    } unique = {.pid = thread->pid};
    sys(SYS_clock_gettime, CLOCK_MONOTONIC, &unique.now);
    dump.key = hash_bytes(ledger.header->dump.key, &unique, sizeof unique) | 1;
    dump.pid = thread->pid;
    dump.parent_pid = thread->parent_pid;
    dump.origin = accounts.origin;
    ledger.header->dump = dump;
    struct lifted_limits limits = limit_lift();
    int reply = ledger.detached ? 0 : collector_dump(dump.key);
    limit_restore(&limits);
    if (reply > 0) {
        sys(SYS_exit_group, CG_STATUS_FAILED);
    } else if (reply < 0) {
        static const char warning[] = "tally: warning: this process cannot reach tally, so its files are not written\n";
        sys(SYS_write, STDERR_FILENO, warning, sizeof warning - 1);
    }
    ledger.header->rows[TABLE_DUMP_COSTS] = ledger.tables[TABLE_DUMP_COSTS].count = 0;
    ledger.header->rows[TABLE_DUMP_CALLS] = ledger.tables[TABLE_DUMP_CALLS].count = 0;
}

void dump_announce(enum counts_dump_kind kind, const struct thread *thread) {
    send((struct counts_dump){.kind = kind, .step = NONE}, thread);
}

static void take_runs(struct account *account, bool keeps) {
    for (uint32_t i = 0; i < account->ran.count; i++) {
        const struct ran *ran = ROWS_AT(&account->ran, struct ran, i);
        size_t place = (size_t)ran->span->number * ledger.settings.callgrind.levels + ran->level;
        uint64_t *runs = ROWS_AT(&account->runs, uint64_t, place);
        for (unsigned j = 0; keeps && j < ran->span->piece_count; j++) {
            const struct piece *piece = &span_pieces(ran->span)[j];
            struct counts_dump_cost cost = {piece->step, piece->steps, CG_RUNS, ran->level, .amount = *runs};
            ledger_append(TABLE_DUMP_COSTS, &cost, 1);
        }
        *runs = 0;
    }
    account->ran.count = 0;
}

/* Calls that have cost nothing yet wait for the part in which they do. */
static void take_arcs(struct account *account, bool keeps) {
    account_settle(account);
    for (uint32_t i = 0; i < account->arcs.count; i++) {
        struct counts_dump_call *arc = account_arc(account, i);
        if (keeps && arc->events[CG_IR] == 0) {
            continue;
        }
        if (keeps) {
            ledger_append(TABLE_DUMP_CALLS, arc, 1);
        }
        arc->count = 0;
        memset(arc->events, 0, sizeof arc->events);
    }
}

/* Zeroes the account's costs. If it `keeps` them, they go to the ledger. */
static void take_costs(struct account *account, bool keeps) {
    take_runs(account, keeps);
    take_arcs(account, keeps);
    if (keeps) {
        ledger_append(TABLE_DUMP_COSTS, account->amounts.first, account->amounts.count);
    }
    account->amounts.count = 0;
    map_clear(&account->amounts_by_key);
    memset(account->outlets, 0, sizeof account->outlets);
}

static bool goes_with(const struct account *other, const struct account *account, enum counts_dump_kind kind) {
    bool is_alone = ledger.settings.callgrind.separates_threads && kind != DUMP_LAST_PART;
    return other == account || (other->number != 0 && account->number != 0 && !is_alone);
}

void dump_costs(struct account *account, enum counts_dump_kind kind, const char *trigger, uint32_t step) {
    struct counts_dump dump = {.kind = kind, .step = step, .trigger = ledger_add_string(trigger)};
    dump.part = account->number != 0 ? ++accounts.parts : 1;
    for (struct account *other = accounts.first; other != NULL; other = other->next) {
        if (goes_with(other, account, kind)) {
            take_costs(other, true);
            if (ledger.settings.callgrind.separates_threads) {
                dump.thread = other->number != 0 ? other->number : 1;
                send(dump, account->thread);
            }
        }
    }
    if (!ledger.settings.callgrind.separates_threads) {
        send(dump, account->thread);
    }
}

void dump_zero(struct account *account) {
    for (struct account *other = accounts.first; other != NULL; other = other->next) {
        if (goes_with(other, account, DUMP_PART)) {
            take_costs(other, false);
        }
    }
}
