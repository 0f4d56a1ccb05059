#include "contract/cache.h"
#include "engine/tools/cycles/kernel.h"
#include "engine/tools/cycles/model.h"

/* The number of the first of enum counts_cache_event. */
static unsigned first_cache_event;

void memory_start(void) {
    first_cache_event = cycles_first_event - CACHE_EVENT_COUNT; /* its row comes just before this tool's */
}

/* An instruction of the present route. */
struct culprit {
    struct model *model;
    const struct part *part;
    unsigned index;
};

static inline __attribute__((always_inline)) void stall(const struct culprit *culprit, enum counts_cycles_event cause,
                                                        uint64_t cycles) {
    model_stall(culprit->model, culprit->part, culprit->index, cause, cycles);
}

/* ---- Finding a line ---- */

struct found {
    enum level level;
    unsigned walk;       /* cycles */
    bool is_beside_last; /* to miss in its page */
};

static struct known_page *page_at(struct memory *memory, uint64_t number) {
    return &memory->pages[(number + number / KNOWN_PAGES * 0x9e37) % KNOWN_PAGES];
}

void memory_forget(struct memory *memory, uint64_t first, uint64_t end) {
    bool is_short = end - first < KNOWN_PAGES;
    for (uint64_t i = 0; i < (is_short ? end - first : KNOWN_PAGES); i++) {
        struct known_page *page = is_short ? page_at(memory, first + i) : &memory->pages[i];
        if (page->number > first && page->number <= end) {
            page->number = 0;
        }
    }
}

/* `level` is where it would be if the second level lacked it. */
static inline struct found find_line(const struct culprit *culprit, uint64_t address, enum level level) {
    struct memory *memory = &culprit->model->memory;
    uint64_t number = address >> PAGE_BITS;
    struct known_page *page = page_at(memory, number);
    struct found found = {LEVEL_L2};
    if (page->number != number + 1) {
        *page = (struct known_page){number + 1, ++memory->mappings, .last_line = UINT8_MAX / 2};
        found.walk = FAR_WALK;
        stall(culprit, CAUSE_PAGE_FAULT, kernel_touch_page(culprit->model, number));
    } else if (memory->mappings - page->mapped >= TLB_PAGES) {
        page->mapped = ++memory->mappings;
        found.walk = NEAR_WALK;
    }
    unsigned line = (address >> LINE_BITS) % PAGE_LINES;
    found.is_beside_last = line + 1 == page->last_line || line - 1 == page->last_line;
    page->last_line = line;
    if (page->filled[line] == 0 || (uint16_t)(memory->fills[line] - page->filled[line]) >= L2_BYTES >> PAGE_BITS) {
        page->filled[line] = ++memory->fills[line];
        found.level = level;
    }
    return found;
}

/* Whether the instruction's misses have been a steady step apart, give or take a line. */
static bool follows_stride(const struct culprit *culprit, uint64_t address) {
    struct model *model = culprit->model;
    uint32_t order = model_site(model, culprit->part->number)->order;
    struct stride *stride = &model->memory.strides[(order * 23 + culprit->index) % STRIDES];
    int64_t step = (int64_t)((address >> LINE_BITS) - stride->line);
    bool is_steady = (uint64_t)(step - stride->step + 1) <= 2;
    *stride = (struct stride){address >> LINE_BITS, step};
    return is_steady && (uint64_t)(step + (LONGEST_STRIDE >> LINE_BITS)) <= 2 * LONGEST_STRIDE >> LINE_BITS;
}

/* Lines arrive no more often than their prices allow. That costs nothing where other work fills the time. Walks of
 * the page tables overlap in threes. */
static void take_bandwidth(const struct culprit *culprit, unsigned cycles, unsigned walk) {
    struct memory *memory = &culprit->model->memory;
    uint64_t now = model_now(culprit->model, culprit->part);
    unsigned walking = walk / 3;
    memory->free_at += (uint64_t)(cycles + walking) * TICKS;
    if (memory->free_at <= now) {
        memory->free_at = now;
        return;
    }
    uint64_t late = (memory->free_at - now) / TICKS;
    walking = walking < late ? walking : late;
    stall(culprit, CAUSE_TLB, walking);
    stall(culprit, CAUSE_MEMORY, late - walking);
}

/* ---- Overlap ---- */

