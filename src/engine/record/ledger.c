#include "engine/record/ledger.h"

#include "engine/record/collector.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, MAX_BANK_BYTES = 64 << 20 };

struct ledger ledger;

static void *checked(long result) {
    if (sys_failed(result)) {
        engine_fail((int)-result,
                    "the engine cannot map its counters; raise `ulimit -v` if it is set, or vm.max_map_count");
    }
    return (void *)result;
}

static void *map_part(int fd, void *address, size_t size, uint64_t offset) {
    return checked(sys(SYS_mmap, address, size, READ_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), fd, offset));
}

/* The header comes last: in a forked child it is what keeps the parent's file from being final. */
static void map_file(int fd) {
    for (int i = 0; i < TABLE_COUNT; i++) {
        map_part(fd, ledger.tables[i].rows, ledger.tables[i].mapped, counts_table_offset(i));
    }
    ledger.next_bank = map_part(fd, ledger.next_bank, runtime.page_size, counts_table_offset(TABLE_COUNT));
    ledger.header = map_part(fd, ledger.header, sizeof *ledger.header, 0);
    ledger.header->pid = ledger.pid;
    ledger.header->bank_capacity = ledger.bank_capacity;
    ledger.header->state = COUNTS_RUNNING;
    sys(SYS_close, fd);
}

static void report_failure(int status, const char *message) {
    memcpy(ledger.header->failure, message, strlen(message) + 1);
    ledger.header->failure_status = status;
    ledger.header->state = COUNTS_FAILED;
}

void ledger_open(int fd) {
    ledger.header = map_part(fd, NULL, sizeof *ledger.header, 0);
    runtime.report_failure = report_failure;
    ledger.settings = ledger.header->settings;
    ledger.pid = sys(SYS_getpid);
    ledger.bank_capacity = limit_share_of_address_space(MAX_BANK_BYTES, 128) / sizeof(uint64_t);
    for (int i = 0; i < TABLE_COUNT; i++) {
        uint32_t count = ledger.header->rows[i];
        size_t mapped = page_up((uint64_t)count * counts_row_sizes[i] + 1);
        ledger.tables[i] = (struct array){.rows = array_next_address(), .mapped = mapped, .count = count};
    }
    map_file(fd);
}

uint32_t ledger_append(enum counts_table table, const void *rows, size_t count) {
    ASSERT_LOCKED();
    struct array *array = &ledger.tables[table];
    memcpy(array_extend(array, count, counts_row_sizes[table]), rows, count * counts_row_sizes[table]);
    __atomic_store_n(&ledger.header->rows[table], array->count, __ATOMIC_RELEASE);
    return array->count - count;
}

struct counts_text ledger_add_text(const void *bytes, size_t size) {
    return (struct counts_text){ledger_append(TABLE_TEXT, bytes, size), size};
}

struct counts_text ledger_add_string(const char *string) {
    return ledger_add_text(string, strlen(string) + 1);
}

char *ledger_text(struct counts_text text) {
    return (char *)ledger.tables[TABLE_TEXT].rows + text.offset;
}

struct counts_note *ledger_note(enum counts_note_kind kind, uint64_t value, struct counts_text text) {
    struct counts_note note = {kind, ledger.tables[TABLE_BLOCKS].count, value, text};
    return &LEDGER_ROWS(NOTES, note)[ledger_append(TABLE_NOTES, &note, 1)];
}

void ledger_warn_once(bool *warned, const char *text) {
    if (!*warned) {
        ledger_note(NOTE_WARNING, true, ledger_add_string(text));
    }
    *warned = true;
}

unsigned ledger_add_event(const char *name) {
    struct counts_added_events *events = &ledger.header->events;
    if (events->count == COUNT_OF(events->names) || strlen(name) >= sizeof events->names->text) {
        engine_fail(0, "there is no room for the event %s; see contract/events.h", name);
    }
    memcpy(events->names[events->count].text, name, strlen(name));
    return EVENT_COUNT + events->count++;
}

