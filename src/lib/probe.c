/* The writing side of probes. A thread owns a table of cells, one for each probe that it has used. When the thread
 * ends, its table passes to a later one with the counts in it, so memory follows the most threads alive at once. */
#include "lib/arena.h"
#include "lib/system.h"
#include "lib/ticks.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_MIB = 64, MAX_MIB = 65536 };

struct table {
    struct tally_cell *cells[TALLY_ARENA_PROBES];
    struct table *next, *next_spare;
};

/* Under `lock`. */
static struct {
    pthread_mutex_t lock;
    struct tally_arena_view view;
    int fd; /* only for readers outside: the program may have closed it, and used its number again */
    ino_t inode;
    uint32_t probes; /* this process's own; a child that is copying the arena must not see later ones */
    struct table *tables, *spares;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1, .probes = 1};

static struct table no_table;
static TALLY_THREAD_LOCAL struct table *own_table = &no_table;
static pthread_key_t table_key;
static _Atomic bool has_table_key;
TALLY_THREAD_LOCAL const volatile uint32_t *tally_probe_cpu;

/* ---- The arena ---- */

/* Not malloc, which may be the very thing that is being timed. */
static void *map_memory(size_t size, int fd) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    return memory != MAP_FAILED ? memory : NULL;
}

static size_t wanted_size(void) {
    const char *text = getenv("TALLY_PROBE_MIB");
    long mib = text != NULL ? strtol(text, NULL, 10) : 0;
    return (size_t)(mib < 1 ? DEFAULT_MIB : mib > MAX_MIB ? MAX_MIB : mib) << 20;
}

/* Starts with the names of `parent`, if there is one. Without a shared file, the program alone can read it. */
static void create_arena(const struct tally_arena *parent, size_t size) {
    struct stat file;
    state.fd = tally_system_shared_file(TALLY_ARENA_FILE, size);
    state.inode = state.fd >= 0 && fstat(state.fd, &file) == 0 ? file.st_ino : 0;
    struct tally_arena *arena = map_memory(size, state.fd);
    state.view = (struct tally_arena_view){arena, size};
    if (arena == NULL) {
        close(state.fd);
        state.fd = -1;
        return;
    }
    if (parent != NULL) {
        memcpy(arena->names, parent->names, state.probes * sizeof arena->names[0]);
    }
    arena->uses_counter = tally_ticks_use_counter();
    arena->magic = TALLY_ARENA_MAGIC;
    arena->probes = state.probes;
}

/* ---- Threads and forks ---- */

static void lock_state(void) {
    pthread_mutex_lock(&state.lock);
}

static void unlock_state(void) {
    pthread_mutex_unlock(&state.lock);
}

static void release_table(void *owned) {
    struct table *table = owned;
    own_table = &no_table;
    lock_state();
    table->next_spare = state.spares;
    state.spares = table;
    unlock_state();
}

static void release_at_thread_end(struct table *table) {
    if (has_table_key) {
        pthread_setspecific(table_key, table);
    }
}

/* A plugin that has libtally.a in it may be unloaded, and release_table() with it, before its threads end. */
__attribute__((destructor)) static void delete_table_key(void) {
    if (atomic_exchange(&has_table_key, false)) {
        pthread_key_delete(table_key);
    }
}

/* A child must not write into its parent's cells. */
static void start_child(void) {
    for (struct table *table = state.tables, *next; table != NULL; table = next) {
        next = table->next;
        munmap(table, sizeof *table);
    }
    state.tables = state.spares = NULL;
    own_table = &no_table;
    release_at_thread_end(NULL);
    struct stat file;
    if (state.fd >= 0 && fstat(state.fd, &file) == 0 && file.st_ino == state.inode &&
        (size_t)file.st_size == state.view.size) {
        close(state.fd);
    }
    struct tally_arena_view parent = state.view;
    if (parent.arena != NULL) {
        create_arena(parent.arena, parent.size);
        munmap(parent.arena, parent.size);
    }
    unlock_state();
}

static void start_probes(void) {
    has_table_key = pthread_key_create(&table_key, release_table) == 0;
    if (has_table_key && pthread_atfork(lock_state, unlock_state, start_child) == 0) {
        lock_state();
        create_arena(NULL, wanted_size());
        unlock_state();
    }
}

static bool take_table(void) {
    struct table *table = state.spares;
    if (table != NULL) {
        state.spares = table->next_spare;
    } else if ((table = map_memory(sizeof *table, -1)) != NULL) {
        table->next = state.tables;
        state.tables = table;
    } else {
        return false;
    }
    own_table = table;
    return true;
}

/* ---- Names ---- */

static uint32_t index_of(const tally_probe *probe) {
    return __atomic_load_n(&probe->index, __ATOMIC_RELAXED);
}

static int add_name(tally_probe *probe) {
    struct tally_arena *arena = state.view.arena;
    size_t length = strlen(probe->name);
    if (arena == NULL || length >= TALLY_PROBE_NAME_SIZE) {
        return arena == NULL ? -ENOMEM : -ENAMETOOLONG;
    }
    uint32_t index = 1;
    while (index < state.probes && strcmp(arena->names[index], probe->name) != 0) {
        index++;
    }
    if (index == TALLY_ARENA_PROBES) {
        arena->refused = 1;
        return -ENOSPC;
    }
    if (index == state.probes) {
        memcpy(arena->names[index], probe->name, length);
        arena->probes = ++state.probes;
    }
    __atomic_store_n(&probe->index, index, __ATOMIC_RELAXED);
    return 0;
}

