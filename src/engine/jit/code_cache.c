/* The gates, then three eighths of cold code and three of traces. The last quarter has stubs going up, and literals
 * coming down. */
#include "engine/jit/code_cache.h"

#include "engine/core/state.h"
#include "engine/jit/link.h"
#include "engine/jit/renewal.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>

enum {
    LEAST_SIZE = 512 << 10,
    HUGE_PAGE = 2 << 20,
    LARGEST_FRAGMENT = 48 << 10,
    RESERVE = LARGEST_FRAGMENT * 3 / 2 + 3 * GRANULE,
    STUBS_PER_FRAGMENT = 512,
    STUBS_MADE_AHEAD = 32,     /* more than space_add_exit writes at once */
    ZONE_BITS = 15,            /* how much of the program shares a chunk; each chunk wastes half a granule */
    SMALL_PROGRAM = 512 << 10, /* code that the TLB covers wherever it lies is best packed without gaps */
};

_Static_assert((int)GATES_ROOM <= (int)GRANULE, "the gates come before the cold code");

struct jit jit;

static uint32_t granule_up(size_t offset) {
    return (offset + GRANULE - 1) / GRANULE * GRANULE;
}

static void clear_return_sites(void) {
    for (uint32_t bank = 0; bank < ledger.banks.count; bank++) {
        for (unsigned i = 0; i < RETURN_SITES; i++) {
            __atomic_store_n(&bank_at(bank)->scratch->return_sites[i], jit.space.stray_return, __ATOMIC_RELAXED);
        }
    }
}

static void reset(void) {
    for (int i = 0; i < STREAM_COUNT; i++) {
        jit.streams[i].unused = jit.streams[i].start;
        jit.last_fragments[i].count = 0;
        map_clear(&jit.streams[i].chunks_by_zone);
    }
    jit.fragments.count = jit.chunks.count = jit.space.marks.count = jit.space.exits.count = 0;
    jit.space.literals = (uint64_t *)code_at(jit.size);
    space_add_exit(&jit.space, (struct exit){0});
    struct chunk *chunk = code_cache_chunk(STREAM_COLD, 0, ENTRY_ROOM);
    struct builder builder = fragment_begin(chunk, NONE, 1);
    jit.space.stray_return = builder.start;
    emit_stray_return(&builder);
    fragment_end(chunk, &builder);
    clear_return_sites();
}

size_t code_cache_size(void) {
    uint64_t wanted = page_up((uint64_t)ledger.settings.cache_kib << 10);
    wanted = wanted == 0 || wanted > arch.cache_size ? arch.cache_size : wanted;
    return limit_share_of_address_space(wanted < LEAST_SIZE ? LEAST_SIZE : wanted, 8);
}

void code_cache_init(void *base) {
    jit.space.base = base;
    jit.size = code_cache_size();
    uint32_t part = jit.size / 8 / GRANULE * GRANULE;
    jit.streams[STREAM_COLD] = (struct code_stream){.start = GRANULE, .end = 3 * part};
    jit.streams[STREAM_HOT] = (struct code_stream){.start = 3 * part, .end = 6 * part};
    jit.space.stubs = code_at(6 * part);
    /* A short run would spend longer clearing huge pages than it gains from them. */
    if (part >= HUGE_PAGE) {
        sys(SYS_madvise, code_at(HUGE_PAGE), 6 * part - HUGE_PAGE, MADV_HUGEPAGE);
    }
}

void code_cache_start_empty(void) {
    emit_gates(&jit.space);
    reset();
    lookup_clear(&jit.space);
}

/* Many traces are worth a copy, which lies in huge pages. */
static void archive_code(struct archive *archive, const void *start, const void *end) {
    uint64_t first = page_down((uintptr_t)start), size = (uintptr_t)end - first;
    bool copies = start == code_at(jit.streams[STREAM_HOT].start) && size >= SMALL_PROGRAM / 2;
    archive_memory(archive, (void *)first, size, copies ? ARCHIVE_COPY : PROT_READ | PROT_WRITE | PROT_EXEC);
}

void code_cache_archive(struct archive *archive) {
    struct code_space *space = &jit.space;
    for (struct code_stream *stream = jit.streams; stream < jit.streams + STREAM_COUNT; stream++) {
        ARCHIVE_VALUE(archive, stream->unused);
        archive_code(archive, code_at(stream->start), code_at(stream->unused));
        archive_map(archive, &stream->chunks_by_zone);
        archive_array(archive, &jit.last_fragments[stream - jit.streams], sizeof(uint32_t));
    }
    archive_array(archive, &jit.fragments, sizeof(struct fragment));
    archive_array(archive, &jit.chunks, sizeof(struct chunk));
    archive_array(archive, &space->marks, sizeof(struct mark));
    archive_array(archive, &space->exits, sizeof(struct exit));
    archive_value(archive, (void *)&space->literals, sizeof space->literals);
    archive_value(archive, (void *)&space->stray_return, sizeof space->stray_return);
    archive_code(archive, space->stubs, space_stub(space, space->exits.count + STUBS_MADE_AHEAD));
    archive_code(archive, space->literals, code_at(jit.size));
    emit_archive(archive, space);
    if (archive->is_loading) {
        emit_gates(space);
        clear_return_sites();
    }
}

bool fragments_hold(uint64_t address) {
    return address >= (uintptr_t)code_at(jit.streams[STREAM_COLD].start) && address < (uintptr_t)jit.space.stubs;
}