uint32_t ledger_map_bank(void *address, struct counts_bank row) {
    size_t size = ledger.bank_capacity * sizeof(uint64_t);
    if (counts_bank_offset(ledger.bank_capacity, ++ledger.mapped_banks + 1) > COUNTS_FILE_SIZE) {
        engine_fail(0, "the program has more threads and regions at once than the engine can count");
    }
    if (!ledger.detached) {
        checked(sys(SYS_mremap, ledger.next_bank, runtime.page_size, size + runtime.page_size,
                    MREMAP_MAYMOVE | MREMAP_FIXED, address));
        ledger.next_bank = (char *)address + size;
    }
    return ledger_append(TABLE_BANKS, &row, 1);
}

int ledger_create(void) {
    int fd = (int)sys(SYS_memfd_create, "tally-counts", MFD_ALLOW_SEALING | MFD_CLOEXEC);
    if (fd < 0) {
        return fd;
    }
    struct counts_header header = {.magic = COUNTS_MAGIC, .settings = ledger.settings};
    long result = limit_current(RLIMIT_FSIZE) >= COUNTS_FILE_SIZE ? sys(SYS_ftruncate, fd, COUNTS_FILE_SIZE) : -EFBIG;
    if (result == 0) {
        result = sys(SYS_pwrite64, fd, &header, sizeof header, 0);
    }
    if (result < 0) {
        sys(SYS_close, fd);
        return (int)result;
    }
    return fd;
}

static bool move_to_new_file(void) {
    int fd = ledger_create();
    bool copied = fd >= 0;
    for (int i = 0; copied && i < TABLE_COUNT; i++) {
        long size = (long)ledger.tables[i].count * counts_row_sizes[i];
        copied = sys(SYS_pwrite64, fd, ledger.tables[i].rows, size, counts_table_offset(i)) == size;
    }
    if (!copied || !collector_adopt(fd)) {
        sys(SYS_close, fd);
        return false;
    }
    map_file(fd);
    return true;
}

static void make_private(void *address, size_t size) {
    void *copy = allocate_pages(size);
    memcpy(copy, address, size);
    checked(sys(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, address));
}

static void detach(void) {
    if (!ledger.settings.skip_children) {
        __atomic_add_fetch(&ledger.header->lost_children, 1, __ATOMIC_RELAXED);
    }
    for (int i = 0; i < TABLE_COUNT; i++) {
        make_private(ledger.tables[i].rows, ledger.tables[i].mapped);
    }
    make_private(ledger.header, page_up(sizeof *ledger.header));
    free_pages(ledger.next_bank, runtime.page_size);
    ledger.detached = true;
    runtime.report_failure = NULL;
}

void ledger_fork(void) {
    struct counts_text command = ledger.header->command;
    struct counts_added_events events = ledger.header->events;
    ledger.pid = sys(SYS_getpid);
    ledger.tables[TABLE_THREADS].count = ledger.tables[TABLE_BANKS].count = ledger.tables[TABLE_SHARES].count = 0;
    ledger.tables[TABLE_SLICES].count = ledger.tables[TABLE_AMOUNTS].count = ledger.mapped_banks = 0;
    if (ledger.detached) {
        return;
    }
    struct lifted_limits limits = limit_lift();
    if (ledger.settings.skip_children || !move_to_new_file()) {
        detach();
    }
    limit_restore(&limits);
    for (uint32_t i = 0; i < ledger.tables[TABLE_NOTES].count; i++) {
        struct counts_note *note = &LEDGER_ROWS(NOTES, note)[i];
        note->value = note->kind == NOTE_UNCOUNTED ? 0 : note->value;
    }
    for (int i = 0; i < TABLE_COUNT; i++) {
        ledger.header->rows[i] = ledger.tables[i].count;
    }
    ledger.header->forked = true;
    ledger.header->command = command;
    ledger.header->events = events;
}
