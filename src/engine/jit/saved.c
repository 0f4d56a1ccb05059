#include "engine/jit/saved.h"

#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/code_cache.h"
#include "engine/jit/journal.h"
#include "engine/jit/link.h"
#include "engine/jit/policy.h"
#include "engine/record/base.h"
#include "engine/record/collector.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <link.h>
#include <string.h>

/* Costs, in the time that it takes to translate one cold block. */
enum { COST_OF_HOT_FRAGMENT = 3, COST_OF_A_SAVE = 300, FRAGMENTS_SAVED_FOR_ONE = 8 };

enum { MOST_MAPPINGS = 4000, MOST_FRAGMENTS = 2 << 20 };

extern const ElfW(Ehdr) __ehdr_start; /* NOLINT(bugprone-reserved-identifier): the linker's name for it */

/* The notes have the build id, which the linker has made from all of the engine's code. */
static uint64_t hash_engine(void) {
    const char *start = (const char *)&__ehdr_start;
    const ElfW(Phdr) *segments = (const void *)(start + __ehdr_start.e_phoff);
    uint64_t hash = 0;
    for (unsigned i = 0; i < __ehdr_start.e_phnum; i++) {
        hash =
            segments[i].p_type == PT_NOTE ? hash_bytes(hash, start + segments[i].p_vaddr, segments[i].p_filesz) : hash;
    }
    return hash;
}

/* All that translations depend on, but for the settings, which the collector adds, and the program's code. */
static uint64_t make_key(const char *program, uint64_t first_code) {
    uint64_t facts[] = {emit_signature(), runtime.page_size,    (uintptr_t)jit.space.base,
                        jit.size,         ledger.bank_capacity, first_code};
    return hash_bytes(hash_bytes(hash_engine(), facts, sizeof facts), program, strlen(program)) << 1 | 1;
}

static void archive_translations(struct archive *archive) {
    paths_archive(archive);
    blocks_archive(archive);
    code_cache_archive(archive);
    link_archive(archive);
    policy_archive(archive);
    jit.saved.fragments = jit.fragments.count;
    jit.saved.dropped = jit.dropped;
}

static bool load(struct archive *archive, const struct new_code *code, unsigned count) {
    images_archive(archive);
    for (unsigned i = 0; i < count; i++) {
        if (images_differ(&code[i])) {
            jit.saved.images = (struct array){0};
            return false;
        }
    }
    base_load(archive);
    archive_translations(archive);
    return true;
}

/* Under a limit on memory, a program must not fail for what an earlier one has left. */
void saved_load(const char *program, const struct new_code *code, unsigned count) {
    struct archive archive;
    archive.fd = -1;
    if (count > 0 && limit_current(RLIMIT_AS) == RLIM_INFINITY && limit_current(RLIMIT_DATA) == RLIM_INFINITY) {
        jit.saved.key = make_key(program, code[0].range.start);
    }
    if (jit.saved.key == COUNTS_NO_KEY || !base_begin_loading(&archive, jit.saved.key) ||
        !load(&archive, code, count)) {
        code_cache_start_empty();
    }
    base_end_loading(&archive);
}

/* What the fragments that are new would save a later process, and how many of them would not. */
static uint32_t weigh_new_fragments(uint32_t *useless) {
    uint32_t work = 0;
    for (uint32_t i = jit.saved.fragments; i < jit.fragments.count; i++) {
        const struct fragment *fragment = fragment_get(i);
        uint32_t block = fragment->path != NONE ? path_row(fragment->path)->block : NONE;
        if (block != NONE && images_can_keep(block)) {
            work += fragment->start < jit.streams[STREAM_HOT].start ? 1 : COST_OF_HOT_FRAGMENT;
        } else if (block != NONE && !(block_get(block)->flags & BLOCK_RETIRED)) {
            ++*useless;
        }
    }
    return work;
}

static bool save(uint64_t key_of_draft) {
    struct archive archive;
    base_begin_saving(&archive, key_of_draft);
    images_archive(&archive);
    archive_translations(&archive);
    return base_end_saving(&archive, jit.saved.key);
}

/* Work that is less than the cost of a save gets one by chance, in that proportion. So a process never spends more on
 * saving than on translating, on average, and yet what every process translates is saved in the end. */
void saved_offer(void) {
    if (jit.saved.key == COUNTS_NO_KEY || ledger.header->forked || ledger.detached ||
        (ledger.header->launch.is_first && !ledger.settings.has_store)) {
        return;
    }
    journal_read();
    uint32_t useless = jit.dropped;
    uint32_t work = weigh_new_fragments(&useless);
    uint64_t ticks = arch_ticks();
    uint64_t chance = hash_bytes(0, &ticks, sizeof ticks) >> 16;
    if (code_cache_needs_flush() || work <= chance % (COST_OF_A_SAVE + jit.fragments.count / FRAGMENTS_SAVED_FOR_ONE)) {
        return;
    }
    if (!ledger_code_is_intact()) {
        return;
    }
    struct lifted_limits limits = limit_lift();
    bool is_too_large = jit.fragments.count > MOST_FRAGMENTS || ledger.tables[TABLE_MAPPINGS].count > MOST_MAPPINGS;
    if (!is_too_large && useless <= jit.fragments.count / 2) {
        images_describe();
        if (limit_current(RLIMIT_FSIZE) >= COUNTS_FILE_SIZE && !save(jit.saved.key)) {
            save(COUNTS_NO_KEY); /* the disk is full, but the rest of the run can still have it */
        }
    } else if (is_too_large || jit.saved.dropped > jit.saved.fragments / 4) {
        collector_keep(jit.saved.key, -1); /* the next process starts afresh */
    }
    limit_restore(&limits);
}
