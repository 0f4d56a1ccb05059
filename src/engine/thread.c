#include "engine/thread.h"

#include "engine/ledger.h"
#include "engine/linux/sys.h"
#include "engine/observe/log.h"
#include "engine/path.h"
#include "engine/util/text.h"
#include "engine/x86_64/call.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define IS_AT(member, slot) \
    _Static_assert(offsetof(struct bank, member) == offsetof(struct bank, counters) + (slot), #member)
IS_AT(landings, SLOT_LANDINGS);
IS_AT(spill, SLOT_SPILL(0));
IS_AT(target, SLOT_TARGET);
IS_AT(exit, SLOT_EXIT);
IS_AT(in_cache, SLOT_IN_CACHE);
IS_AT(thread, SLOT_THREAD);
IS_AT(resume, SLOT_RESUME);
IS_AT(program_gs, SLOT_PROGRAM_GS);
IS_AT(self, SLOT_SELF);
IS_AT(syscall_block, SLOT_SYSCALL_BLOCK);
IS_AT(log, SLOT_LOG);
IS_AT(exit_in_group, SLOT_EXIT_IN_GROUP);
IS_AT(region_frame, SLOT_REGION_FRAME);
_Static_assert(offsetof(struct thread, registers.flags) == THREAD_FLAGS, "flags");
_Static_assert(offsetof(struct thread, signals.pending) == THREAD_PENDING, "pending");

struct thread *all_threads;
struct bank *all_banks;

static struct thread *finished_threads;
static struct bank *free_banks;

static size_t bank_bytes(void) {
    return PAGE + ledger.bank_capacity * sizeof(uint64_t);
}

/* A private page, with `claimed` at its start and the slots at its end, and then the counters. The page
 * after those is the ledger's. */
static struct bank *bank_create(uint32_t region, bool counted) {
    char *page = allocate_pages(bank_bytes() + PAGE);
    sys(SYS_madvise, page, bank_bytes(), MADV_NOHUGEPAGE);
    struct bank *bank = (struct bank *)(page + PAGE) - 1;
    *bank = (struct bank){.self = bank->counters, .region = region, .next = all_banks, .claimed = (uint64_t *)page};
    bank->row = counted ? ledger_map_bank(bank->counters, (struct counts_bank){NONE, region}) : NONE;
    call_clear_landings(bank);
    all_banks = bank;
    return bank;
}

static struct bank *bank_take(struct thread *thread, uint32_t region, bool counted) {
    struct bank **link = &free_banks;
    while (*link != NULL && ((*link)->region != region || ((*link)->row != NONE) != counted)) {
        link = &(*link)->next_spare;
    }
    struct bank *bank = *link;
    if (bank != NULL) {
        *link = bank->next_spare;
    } else {
        bank = bank_create(region, counted);
    }
    bank->thread = thread;
    bank->next_spare = thread->banks;
    thread->banks = bank;
    return bank;
}

static void bank_record_owner(const struct bank *bank) {
    if (bank->row != NONE) {
        LEDGER_ROWS(BANKS, bank)[bank->row].thread = bank->thread->row;
    }
}

/* Adds what the present owner has counted. */
static void bank_add_events(const struct bank *bank, uint64_t events[EVENT_COUNT_WITH_CACHES]) {
    path_add_events(bank->counters, events);
    for (int i = 0; i < EVENT_COUNT_WITH_CACHES; i++) {
        events[i] -= bank->claimed[i];
    }
}

static void bank_release(struct bank *bank) {
    if (bank->row != NONE && bank->thread->row != NONE) {
        struct counts_share share = {.thread = bank->thread->row, .bank = bank->row};
        bank_add_events(bank, share.events);
        ledger_append(TABLE_SHARES, &share, 1);
        for (int i = 0; i < EVENT_COUNT_WITH_CACHES; i++) {
            bank->claimed[i] += share.events[i];
        }
    }
    bank->thread = NULL;
    bank->in_cache = false;
    bank->next_spare = free_banks;
    free_banks = bank;
}

struct thread *thread_create(bool counted) {
    struct thread **link = &finished_threads;
    while (*link != NULL && !__atomic_load_n(&(*link)->released, __ATOMIC_ACQUIRE)) {
        link = &(*link)->next_finished;
    }
    struct thread *thread = *link;
    if (thread != NULL) {
        *link = thread->next_finished;
    } else {
        thread = (struct thread *)((char *)allocate_pages(THREAD_STACK + sizeof *thread) + THREAD_STACK);
        thread->next = all_threads;
        all_threads = thread;
    }
    *thread = (struct thread){.next = thread->next, .log = thread->log, .row = NONE, .live = true};
    thread->bank = bank_take(thread, NONE, counted);
    thread->bank->region_frame = OUTSIDE_FUNCTION;
    return thread;
}

void thread_start(struct thread *thread) {
    thread->pid = sys(SYS_getpid);
    thread->tid = sys(SYS_gettid);
    if (thread->bank->row != NONE) {
        struct counts_thread row = {.pid = thread->pid, .tid = thread->tid, .parent_pid = thread->start.parent_pid};
        sys(SYS_prctl, PR_GET_NAME, row.name);
        thread->row = ledger_append(TABLE_THREADS, &row, 1);
        bank_record_owner(thread->bank);
    }
    cpu_set_gs((uint64_t)thread->bank->counters);
}

void thread_record_name(const struct thread *thread) {
    if (thread->row == NONE) {
        return;
    }
    char *name = LEDGER_ROWS(THREADS, thread)[thread->row].name;
    if (thread->tid == sys(SYS_gettid)) {
        sys(SYS_prctl, PR_GET_NAME, name);
        return;
    }
    struct text path;
    text_set(&path, "/proc/self/task/");
    text_add_number(&path, thread->tid);
    long fd = sys(SYS_open, text_add(&path, "/comm"), O_RDONLY | O_CLOEXEC);
    long size = sys(SYS_read, fd, name, sizeof LEDGER_ROWS(THREADS, thread)->name);
    if (size > 0) {
        name[size - 1] = '\0';
    }
    sys(SYS_close, fd);
}

static void add_finished(struct thread *thread) {
    thread->live = false;
    thread->next_finished = finished_threads;
    finished_threads = thread;
}

void thread_finish(struct thread *thread) {
    log_announce(thread, THREAD_ENDING);
    while (thread->banks != NULL) {
        struct bank *bank = thread->banks;
        thread->banks = bank->next_spare;
        bank_release(bank);
    }
    free_pages(thread->scratch, THREAD_SCRATCH);
    thread->scratch = NULL;
    add_finished(thread);
}

bool thread_end_process(struct thread *thread, enum counts_state state) {
    for (const struct thread *other = all_threads; other != NULL; other = other->next) {
        if (other->live && other->pid == thread->pid) {
            thread_record_name(other);
        }
    }
    bool owner = thread->pid == ledger.pid;
    log_end_process(thread, state == COUNTS_EXITED && owner && !thread_shares_memory(thread));
    if (owner) {
        ledger.header->state = state;
    }
    return owner;
}

bool thread_shares_memory(const struct thread *thread) {
    for (const struct thread *other = all_threads; other != NULL; other = other->next) {
        if (other->live && other->pid != thread->pid) {
            return true;
        }
    }
    return false;
}

void thread_forked(struct thread *thread) {
    struct bank old = *thread->bank;
    finished_threads = NULL;
    for (struct thread *other = all_threads; other != NULL; other = other->next) {
        if (other != thread) {
            other->released = true;
            add_finished(other);
        }
    }
    while (all_banks != NULL) {
        void *page = all_banks->claimed;
        all_banks = all_banks->next;
        free_pages(page, bank_bytes());
    }
    free_banks = thread->banks = NULL;
    ledger_fork();
    path_forked();
    regions_forked();
    thread->row = NONE;
    thread->bank = bank_take(thread, old.region, !ledger.detached);
    memcpy(thread->bank->spill, old.spill, sizeof old.spill);
    thread->bank->program_gs = old.program_gs;
    thread->bank->log = old.log;
    thread->bank->region_frame = old.region_frame;
    thread_start(thread);
}

void thread_switch_bank(struct thread *thread, uint32_t region) {
    log_drain(thread);
    struct bank *old = thread->bank;
    struct bank *bank = thread->banks;
    while (bank != NULL && bank->region != region) {
        bank = bank->next_spare;
    }
    if (bank == NULL) {
        bank = bank_take(thread, region, old->row != NONE);
        bank_record_owner(bank);
    }
    bank->in_cache = old->in_cache;
    bank->program_gs = old->program_gs;
    bank->log = old->log;
    bank->region_frame = old->region_frame;
    thread->bank = bank;
    cpu_set_gs((uint64_t)bank->counters);
}

void thread_events(const struct thread *thread, uint64_t events[EVENT_COUNT_WITH_CACHES]) {
    memset(events, 0, EVENT_COUNT_WITH_CACHES * sizeof *events);
    for (const struct bank *bank = thread->banks; bank != NULL; bank = bank->next_spare) {
        bank_add_events(bank, events);
    }
}

void thread_process_events(uint64_t all[EVENT_COUNT_WITH_CACHES], enum counts_bank_flag flag,
                           uint64_t flagged[EVENT_COUNT_WITH_CACHES]) {
    memset(all, 0, EVENT_COUNT_WITH_CACHES * sizeof *all);
    memset(flagged, 0, EVENT_COUNT_WITH_CACHES * sizeof *flagged);
    for (const struct bank *bank = all_banks; bank != NULL; bank = bank->next) {
        path_add_events(bank->counters, counts_bank_flags(bank->region) & flag ? flagged : all);
    }
    for (int i = 0; i < EVENT_COUNT_WITH_CACHES; i++) {
        all[i] += flagged[i];
    }
}