static bool is_in(const uint64_t *set, unsigned member) {
    return member != NO_REGISTER && (set[member / 64] >> member % 64 & 1);
}

static void put(uint64_t *set, unsigned member, bool is_member) {
    set[member / 64] = (set[member / 64] & ~(UINT64_C(1) << member % 64)) | (uint64_t)is_member << member % 64;
}

/* Words near a base register count as registers, since unoptimised code keeps its variables there. */
static unsigned word_of(const struct op *op) {
    bool is_local = op->accesses != 0 && op->index == NO_REGISTER && op->base != NO_REGISTER && op->moved != op->base;
    return is_local ? 128 + (op->displacement / sizeof(uint32_t) + op->base * 23) % 64 : NO_REGISTER;
}

static bool has_dependent_address(const struct window *window, const struct op *op) {
    return is_in(window->dependent, op->base) || is_in(window->dependent, op->index);
}

static void pass_on(struct window *window, const struct op *op, bool depends) {
    unsigned word = word_of(op);
    depends |= (op->accesses & ACCESS_READS) && (has_dependent_address(window, op) || is_in(window->dependent, word));
    for (unsigned i = 0; i < op->operation.read_count; i++) {
        depends |= is_in(window->dependent, op->operation.reads[i]);
    }
    for (unsigned i = 0; i < op->operation.write_count; i++) {
        put(window->dependent, op->operation.writes[i], depends);
    }
    if ((op->accesses & ACCESS_WRITES) && word != NO_REGISTER) {
        put(window->dependent, word, depends);
    }
}

/* Whether the read can start while the window's is under way. */
static bool overlaps(const struct culprit *culprit) {
    struct model *model = culprit->model;
    struct window *window = &model->memory.window;
    uint64_t trail = model->trail + culprit->part->trail;
    unsigned count = ((trail - window->trail) & TRAIL_BLOCKS) + 1;
    if (model->issued + culprit->part->ticks >= window->end || count > RECENT_ROUTES) {
        return false;
    }
    const struct priced_block *blocks[RECENT_ROUTES];
    model_recent_blocks(model, culprit->part, count, blocks);
    for (unsigned i = 0; i < count; i++) {
        unsigned end = i + 1 < count ? blocks[i]->length : culprit->index;
        for (unsigned index = i == 0 ? window->index : 0; index < end; index++) {
            pass_on(window, &blocks[i]->ops[index], false);
        }
    }
    window->trail = trail;
    window->index = culprit->index;
    return !has_dependent_address(window, &culprit->part->block->ops[culprit->index]);
}

void memory_settle(struct model *model, const struct part *part, unsigned index) {
    struct window *window = &model->memory.window;
    uint64_t now = model_now(model, part);
    model_stall(model, part, index, CAUSE_MEMORY, window->ready > now ? (window->ready - now) / TICKS : 0);
    window->end = 0;
}

/* The core goes on until its window is full. What that would hide is charged later, if something needs the line. */
static void wait_for(const struct culprit *culprit, struct found found) {
    struct model *model = culprit->model;
    memory_settle(model, culprit->part, culprit->index);
    unsigned latency = level_prices[found.level].latency;
    struct window *window = &model->memory.window;
    *window = (struct window){model->issued + culprit->part->ticks + WINDOW_TICKS,
                              model_now(model, culprit->part) + (uint64_t)(latency + found.walk) * TICKS,
                              model->trail + culprit->part->trail, culprit->index + 1};
    pass_on(window, &culprit->part->block->ops[culprit->index], true);
    stall(culprit, CAUSE_TLB, found.walk);
    stall(culprit, CAUSE_MEMORY, latency > WINDOW_TICKS / TICKS ? latency - WINDOW_TICKS / TICKS : 0);
}

/* ---- Misses ---- */

static void price_miss(const struct culprit *culprit, uint64_t address, enum level level, bool is_read) {
    struct found found = find_line(culprit, address, level);
    const struct level_price *price = &level_prices[found.level];
    if (follows_stride(culprit, address) | found.is_beside_last) {
        take_bandwidth(culprit, price->streamed, found.walk);
    } else if (is_read && found.level == LEVEL_L2 &&
               (model_site(culprit->model, culprit->part->number)->chasing >> culprit->index & 1)) {
        stall(culprit, CAUSE_TLB, found.walk);
        stall(culprit, CAUSE_MEMORY, price->latency);
    } else if (!is_read || found.level == LEVEL_L2 || overlaps(culprit)) {
        take_bandwidth(culprit, price->scattered, found.walk);
    } else {
        wait_for(culprit, found);
    }
}

