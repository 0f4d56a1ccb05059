/* Fuzzes the reading and folding of a counts file. */
#include "collect/exact/fold.h"
#include "collect/shared_file.h"
#include "packed_counts.h"

#include <sys/param.h>

static int unpack(const uint8_t *data, const uint8_t *end) {
    struct synthetic file = synthetic_new(0, "");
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
    int fd = unpack(data + 1, data + size);
    if (data[0] & FLAG_SEALED) {
        shared_file_try_seal(fd);
    }
    struct counts_file file;
    struct error error;
    if (counts_open(&file, fd, NULL, &error)) {
        struct fold fold;
        fold_open(&fold, profile_new("count", NULL), data[0] & FLAG_INSTRUCTIONS);
        fold.only_in = data[0] & FLAG_ONLY_IN ? "chosen" : NULL;
        fold_add(&fold, &file, (struct file_origin){0});
        counts_instructions(&file);
        fold_close(&fold);
        check_sums(fold.profile);
        profile_free(fold.profile);
        counts_close(&file);
    }
    close(fd);
    return 0;
}
