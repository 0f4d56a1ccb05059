#include "engine/record/base.h"

#include "engine/arch/arch.h"
#include "engine/record/collector.h"
#include "engine/record/path.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <string.h>

static struct counts_saved *header_of(struct archive *archive) {
    return (struct counts_saved *)archive->values;
}

void base_begin_saving(struct archive *archive, uint64_t key) {
    uint64_t unique[] = {arch_ticks(), ledger.pid, ledger.base_id};
    struct counts_saved header = {COUNTS_SAVED_MAGIC, hash_bytes(0, unique, sizeof unique) << 1 | 1,
                                  .mappings = ledger.tables[TABLE_MAPPINGS].count};
    int draft = key != COUNTS_NO_KEY ? collector_ask_file(REQUEST_DRAFT, key) : -1;
    archive_begin_saving(archive, draft >= 0 ? draft : ledger_create_memory_file("tally-translations"));
    for (int i = 0; i < COUNTS_SAVED_TABLES; i++) {
        const struct array *table = &ledger.tables[TABLE_FIRST_SAVED + i];
        header.rows[i] = table->count;
        header.offsets[i] =
            archive_bytes(archive, table->rows, (size_t)table->count * counts_row_sizes[TABLE_FIRST_SAVED + i]);
    }
    ARCHIVE_VALUE(archive, header);
}

static bool hand_over(struct archive *archive, uint64_t key) {
    header_of(archive)->size = archive->size;
    return archive_end_saving(archive) && collector_keep(key, archive->fd);
}

bool base_end_saving(struct archive *archive, uint64_t key) {
    bool is_kept = hand_over(archive, key);
    sys(SYS_close, archive->fd);
    return is_kept;
}

bool base_begin_loading(struct archive *archive, uint64_t key) {
    if (!archive_begin_loading(archive, collector_ask_file(REQUEST_SAVED, key))) {
        return false;
    }
    archive->used = sizeof(struct counts_saved);
    return true;
}

/* The id is in the header's list already. */
static void use(const struct counts_saved *header, int fd) {
    __atomic_add_fetch(&ledger.header->bases.count, 1, __ATOMIC_RELEASE);
    for (int i = 0; i < COUNTS_SAVED_TABLES; i++) {
        ledger_share_rows(TABLE_FIRST_SAVED + i, header->rows[i], fd, header->offsets[i]);
    }
    ledger.base_id = header->id;
}

void base_load(const struct archive *archive) {
    const struct counts_saved *header = (const struct counts_saved *)archive->values;
    for (uint32_t i = 0; i < header->mappings; i++) {
        ledger_append(TABLE_MAPPINGS, &(struct counts_mapping){.kind = MAPPING_UNUSED}, 1);
    }
    ledger.header->bases.ids[0] = header->id;
    use(header, archive->fd);
}

void base_end_loading(const struct archive *archive) {
    __atomic_store_n(&ledger.header->bases.is_settled, true, __ATOMIC_RELEASE);
    if (archive->fd >= 0) {
        sys(SYS_close, archive->fd);
    }
}

void base_before_fork(void) {
    enum { FIXED_COST = 256 << 10 }; /* of a new base, in bytes that take as long to copy */
    struct counts_bases *bases = &ledger.header->bases;
    uint64_t all = FIXED_COST;
    for (int table = TABLE_FIRST_SAVED; table < TABLE_FIRST_SAVED + COUNTS_SAVED_TABLES; table++) {
        all += (uint64_t)ledger.tables[table].count * counts_row_sizes[table];
        ledger.copied_by_forks +=
            (uint64_t)(ledger.tables[table].count - ledger.base_rows[table]) * counts_row_sizes[table];
    }
    if (ledger.copied_by_forks < all || bases->count >= COUNTS_MOST_BASES || ledger.detached ||
        ledger.settings.skip_children) {
        return;
    }
    struct archive archive;
    struct lifted_limits limits = limit_lift();
    base_begin_saving(&archive, COUNTS_NO_KEY);
    bases->ids[bases->count] = header_of(&archive)->id;
    if (hand_over(&archive, COUNTS_NO_KEY)) {
        use(header_of(&archive), archive.fd);
    }
    ledger.copied_by_forks = 0;
    sys(SYS_close, archive.fd);
    limit_restore(&limits);
}