/* Of a FORM_ITERATED the caches say only how many lines missed. They are taken to be spread evenly. */
static void price_sweep(const struct culprit *culprit, const struct finding *misses, uint64_t from_memory) {
    const struct variable_step *step = culprit->part->variable;
    while (step->index != culprit->index) {
        step = step->next;
    }
    uint64_t bytes = record_iterations(misses->record, &step->iterations) * culprit->part->block->ops[step->index].size;
    uint64_t first = misses->address >> LINE_BITS;
    uint64_t lines = ((misses->address + bytes - 1) >> LINE_BITS) - first + 1;
    uint64_t cycles = 0, walks = 0, missing = 0, far = 0;
    for (uint64_t line = first; line < first + lines; line++) {
        far += from_memory;
        struct found found = find_line(culprit, line << LINE_BITS, far >= lines ? LEVEL_MEMORY : LEVEL_LL);
        far -= far >= lines ? lines : 0;
        walks += found.walk;
        missing += misses->amount;
        cycles += missing >= lines ? level_prices[found.level].streamed : 0;
        missing -= missing >= lines ? lines : 0;
    }
    stall(culprit, CAUSE_TLB, walks / 3);
    stall(culprit, CAUSE_MEMORY, cycles / 2); /* whole lines are written without being read, while others are read */
}

const struct finding *memory_price(struct model *model, const struct part *part, const struct finding *finding) {
    const struct counts_counter *counters = LEDGER_ROWS(COUNTERS, counter);
    for (; finding->record == model->record && finding->step < part->end_step; finding++) {
        struct culprit culprit = {model, part, finding->step - part->first_step};
        enum counts_cache_event event = counters[finding->counter].event - first_cache_event;
        const struct op *op = &part->block->ops[culprit.index];
        if (event == CACHE_D1_READ_MISSES || event == CACHE_D1_WRITE_MISSES) {
            const struct finding *miss = finding;
            bool is_far = miss[1].record == miss->record && counters[miss[1].counter].event - first_cache_event ==
                                                                event + CACHE_LL_READ_MISSES - CACHE_D1_READ_MISSES;
            finding += is_far;
            model->memory.misses += miss->amount;
            op->is_iterated
                ? price_sweep(&culprit, miss, is_far ? finding->amount : 0)
                : price_miss(&culprit, miss->address, is_far ? LEVEL_MEMORY : LEVEL_LL, event == CACHE_D1_READ_MISSES);
        } else if (event <= CACHE_EXTRA_WRITES && finding->amount == 1 && !op->is_iterated) {
            stall(&culprit, CAUSE_MEMORY, SPLIT_ACCESS);
        }
    }
    return finding;
}

/* ---- Variable steps ---- */

/* A prefetch takes no page fault, so it brings nothing from a page that the thread has not used of late. */
static void prefetch(const struct culprit *culprit, const struct variable_step *step) {
    const struct log_record *record = culprit->model->record;
    uint64_t address = step->displacement + (step->base.index != NONE ? record_value(record, step->base) : 0) +
                       (step->scaled.index != NONE ? record_value(record, step->scaled) * step->scale : 0);
    if (page_at(&culprit->model->memory, address >> PAGE_BITS)->number == (address >> PAGE_BITS) + 1) {
        struct found found = find_line(culprit, address, LEVEL_MEMORY);
        if (found.level != LEVEL_L2) {
            const struct level_price *price = &level_prices[found.level];
            take_bandwidth(culprit, found.is_beside_last ? price->streamed : price->scattered, found.walk);
        }
    }
}

void memory_price_steps(struct model *model, const struct part *part) {
    for (const struct variable_step *step = part->variable; step != NULL; step = step->next) {
        struct culprit culprit = {model, part, step->index};
        const struct op *op = &part->block->ops[step->index];
        if (op->is_iterated) {
            uint64_t elements = record_iterations(model->record, &step->iterations);
            stall(&culprit, CAUSE_REP, REP_START + (step->compares ? elements : elements * op->size / REP_BYTES));
        } else {
            prefetch(&culprit, step);
        }
    }
}
