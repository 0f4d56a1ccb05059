#include "engine/cache.h"

#include "engine/link.h"
#include "engine/linux/layout.h"
#include "engine/linux/limit.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/path.h"
#include "engine/thread.h"
#include "engine/util/lock.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/lookup.h"
#include "engine/x86_64/stub.h"
#include "engine/x86_64/switch.h"

#include <sys/mman.h>

enum {
    USUAL_SIZE = 256 << 20,
    LEAST_SIZE = 512 << 10,
    HUGE_PAGE = 2 << 20,
    LARGEST_PIECE = 48 << 10,
    RESERVE = LARGEST_PIECE * 3 / 2 + 3 * PAGE,
    STUBS_PER_PIECE = 512,
    AREA_BITS = 15,            /* how much of the program shares a lane; each lane wastes half a page */
    SMALL_PROGRAM = 512 << 10, /* code that the TLB covers wherever it lies is best packed without gaps */
};

struct cache cache;

/* Row 0 is never used, so that 0 ends a list. */
static struct array exits;

static struct array lanes;

/* For each page, the last piece that has a byte in it. */
static uint32_t *last_pieces;

/* The last part of the cache has the far jump that all stubs share, then stubs going up, and literals coming down. */
static uint8_t *enter, *stubs;
static uint64_t *literals;

static bool flushing;

uint8_t *cache_stub(uint32_t exit) {
    return stubs + stub_offset(exit);
}

static void clear_landings(void) {
    for (struct bank *bank = all_banks; bank != NULL; bank = bank->next) {
        call_clear_landings(bank);
    }
}

static void reset(void) {
    for (int i = 0; i < STREAM_COUNT; i++) {
        cache.streams[i].unused = cache.streams[i].start;
        map_clear(&cache.streams[i].lane_by_area);
    }
    cache.pieces.count = cache.marks.count = lanes.count = exits.count = 0;
    literals = (uint64_t *)(cache.base + cache.size);
    cache_add_exit((struct exit){0});
    call_translate_stray_return();
    clear_landings();
}

static void divide(void) {
    size_t part = cache.size / 8;
    cache.streams[STREAM_COLD] = (struct cache_stream){.start = PAGE, .end = page_down(3 * part)}; /* 0 is no code */
    cache.streams[STREAM_HOT] = (struct cache_stream){.start = page_down(3 * part), .end = page_down(6 * part)};
    last_pieces = allocate_pages(cache.size / PAGE * sizeof *last_pieces);
    struct code code = {enter = cache.base + 6 * part};
    emit_far_jump(&code, switch_enter);
    stubs = code.at;
    /* A short run would spend longer clearing huge pages than it gains from them. */
    if (part >= HUGE_PAGE) {
        sys(SYS_madvise, cache.base + HUGE_PAGE, 6 * part - HUGE_PAGE, MADV_HUGEPAGE);
    }
}

void cache_init(uint64_t avoid_start, uint64_t avoid_end) {
    size_t wanted = ledger.settings.cache_kib != 0 ? page_up((uint64_t)ledger.settings.cache_kib << 10) : USUAL_SIZE;
    wanted = wanted < LEAST_SIZE ? LEAST_SIZE : wanted > USUAL_SIZE ? USUAL_SIZE : wanted;
    cache.size = limit_share_of_address_space(wanted, 8);
    /* Images lie below the cache, and must not move with its size. */
    size_t room = ledger.settings.repeat.enabled ? limit_share_of_address_space(USUAL_SIZE, 8) : cache.size;
    uint64_t address = LAYOUT_CACHE_TOP - room;
    address = avoid_start < LAYOUT_CACHE_TOP && avoid_end > address ? 0 : address;
    cache.base = maps_reserve(address, room, PROT_READ | PROT_WRITE | PROT_EXEC);
    maps_reserve(LAYOUT_LOOKUP, LAYOUT_TABLES_END - LAYOUT_LOOKUP, PROT_READ | PROT_WRITE);
    divide();
    reset();
    lookup_clear();
}

bool cache_holds_piece(uint64_t address) {
    return address >= (uint64_t)cache.base && address < (uint64_t)enter;
}

