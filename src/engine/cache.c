#include "engine/cache.h"

#include "engine/block.h"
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

struct user {
    uint32_t head;
    uint32_t next;
};

struct cache cache;

/* Row 0 of each is never used, so that 0 ends a list. */
static struct array exits, users;

static struct array lanes;

/* For each page, the last piece that has a byte in it. */
static uint32_t *last_pieces;

/* The last part of the cache has the far jump that all stubs share, then stubs going up, and literals coming down. */
static uint8_t *enter, *stubs;
static uint64_t *literals;

static bool flushing;

static uint8_t *stub_of(uint32_t exit) {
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
    cache.pieces.count = cache.marks.count = lanes.count = exits.count = users.count = 0;
    literals = (uint64_t *)(cache.base + cache.size);
    cache_add_exit((struct exit){0});
    ARRAY_PUSH(&users, struct user);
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
    uint64_t address = LAYOUT_CACHE_TOP - cache.size;
    address = avoid_start < LAYOUT_CACHE_TOP && avoid_end > address ? 0 : address;
    cache.base = maps_reserve(address, cache.size, PROT_READ | PROT_WRITE | PROT_EXEC);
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

struct exit *cache_exit(uint32_t exit) {
    return (struct exit *)exits.rows + exit;
}

uint8_t *cache_add_exit(struct exit exit) {
    uint32_t number = exits.count;
    *ARRAY_PUSH(&exits, struct exit) = exit;
    if (number % STUBS_PER_GROUP == 0) {
        stub_emit_group(stubs, number, enter);
    }
    return stub_of(number);
}

const uint64_t *cache_literal(uint64_t value) {
    *--literals = value;
    return literals;
}

const uint8_t *cache_entry(uint32_t block) {
    const struct block_code *code = &block_get(block)->code;
    uint32_t offset = code->trace != 0 ? code->trace : code->cold;
    return offset != 0 ? cache.base + offset : NULL;
}

static void aim(const struct exit *exit, uint32_t block) {
    struct block *info = block_get(block);
    if (exit->kind == EXIT_CALL && info->code.called == 0) {
        info->flags |= BLOCK_CALLED;
        info->code.called = cache_offset(call_translate_entry(block));
    }
    patch_jump(cache.base + exit->site, exit->kind == EXIT_CALL ? cache.base + info->code.called : cache_entry(block));
}

void cache_link(uint32_t exit, uint32_t block) {
    struct exit *row = cache_exit(exit);
    uint8_t *site = cache.base + row->site;
    if (jump_target(site) == stub_of(exit)) { /* or another thread came first */
        struct block *from = block_get(path_row(row->path)->block);
        from->successors[row->taken] = block;
        if ((from->kind == FORM_CALL || from->kind == FORM_INDIRECT_CALL) && !row->taken) {
            block_get(block)->flags |= BLOCK_AFTER_CALL;
        }
        row->next = block_get(block)->code.incoming;
        block_get(block)->code.incoming = exit;
        aim(row, block);
    }
}

uint32_t cache_exit_count(void) {
    return exits.count;
}

void cache_link_known(uint32_t first) {
    for (uint32_t exit = first; exit < exits.count && !cache_needs_flush(); exit++) {
        const struct exit *row = cache_exit(exit);
        if (row->kind <= EXIT_CALL) {
            uint32_t block = block_get(path_row(row->path)->block)->successors[row->taken];
            if (block != NONE && cache_entry(block) != NULL && !(block_get(block)->flags & BLOCK_ENTERED_BY_ENGINE)) {
                cache_link(exit, block);
            }
        }
    }
}

static void unlink_incoming(struct block_code *code) {
    for (uint32_t exit = code->incoming; exit != 0; exit = cache_exit(exit)->next) {
        patch_jump(cache.base + cache_exit(exit)->site, stub_of(exit));
    }
    code->incoming = 0;
}

static void set_lookup(uint32_t block, uint8_t *entry) {
    struct block_code *code = &block_get(block)->code;
    if (entry != NULL) {
        lookup_insert(block_row(block)->address, entry);
    }
    if (code->lookup != 0) {
        lookup_remove(block_row(block)->address, cache.base + code->lookup);
    }
    code->lookup = entry != NULL ? cache_offset(entry) : 0;
}

void cache_publish(uint32_t block) {
    block_get(block)->flags |= BLOCK_INDIRECT;
    if (block_get(block)->code.lookup == 0) {
        set_lookup(block, lookup_translate(block));
    }
}

void cache_install_trace(uint32_t head, struct trace_entries entries) {
    struct block *info = block_get(head);
    info->flags = (info->flags & ~BLOCK_CONTINUES) | (entries.continues ? BLOCK_CONTINUES : 0);
    info->code.trace = cache_offset(entries.plain);
    info->code.called = entries.called != NULL ? cache_offset(entries.called) : 0;
    if (cache_needs_flush()) { /* there may be no room for an entry */
        unlink_incoming(&info->code);
    }
    for (uint32_t exit = info->code.incoming; exit != 0; exit = cache_exit(exit)->next) {
        aim(cache_exit(exit), head);
    }
    set_lookup(head, entries.lookup);
}

void cache_note_user(uint32_t block, uint32_t head) {
    uint32_t *first = &block_get(block)->code.users;
    if (((struct user *)users.rows)[*first].head != head || *first == 0) {
        *ARRAY_PUSH(&users, struct user) = (struct user){head, *first};
        *first = users.count - 1;
    }
}

/* Returns the head of the piece that runs into a block's trace, or NONE. A thread may still be in a call that the piece
 * made, for any length of time, and must not come back this way. */
static uint32_t cut_off(const struct block *info) {
    if (info->code.trace == 0 || !(info->flags & BLOCK_CONTINUES)) {
        return NONE;
    }
    const struct piece *piece = NULL;
    cache_find_mark((uintptr_t)cache.base + info->code.trace, &piece);
    uint32_t before = ((const struct piece *)cache.pieces.rows)[piece->previous].path;
    if (block_get(path_row(before)->block)->kind == FORM_CALL) {
        call_close_landing(cache.base + piece->start);
    }
    return path_head(before);
}

static void make_unreachable(uint32_t block) {
    while (block != NONE) {
        struct block *info = block_get(block);
        unlink_incoming(&info->code);
        set_lookup(block, NULL);
        block = cut_off(info);
        info->code.trace = info->code.called = 0;
    }
}

void cache_drop_traces(uint32_t block) {
    const struct user *rows = users.rows;
    for (uint32_t user = block_get(block)->code.users; user != 0; user = rows[user].next) {
        if (block_get(rows[user].head)->code.trace != 0) {
            make_unreachable(rows[user].head);
        }
    }
    block_get(block)->code.users = 0;
}

void cache_drop_block(uint32_t block) {
    cache_drop_traces(block);
    make_unreachable(block);
    block_get(block)->code.cold = 0;
}

bool cache_needs_flush(void) {
    const struct cache_stream *cold = &cache.streams[STREAM_COLD];
    const struct cache_stream *hot = &cache.streams[STREAM_HOT];
    return flushing || cold->end - cold->unused < RESERVE || hot->end - hot->unused < RESERVE ||
           stub_of(exits.count + STUBS_PER_PIECE) > (uint8_t *)literals;
}

/* With no link left, every thread reaches the engine at the end of its piece. */
static void begin_flush(void) {
    flushing = true;
    for (uint32_t block = 0; block < blocks.count; block++) {
        unlink_incoming(&block_get(block)->code);
        block_get(block)->code = (struct block_code){0};
    }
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