int tally_probe_register(tally_probe *probe) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, start_probes);
    lock_state();
    int status = index_of(probe) != 0 ? 0 : add_name(probe);
    unlock_state();
    errno = saved_errno;
    return status;
}

/* ---- Spans ---- */

tally_mark tally_probe_mark_slowly(void) {
    static TALLY_THREAD_LOCAL bool asked;
    if (!asked) {
        int saved_errno = errno;
        tally_probe_cpu = tally_ticks_use_counter() ? tally_system_cpu_address() : NULL;
        asked = true;
        errno = saved_errno;
    }
    tally_mark mark = {.cpu = tally_system_cpu()};
    uint64_t ticks = tally_ticks();
#ifdef __x86_64__
    mark.low = (uint32_t)ticks;
    mark.high = (uint32_t)(ticks >> 32);
#else
    mark.ticks = ticks;
#endif
    return mark;
}

static uint64_t get(_Atomic uint64_t *field) {
    return atomic_load_explicit(field, memory_order_relaxed);
}

static void set(_Atomic uint64_t *field, uint64_t value) {
    atomic_store_explicit(field, value, memory_order_relaxed);
}

static void add(_Atomic uint64_t *field, uint64_t amount) {
    set(field, get(field) + amount);
}

static inline void add_span(struct tally_cell *cell, uint64_t ticks, uint64_t bytes) {
    add(&cell->buckets[get(&cell->latest)], 1);
    set(&cell->latest, tally_bucket_of(ticks));
    add(&cell->ticks, ticks);
    add(&cell->bytes, bytes);
    if (__builtin_expect(ticks < get(&cell->minimum), 0)) {
        set(&cell->minimum, ticks);
    }
    if (__builtin_expect(ticks > get(&cell->maximum), 0)) {
        set(&cell->maximum, ticks);
    }
    atomic_store_explicit(&cell->count, get(&cell->count) + 1, memory_order_release);
}

static void empty_cell(struct tally_cell *cell) {
    if (get(&cell->count) != 0) {
        size_t last = tally_bucket_of(get(&cell->maximum));
        for (size_t bucket = tally_bucket_of(get(&cell->minimum)); bucket <= last; bucket++) {
            set(&cell->buckets[bucket], 0);
        }
    }
    _Atomic uint64_t *sums[] = {&cell->count,   &cell->ticks,    &cell->bytes,
                                &cell->maximum, &cell->migrated, &cell->migrated_ticks};
    for (size_t i = 0; i < TALLY_COUNT_OF(sums); i++) {
        set(sums[i], 0);
    }
    set(&cell->minimum, UINT64_MAX);
    set(&cell->latest, TALLY_BUCKETS);
    cell->stale = 0;
}

/* Finds or makes this thread's cell. With no room for one, counts the span as dropped and returns NULL. */
static struct tally_cell *take_cell(uint32_t index) {
    int saved_errno = errno;
    bool first = own_table == &no_table;
    lock_state();
    struct tally_arena *arena = state.view.arena;
    struct tally_cell *cell = NULL;
    if (arena != NULL && (!first || take_table())) {
        cell = own_table->cells[index];
        if (cell == NULL && sizeof *arena + (arena->cells + 1) * sizeof *cell <= state.view.size) {
            cell = own_table->cells[index] = &arena->cell[arena->cells];
            cell->probe = index;
            empty_cell(cell);
            arena->cells++;
        }
    }
    if (arena != NULL && cell == NULL) {
        arena->dropped[index]++;
    }
    unlock_state();
    if (first && own_table != &no_table) {
        release_at_thread_end(own_table);
    }
    errno = saved_errno;
    return cell;
}

__attribute__((noinline, cold)) static void record_slowly(tally_probe *probe, uint64_t ticks, uint32_t moved,
                                                          uint64_t bytes) {
    /* A constructor may use a probe before the probe's own has run. */
    if (index_of(probe) == 0 && tally_probe_register(probe) != 0) {
        return;
    }
    struct tally_cell *cell = own_table->cells[index_of(probe)];
    if (cell == NULL && (cell = take_cell(index_of(probe))) == NULL) {
        return;
    }
    if (cell->stale) {
        empty_cell(cell);
    }
    bool backwards = ticks >> TALLY_SPAN_BITS != 0;
    ticks = backwards ? 0 : ticks;
    add_span(cell, ticks, bytes);
    if (moved) {
        add(&cell->migrated, 1);
        add(&cell->migrated_ticks, ticks);
    }
}

void tally_probe_record(tally_probe *probe, uint64_t ticks, uint32_t moved, uint64_t bytes) {
    struct tally_cell *cell = own_table->cells[index_of(probe)];
    if (cell == NULL || (atomic_load_explicit(&cell->stale, memory_order_relaxed) | moved | ticks >> TALLY_SPAN_BITS)) {
        record_slowly(probe, ticks, moved, bytes);
    } else {
        add_span(cell, ticks, bytes);
    }
}

/* ---- The program's own view ---- */

static struct tally_arena_view own_view(void) {
    lock_state();
    struct tally_arena_view view = state.view;
    unlock_state();
    return view;
}

size_t tally_probes_read(tally_probe_stats *rows, size_t capacity) {
    struct tally_arena_view view = own_view();
    return tally_arenas_read(&view, view.arena != NULL, rows, capacity);
}

void tally_probes_reset(void) {
    struct tally_arena_view view = own_view();
    if (view.arena != NULL) {
        tally_arena_reset(view);
    }
}
