/* Fuzzes the reading and folding of a counts file. */
#include "collect/exact/fold.h"
#include "collect/script/rows.h"
#include "collect/script/script.h"
#include "collect/shared_file.h"
#include "packed_counts.h"

#include <sys/param.h>

enum { BASE_ID = 1 };

/* The header's numbers come from the first bytes, and the tables from the rest. */
static void add_base(struct bases *bases, const uint8_t *data, size_t size) {
    uint8_t numbers[2 + 2 * COUNTS_SAVED_TABLES] = {0};
    memcpy(numbers, data, MIN(size, sizeof numbers));
    size_t page = sysconf(_SC_PAGESIZE);
    struct counts_saved header = {COUNTS_SAVED_MAGIC, BASE_ID, page + size - numbers[0] % 2, numbers[1]};
    for (int i = 0; i < COUNTS_SAVED_TABLES; i++) {
        header.rows[i] = numbers[2 + 2 * i];
        header.offsets[i] = numbers[3 + 2 * i] % 3 * page + numbers[3 + 2 * i] / 128;
    }
    int fd = shared_file_create("saved");
    if (pwrite(fd, &header, sizeof header, 0) < 0 || pwrite(fd, data, size, (off_t)page) < 0) {
        abort();
    }
    bases_add(bases, fd, true);
}

static int unpack(const uint8_t *data, const uint8_t *end, bool has_base) {
    struct synthetic file = synthetic_new(0, "");
    file.header.bases = (struct counts_bases){true, has_base, {BASE_ID}};
    memset(file.header.rows, 0, sizeof file.header.rows);
    file.header.bank_capacity = *data++;
    for (int table = 0; table < TABLE_COUNT && end - data >= 2; table++) {
        size_t size = MIN(data[0] | data[1] << 8, end - data - 2);
        synthetic_rows(&file, table, data + 2, row_sizes[table], size / row_sizes[table]);
        data += 2 + size;
    }
    synthetic_write(&file, data, end - data, counts_bank_offset(file.header.bank_capacity, 0));
    synthetic_finish(&file, COUNTS_EXITED);
    return file.fd;
}

/* Whatever the counters hold, processes must account for every instruction of the functions. */
static void check_sums(const struct profile *profile) {
    uint64_t sum = 0;
    for (ptrdiff_t i = 0; i < arrlen(profile->processes); i++) {
        sum += profile->processes[i].cost[EVENT_INSTRUCTIONS];
    }
    if (sum != profile->events[EVENT_INSTRUCTIONS].total) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) {
        return 0;
    }
    int fd = unpack(data + 1, data + size, data[0] & FLAG_BASE);
    struct bases bases = {0};
    if (data[0] & FLAG_BASE) {
        add_base(&bases, data + 1, size - 1);
    }
    if (data[0] & FLAG_SEALED) {
        shared_file_try_seal(fd);
    }
    struct counts_file file;
    struct error error;
    if (counts_open(&file, fd, &bases, &error)) {
        struct fold fold;
        fold_open(&fold, profile_new("count", NULL), data[0] & FLAG_INSTRUCTIONS);
        fold.only_in = data[0] & FLAG_ONLY_IN ? "chosen" : NULL;
        fold.calls.limit = data[0] & FLAG_CALLS ? 2 : 0;
        struct script_run script = {fold.profile};
        fold.script = data[0] & FLAG_SCRIPT ? &script : NULL;
        fold_add(&fold, &file, (struct file_origin){0});
        counts_instructions(&file);
        if (file.base != NULL) {
            fold_release_base(&fold, file.base);
        }
        fold_close(&fold);
        if (script.rows != NULL) {
            script_rows_finish(script.rows);
            script_rows_free(script.rows);
        }
        check_sums(fold.profile);
        profile_free(fold.profile);
        counts_close(&file);
    }
    if (arrlen(bases.all) > 0) {
        bases_remove(&bases, bases.all[0]);
    }
    arrfree(bases.all);
    close(fd);
    return 0;
}