static struct chunk *chunk_of(struct code_stream *stream, uint64_t zone) {
    uint32_t *row = map_place(&stream->chunks_by_zone, zone);
    if (*row == NONE) {
        *row = jit.chunks.count;
        *ARRAY_PUSH(&jit.chunks, struct chunk) = (struct chunk){0};
    }
    return ARRAY_AT(&jit.chunks, struct chunk, *row);
}

struct chunk *code_cache_chunk(enum stream stream, uint64_t address, size_t size) {
    struct code_stream *chosen = &jit.streams[stream];
    bool bounded = size != ANY_SIZE;
    uint64_t zone = chosen->unused - chosen->start < SMALL_PROGRAM ? 0 : address >> ZONE_BITS;
    struct chunk *chunk = chunk_of(chosen, bounded ? 1 + zone : 0);
    size = bounded ? size : LARGEST_FRAGMENT;
    if (chunk->end - chunk->next < size) {
        chunk->next = chunk->end == chosen->unused ? chunk->next : chosen->unused;
        chunk->end = chosen->unused = granule_up(chunk->next + (bounded ? size : size + size / 2));
        ASSERT(chosen->unused <= chosen->end);
        struct array *last = &jit.last_fragments[stream];
        array_extend(last, (chosen->unused - chosen->start) / GRANULE - last->count, sizeof(uint32_t));
    }
    return chunk;
}

static uint32_t *last_fragment_at(uint32_t offset) {
    enum stream stream = offset < jit.streams[STREAM_HOT].start ? STREAM_COLD : STREAM_HOT;
    return ARRAY_AT(&jit.last_fragments[stream], uint32_t, (offset - jit.streams[stream].start) / GRANULE);
}

struct builder fragment_begin(struct chunk *chunk, uint32_t path, unsigned alignment) {
    ASSERT_LOCKED();
    uint32_t start = (chunk->next + alignment - 1) & -alignment;
    *ARRAY_PUSH(&jit.fragments, struct fragment) =
        (struct fragment){start, path, jit.space.marks.count, chunk->last_fragment};
    *ARRAY_PUSH(&jit.space.marks, struct mark) = (struct mark){.place = ENTERING_ENGINE};
    chunk->last_fragment = jit.fragments.count - 1;
    return (struct builder){
        .code = {code_at(start)}, .space = &jit.space, .start = code_at(start), .whole_path = path, .path = path};
}

void fragment_end(struct chunk *chunk, struct builder *builder) {
    ASSERT(chunk->last_fragment == jit.fragments.count - 1);
    emit_finish(builder);
    chunk->next = code_offset(builder->code.at);
    if (chunk->next + MAX_INSTRUCTION >= chunk->end) {
        engine_fail(0, "translated code has outgrown its room; please report this");
    }
    for (uint32_t at = code_offset(builder->start) / GRANULE * GRANULE; at < chunk->next; at += GRANULE) {
        *last_fragment_at(at) = chunk->last_fragment;
    }
}

const struct mark *fragment_marks_end(const struct fragment *fragment) {
    bool is_newest = fragment == fragment_get(jit.fragments.count - 1);
    return ARRAY_AT(&jit.space.marks, struct mark, is_newest ? jit.space.marks.count : fragment[1].first_mark);
}

const struct mark *fragment_find_mark(uint64_t address, const struct fragment **fragment) {
    ASSERT(fragments_hold(address));
    uint32_t offset = code_offset((const uint8_t *)address);
    const struct fragment *found = fragment_get(*last_fragment_at(offset));
    while (found->start > offset) {
        found = fragment_get(found->previous);
    }
    const struct mark *mark = fragment_marks_end(found) - 1;
    while (found->start + mark->offset > offset) {
        mark--;
    }
    *fragment = found;
    return mark;
}

bool code_cache_needs_flush(void) {
    const struct code_stream *cold = &jit.streams[STREAM_COLD];
    const struct code_stream *hot = &jit.streams[STREAM_HOT];
    return jit.flushing || jit.renewal.is_due || cold->end - cold->unused < RESERVE ||
           hot->end - hot->unused < RESERVE ||
           space_stub(&jit.space, jit.space.exits.count + STUBS_PER_FRAGMENT) > (uint8_t *)jit.space.literals;
}

/* With no link left, every thread reaches the engine at the end of its block or trace. */
void code_cache_begin_flush(void) {
    jit.flushing = true;
    link_drop_all();
    lookup_clear(&jit.space);
    clear_return_sites();
    /* A thread back from a system call sets `in_cache` and reads the table with no fence in between. Taking a page away
     * interrupts every processor that runs this process, and so serves as that fence. */
    volatile char *fence = allocate_pages(runtime.page_size);
    *fence = 1;
    free_pages((void *)fence, runtime.page_size);
}

static bool is_occupied(void) {
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        if (thread->live && __atomic_load_n(&thread->scratch->in_cache, __ATOMIC_ACQUIRE) == 1) {
            return true;
        }
    }
    return false;
}

void code_cache_flush(void) {
    if (!jit.flushing) {
        code_cache_begin_flush();
    }
    while (jit.flushing && is_occupied()) {
        engine_yield();
    }
    if (jit.flushing) {
        renewal_run();
        reset();
        jit.flushing = false;
        jit.saved.key = COUNTS_NO_KEY; /* most of its blocks now have no code */
    }
}
