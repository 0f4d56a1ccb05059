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

/* How much of a table is mapped from its base. The rest of the base's last page is a copy. */
static size_t shared_bytes(enum counts_table table) {
    return page_down((uint64_t)ledger.base_rows[table] * counts_row_sizes[table]);
}

/* The header comes last: in a forked child it is what keeps the parent's file from being final. */
static void map_file(int fd) {
    for (int i = 0; i < TABLE_COUNT; i++) {
        size_t own = shared_bytes(i);
        map_part(fd, (char *)ledger.tables[i].rows + own, ledger.tables[i].mapped - own, counts_table_offset(i) + own);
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
        ledger.tables[i] = (struct array){array_next_address(), mapped, count};
    }
    map_file(fd);
}

static uint32_t sum_of(const uint8_t *bytes, size_t size) {
    const uint64_t even = UINT64_C(0x00ff00ff00ff00ff), lanes = UINT64_C(0x0001000100010001);
    uint32_t sum = 0;
    for (uint64_t word = 0; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum += ((word & even) + (word >> 8 & even)) * lanes >> 48;
    }
    while (size-- > 0) {
        sum += *bytes++;
    }
    return sum;
}

static uint32_t sum_of_own_rows(enum counts_table table) {
    const struct array *array = &ledger.tables[table];
    size_t own = shared_bytes(table);
    return sum_of((const uint8_t *)array->rows + own, (size_t)array->count * counts_row_sizes[table] - own);
}

bool ledger_code_is_intact(void) {
    bool intact = true;
    for (int table = TABLE_FIRST_SAVED; table < TABLE_FIRST_SAVED + COUNTS_SAVED_TABLES; table++) {
        intact &= ledger.sums[table] == sum_of_own_rows(table);
    }
    return intact;
}

void ledger_fill(enum counts_table table, uint32_t row, const void *rows, size_t count) {
    size_t size = count * counts_row_sizes[table];
    memcpy((char *)ledger.tables[table].rows + (size_t)row * counts_row_sizes[table], rows, size);
    ledger.sums[table] += table >= TABLE_FIRST_SAVED ? sum_of(rows, size) : 0;
}

uint32_t ledger_append(enum counts_table table, const void *rows, size_t count) {
    ASSERT_LOCKED();
    struct array *array = &ledger.tables[table];
    array_extend(array, count, counts_row_sizes[table]);
    ledger_fill(table, array->count - count, rows, count);
    __atomic_store_n(&ledger.header->rows[table], array->count, __ATOMIC_RELEASE);
    return array->count - count;
}

void ledger_share_rows(enum counts_table table, uint32_t rows, int fd, uint64_t offset) {
    struct array *array = &ledger.tables[table];
    size_t size = (size_t)rows * counts_row_sizes[table];
    uint32_t damage = ledger.sums[table] - sum_of_own_rows(table);
    ledger.base_rows[table] = rows;
    size_t shared = shared_bytes(table);
    if (array->count == 0) {
        array_extend(array, rows, counts_row_sizes[table]);
        array->has_grown = false;
        checked(sys(SYS_pread64, fd, (char *)array->rows + shared, size - shared, offset + shared));
        __atomic_store_n(&ledger.header->rows[table], rows, __ATOMIC_RELEASE);
    }
    if (shared != 0) {
        checked(sys(SYS_mmap, array->rows, shared, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, offset));
    }
    ledger.sums[table] = sum_of_own_rows(table) + damage;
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

int ledger_create_memory_file(const char *name) {
    bool has_room = limit_current(RLIMIT_FSIZE) >= COUNTS_FILE_SIZE;
    return has_room ? (int)sys(SYS_memfd_create, name, MFD_ALLOW_SEALING | MFD_CLOEXEC) : -EFBIG;
}

int ledger_create(void) {
    int fd = ledger_create_memory_file("tally-counts");
    if (fd < 0) {
        return fd;
    }
    struct counts_header header = {.magic = COUNTS_MAGIC, .settings = ledger.settings};
    long result = sys(SYS_ftruncate, fd, COUNTS_FILE_SIZE);
    if (result == 0) {
        result = sys(SYS_pwrite64, fd, &header, sizeof header, 0);
    }
    if (result < 0) {
        sys(SYS_close, fd);
        return (int)result;
    }
    return fd;
}

static bool move_to_new_file(const struct counts_bases *bases) {
    int fd = ledger_create();
    bool copied =
        fd >= 0 && sys(SYS_pwrite64, fd, bases, sizeof *bases, offsetof(struct counts_header, bases)) == sizeof *bases;
    for (int i = 0; copied && i < TABLE_COUNT; i++) {
        size_t own = shared_bytes(i);
        long size = (long)((size_t)ledger.tables[i].count * counts_row_sizes[i] - own);
        copied = size == 0 ||
                 sys(SYS_pwrite64, fd, (char *)ledger.tables[i].rows + own, size, counts_table_offset(i) + own) == size;
    }
    if (!copied || !collector_adopt(fd)) {
        sys(SYS_close, fd);
        return false;
    }
    ledger_expect_copy(-1);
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
        make_private((char *)ledger.tables[i].rows + shared_bytes(i), ledger.tables[i].mapped - shared_bytes(i));
    }
    ledger_expect_copy(-1);
    make_private(ledger.header, page_up(sizeof *ledger.header));
    free_pages(ledger.next_bank, runtime.page_size);
    ledger.detached = true;
    runtime.report_failure = NULL;
}

void ledger_expect_copy(int change) {
    __atomic_add_fetch(&ledger.header->copiers, ledger.detached ? 0 : change, __ATOMIC_ACQ_REL);
}

bool ledger_is_being_copied(void) {
    return __atomic_load_n(&ledger.header->copiers, __ATOMIC_ACQUIRE) != 0;
}

void ledger_cut(enum counts_table table) {
    ledger.tables[table].count = ledger.base_rows[table];
    __atomic_store_n(&ledger.header->rows[table], ledger.base_rows[table], __ATOMIC_RELEASE);
}

/* The file must make sense at each step, since the process may be killed. */
void ledger_renew(void) {
    ledger.renewals++;
    for (int table = TABLE_FIRST_SAVED + COUNTS_SAVED_TABLES; table-- > TABLE_FIRST_SAVED;) {
        ledger_cut(table);
    }
    for (uint32_t i = 0; i < ledger.tables[TABLE_NOTES].count; i++) {
        LEDGER_ROWS(NOTES, note)[i].blocks = 0;
    }
    __atomic_store_n(&ledger.header->renewal, 0, __ATOMIC_RELEASE);
}

void ledger_fork(void) {
    struct counts_text command = ledger.header->command;
    struct counts_added_events events = ledger.header->events;
    struct counts_bases bases = {true, ledger.base_id != 0, {ledger.base_id}};
    uint32_t tracer = ledger.header->tracer;
    ledger.pid = sys(SYS_getpid);
    ledger.tables[TABLE_THREADS].count = ledger.tables[TABLE_BANKS].count = ledger.tables[TABLE_SHARES].count = 0;
    ledger.tables[TABLE_SLICES].count = ledger.tables[TABLE_AMOUNTS].count = ledger.mapped_banks = 0;
    if (ledger.detached) {
        return;
    }
    struct lifted_limits limits = limit_lift();
    if (ledger.settings.skip_children || !move_to_new_file(&bases)) {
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
    ledger.header->tracer = tracer;
}
