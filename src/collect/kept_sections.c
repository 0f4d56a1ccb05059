#include "collect/kept_sections.h"

#include "collect/store.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A small section is as quick to decompress, and a large one must not crowd out translations. */
enum { LEAST_BYTES = 256 << 10, LARGEST_SHARE = 16 };

static bool open_store(struct store *store, size_t size) {
    struct error ignored;
    *store = (struct store){.fd = -1};
    return size >= LEAST_BYTES && store_open(store, &ignored) && store->fd >= 0 && size <= store->limit / LARGEST_SHARE;
}

static uint64_t key_of(const struct packed_section *section) {
    return XXH3_64bits_withSeed(section->bytes, section->size, section->plain_size);
}

static void *find(const struct packed_section *section) {
    struct store store;
    int fd = open_store(&store, section->plain_size) ? store_get(&store, key_of(section)) : -1;
    store_close(&store);
    if (fd < 0) {
        return NULL;
    }
    struct stat status;
    bool fits = fstat(fd, &status) == 0 && (uint64_t)status.st_size > section->plain_size;
    void *plain = fits ? mmap(NULL, section->plain_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    close(fd);
    return plain != MAP_FAILED ? plain : NULL;
}

static void keep(const struct packed_section *section, const void *plain) {
    struct store store;
    uint64_t key = open_store(&store, section->plain_size) ? key_of(section) : 0;
    int draft = key != 0 ? store_begin(&store, key, getpid()) : -1;
    if (draft >= 0) {
        if (write(draft, plain, section->plain_size) == (ssize_t)section->plain_size) {
            close(store_finish(&store, key, getpid(), draft));
            store_trim(&store);
        } else {
            store_abandon(&store, key, getpid());
        }
        close(draft);
    }
    store_close(&store);
}

const struct section_keeper kept_sections = {find, keep};
