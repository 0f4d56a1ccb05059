#include "engine/ledger.h"

#include "engine/linux/collector.h"
#include "engine/linux/limit.h"
#include "engine/linux/sys.h"
#include "engine/x86_64/cpu.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, MAX_BANK_BYTES = 64 << 20 };

struct ledger ledger;

/* One mapped page at the start of the first unused bank. */
static void *next_bank;

static const uint8_t row_sizes[TABLE_COUNT] = {
#define X(NAME, type) sizeof(type),
    COUNTS_TABLES(X)
#undef X
};

static void *checked(long result) {
    if (sys_failed(result)) {
        ledger_fail(125, (int)-result,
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
        map_part(fd, ledger.tables[i].rows, ledger.tables[i].mapped, COUNTS_TABLE_OFFSET(i));
    }
    next_bank = map_part(fd, next_bank, PAGE, COUNTS_TABLE_OFFSET(TABLE_COUNT));
    ledger.header = map_part(fd, ledger.header, sizeof *ledger.header, 0);
    ledger.header->pid = ledger.pid;
    ledger.header->bank_capacity = ledger.bank_capacity;
    ledger.header->state = COUNTS_RUNNING;
    sys(SYS_close, fd);
}

void ledger_open(int fd) {
    ledger.header = map_part(fd, NULL, sizeof *ledger.header, 0);
    ledger.settings = ledger.header->settings;
    ledger.pid = sys(SYS_getpid);
    ledger.bank_capacity = limit_share_of_address_space(MAX_BANK_BYTES, 128) / sizeof(uint64_t);
    for (int i = 0; i < TABLE_COUNT; i++) {
        uint32_t count = ledger.header->rows[i];
        size_t mapped = page_up((uint64_t)count * row_sizes[i] + 1);
        ledger.tables[i] = (struct array){.rows = array_next_address(), .mapped = mapped, .count = count};
    }
    map_file(fd);
}

uint32_t ledger_append(enum counts_table table, const void *rows, size_t count) {
    struct array *array = &ledger.tables[table];
    memcpy(array_extend(array, count, row_sizes[table]), rows, count * row_sizes[table]);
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

uint32_t ledger_map_bank(void *address, struct counts_bank row) {
    size_t size = ledger.bank_capacity * sizeof(uint64_t);
    if (COUNTS_BANK_OFFSET(&ledger, ledger.tables[TABLE_BANKS].count + 2) > COUNTS_FILE_SIZE) {
        ledger_fail(125, 0, "the program has more threads and regions at once than the engine can count");
    }
    if (!ledger.detached) {
        checked(sys(SYS_mremap, next_bank, PAGE, size + PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, address));
        next_bank = (char *)address + size;
    }
    return ledger_append(TABLE_BANKS, &row, 1);
}

int ledger_create(void) {
    int fd = (int)sys(SYS_memfd_create, "tally-counts", MFD_ALLOW_SEALING | MFD_CLOEXEC);
    if (fd < 0) {
        return fd;
    }
    struct counts_header header = {.magic = COUNTS_MAGIC, .settings = ledger.settings};
    long result = limit_allows(RLIMIT_FSIZE, COUNTS_FILE_SIZE) ? sys(SYS_ftruncate, fd, COUNTS_FILE_SIZE) : -EFBIG;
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
        long size = (long)ledger.tables[i].count * row_sizes[i];
        copied = sys(SYS_pwrite64, fd, ledger.tables[i].rows, size, COUNTS_TABLE_OFFSET(i)) == size;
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
    free_pages(next_bank, PAGE);
    ledger.detached = true;
}

void ledger_fork(void) {
    struct counts_text command = ledger.header->command;
    ledger.pid = sys(SYS_getpid);
    ledger.tables[TABLE_THREADS].count = ledger.tables[TABLE_BANKS].count = ledger.tables[TABLE_SHARES].count = 0;
    ledger.tables[TABLE_STEPS].count = 0;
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
}

void ledger_fail(int status, int error, const char *format, ...) {
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, 0, sizeof(uint64_t));
    cpu_enter_library_for_good();
    char message[sizeof ledger.header->failure];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (error != 0 && length < (int)sizeof message) {
        snprintf(message + length, sizeof message - length, ": %s", strerror(error));
    }
    if (ledger.header == NULL || ledger.detached) {
        dprintf(2, "tally: %s\n", message);
    } else {
        memcpy(ledger.header->failure, message, sizeof message);
        ledger.header->failure_status = status;
        ledger.header->state = COUNTS_FAILED;
    }
    for (;;) {
        sys(SYS_exit_group, status);
    }
}