static struct lane *lane_of(struct cache_stream *stream, uint64_t area) {
    uint32_t *row = map_place(&stream->lane_by_area, area);
    if (*row == NONE) {
        *row = lanes.count;
        *ARRAY_PUSH(&lanes, struct lane) = (struct lane){0};
    }
    return (struct lane *)lanes.rows + *row;
}

struct lane *cache_lane(enum stream stream, uint64_t address, size_t size) {
    struct cache_stream *chosen = &cache.streams[stream];
    bool bounded = size != ANY_SIZE;
    uint64_t area = chosen->unused - chosen->start < SMALL_PROGRAM ? 0 : address >> AREA_BITS;
    struct lane *lane = lane_of(chosen, bounded ? 1 + area : 0);
    size = bounded ? size : LARGEST_PIECE;
    if (lane->end - lane->next < size) {
        lane->next = lane->end == chosen->unused ? lane->next : chosen->unused;
        lane->end = chosen->unused = page_up(lane->next + (bounded ? size : size + size / 2));
    }
    return lane;
}

void cache_end_piece(struct lane *lane, const uint8_t *end) {
    uint32_t start = ((const struct piece *)cache.pieces.rows)[lane->last_piece].start;
    lane->next = cache_offset(end);
    if (lane->next + MAX_INSTRUCTION >= lane->end) {
        ledger_fail(125, 0, "translated code has outgrown its room; please report this");
    }
    for (uint32_t page = start / PAGE; page * PAGE < lane->next; page++) {
        last_pieces[page] = lane->last_piece;
    }
}

const struct mark *cache_find_mark(uint64_t address, const struct piece **piece) {
    const struct piece *pieces = cache.pieces.rows;
    const struct mark *marks = cache.marks.rows;
    uint32_t offset = cache_offset((const uint8_t *)address);
    uint32_t found = last_pieces[offset / PAGE];
    while (pieces[found].start > offset) {
        found = pieces[found].previous;
    }
    uint32_t mark = (found + 1 < cache.pieces.count ? pieces[found + 1].first_mark : cache.marks.count) - 1;
    while (pieces[found].start + marks[mark].offset > offset) {
        mark--;
    }
    *piece = &pieces[found];
    return &marks[mark];
}

uint32_t cache_exit_count(void) {
    return exits.count;
}

struct exit *cache_exit(uint32_t exit) {
    return (struct exit *)exits.rows + exit;
}

uint8_t *cache_add_exit(struct exit exit) {
    uint32_t number = exits.count;
    *ARRAY_PUSH(&exits, struct exit) = exit;
    if (number % STUBS_PER_GROUP == 0) {
        stub_emit_group(stubs, number, enter);
    }
    return cache_stub(number);
}

const uint64_t *cache_literal(uint64_t value) {
    *--literals = value;
    return literals;
}

bool cache_needs_flush(void) {
    const struct cache_stream *cold = &cache.streams[STREAM_COLD];
    const struct cache_stream *hot = &cache.streams[STREAM_HOT];
    return flushing || cold->end - cold->unused < RESERVE || hot->end - hot->unused < RESERVE ||
           cache_stub(exits.count + STUBS_PER_PIECE) > (uint8_t *)literals;
}

/* With no link left, every thread reaches the engine at the end of its block or trace. */
static void begin_flush(void) {
    flushing = true;
    link_drop_all();
    lookup_clear();
    clear_landings();
    /* A thread back from a system call sets SLOT_IN_CACHE and reads the table with no fence in between. Taking rights
     * away from a page interrupts every processor that runs this process, and so serves as that fence. */
    static _Alignas(PAGE) volatile char fence[PAGE];
    fence[0] = 1;
    sys(SYS_mprotect, fence, PAGE, PROT_READ);
    sys(SYS_mprotect, fence, PAGE, PROT_READ | PROT_WRITE);
}

static bool is_occupied(void) {
    for (const struct thread *thread = all_threads; thread != NULL; thread = thread->next) {
        if (thread->live && __atomic_load_n(&thread->bank->in_cache, __ATOMIC_ACQUIRE)) {
            return true;
        }
    }
    return false;
}

void cache_flush(void) {
    if (!flushing) {
        begin_flush();
    }
    while (flushing && is_occupied()) {
        engine_unlock();
        sys(SYS_sched_yield);
        engine_lock();
    }
    if (flushing) {
        reset();
        flushing = false;
    }
}
