/* The loader's cache, in a portable run. The loader's search of it changes with every library that is installed, so it
 * is shown only the libraries that the process asks for. The collector has left out those that it finds by itself.
 *
 * The loader opens the cache for the first name that it looks up at the start or in a dlopen. That name is then in a
 * register or on the stack. Any later one comes from a file that it has opened since, and is added to the cache while
 * the loader has it mapped. */
#include "contract/loader_cache.h"
#include "engine/linux/loader.h"
#include "engine/linux/maps.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <sys/mman.h>

/* The engine's lock guards this. */
static struct {
    struct map wanted; /* by the hash of a name */
    bool wants_all;
    uint8_t *shown; /* a view of the cache that the loader opened last, or NULL */
} libraries;

static void want_part(const char *name, size_t length) {
    *map_place(&libraries.wanted, hash_bytes(1, name, length)) = true;
}

static void want(const char *name) {
    want_part(name, strlen(name));
}

static bool is_wanted(const char *name) {
    return libraries.wants_all || map_get(&libraries.wanted, hash_bytes(1, name, strlen(name))) != NONE;
}

struct open_file {
    struct loader_file file;
    int fd;
};

static void read_file(const struct loader_file *file, void *to, size_t size, uint64_t offset) {
    sys(SYS_pread64, ((const struct open_file *)file)->fd, to, size, offset);
}

/* What is no ELF file may be a list of libraries to preload. */
static void want_needs_of(int fd) {
    struct open_file open = {{read_file, want}, fd};
    libraries.wants_all |= !loader_list_needs(&open.file);
}

/* As in LD_PRELOAD. */
static void want_listed(const char *variable) {
    for (const char *start = variable, *at = variable, *end = at + strlen(at); at <= end; at++) {
        if (*at == '=' || *at == ':' || *at == ' ' || *at == '\0') {
            want_part(start, at - start);
            start = at + 1;
        }
    }
}

void libraries_note_launch(struct launch *launch) {
    if (!ledger.settings.repeat.is_portable || launch->program.interpreter.fd < 0) {
        return;
    }
    want_needs_of(launch->program.executable.fd);
    struct counts_text environment = ledger.header->launch.environment;
    const char *first = ledger_text(environment);
    for (const char *at = first; at < first + environment.size; at += strlen(at) + 1) {
        if (starts_with(at, "LD_")) {
            want_listed(at);
        }
    }
}

/* Most words point at no name, which does no harm. A stack must not be made to grow. */
static void want_pointed_at(uint64_t word, uint64_t stack) {
    char name[NAME_MAX + 1];
    const struct area *area = maps_find(word);
    if (area == NULL || !(area->protection & PROT_READ) || (area->flags & AREA_ENGINE) ||
        ((area->flags & AREA_GROWS) && word < stack)) {
        return;
    }
    const struct area *next = maps_find(area->end);
    size_t size = next != NULL && (next->protection & PROT_READ) ? sizeof name : area->end - word;
    if (guest_read_string(name, word, size < sizeof name ? size : sizeof name) != 0) {
        want(name);
    }
}

static size_t shown_size(void) {
    enum { USUAL = 64 << 10 }; /* it decides where later mappings land */
    return repeat.run->log.loader_cache_size > USUAL ? sizeof repeat.run->log.loader_cache : USUAL;
}

/* Texts grow down from the end. */
static uint32_t add_text(uint32_t *texts, uint32_t offset) {
    const char *text = (const char *)repeat.run->log.loader_cache + offset;
    *texts -= strlen(text) + 1;
    memcpy(libraries.shown + *texts, text, strlen(text) + 1);
    return *texts;
}

static void show_wanted(void) {
    const uint8_t *all = repeat.run->log.loader_cache;
    struct loader_cache_header header;
    memcpy(&header, all, sizeof header);
    uint32_t count = 0, texts = shown_size();
    for (uint32_t i = 0; i < header.count; i++) {
        struct loader_cache_entry entry;
        memcpy(&entry, all + sizeof header + i * sizeof entry, sizeof entry);
        if (is_wanted((const char *)all + entry.name)) {
            entry.name = add_text(&texts, entry.name);
            entry.path = add_text(&texts, entry.path);
            memcpy(libraries.shown + sizeof header + count++ * sizeof entry, &entry, sizeof entry);
        }
    }
    header.count = count;
    header.text_size = shown_size() - sizeof header - count * sizeof(struct loader_cache_entry);
    memcpy(libraries.shown, &header, sizeof header);
}

static void write_cache(const struct stand_in_files *files) {
    enum { STACK_WORDS = 128 };
    const struct registers *registers = &files->thread->cpu.registers;
    if (limit_current(RLIMIT_FSIZE) < shown_size()) {
        sys(SYS_write, files->out, repeat.run->log.loader_cache, repeat.run->log.loader_cache_size);
        return;
    }
    engine_lock();
    uint64_t sp = stack_pointer(registers), word = 0;
    for (size_t i = 0; i < COUNT_OF(registers->r); i++) {
        want_pointed_at(registers->r[i], sp);
    }
    for (size_t i = 0; i < STACK_WORDS && guest_read(&word, sp + i * sizeof word, sizeof word); i++) {
        want_pointed_at(word, sp);
    }
    libraries.shown = libraries.shown != NULL ? libraries.shown : allocate_sparse_pages(shown_size());
    sys(SYS_ftruncate, files->out, shown_size());
    sys(SYS_mmap, libraries.shown, shown_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, files->out, 0);
    show_wanted();
    engine_unlock();
}

/* Others, such as `ldconfig -p`, get the whole cache. */
stand_in *libraries_note_open(const struct thread *thread, int fd, const char *path) {
    if (repeat.run->log.loader_cache_size == 0) {
        return NULL;
    }
    engine_lock();
    const struct area *area = maps_find(thread->cpu.registers.pc);
    bool is_loader = area != NULL && area->file != NONE && area->file == process.interpreter_file;
    bool is_cache = is_loader && strcmp("/etc/ld.so.cache", path) == 0;
    if (is_loader && !is_cache) {
        want_needs_of(fd);
    }
    if (is_loader && !is_cache && libraries.shown != NULL) {
        show_wanted();
    }
    engine_unlock();
    return is_cache ? write_cache : NULL;
}
