#include "collect/exact/bases.h"

#include "base/memory.h"
#include "contract/file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t table_size(const struct counts_saved *header, int index) {
    return (size_t)header->rows[index] * counts_row_sizes[TABLE_FIRST_SAVED + index];
}

static bool read_header(int fd, struct counts_saved *header) {
    struct stat status;
    bool sound = pread(fd, header, sizeof *header, 0) == sizeof *header && fstat(fd, &status) == 0 &&
                 header->magic == COUNTS_SAVED_MAGIC && header->id != 0 && header->size <= (uint64_t)status.st_size;
    for (int i = 0; sound && i < COUNTS_SAVED_TABLES; i++) {
        sound = header->offsets[i] <= header->size && table_size(header, i) <= header->size - header->offsets[i];
    }
    return sound;
}

struct counts_base *bases_add(struct bases *bases, int fd, bool is_offered) {
    struct counts_base *base = xcalloc(1, sizeof *base);
    *base = (struct counts_base){.fd = fd, .is_offered = is_offered};
    if (!read_header(fd, &base->header)) {
        close(fd);
        free(base);
        return NULL;
    }
    pthread_mutex_lock(&bases->lock);
    arrput(bases->all, base);
    pthread_mutex_unlock(&bases->lock);
    return base;
}

void bases_withdraw(struct bases *bases, struct counts_base *base) {
    pthread_mutex_lock(&bases->lock);
    base->is_offered = false;
    pthread_mutex_unlock(&bases->lock);
}

struct counts_base *bases_find(struct bases *bases, uint64_t id) {
    struct counts_base *found = NULL;
    pthread_mutex_lock(&bases->lock);
    for (size_t i = 0; found == NULL && i < arrlenu(bases->all); i++) {
        found = bases->all[i]->header.id == id ? bases->all[i] : NULL;
    }
    pthread_mutex_unlock(&bases->lock);
    return found;
}

struct counts_base **bases_withdrawn(struct bases *bases) {
    struct counts_base **withdrawn = NULL;
    pthread_mutex_lock(&bases->lock);
    for (size_t i = 0; i < arrlenu(bases->all); i++) {
        if (!bases->all[i]->is_offered) {
            arrput(withdrawn, bases->all[i]);
        }
    }
    pthread_mutex_unlock(&bases->lock);
    return withdrawn;
}

static void unmap_table(struct counts_base *base, int index) {
    if (base->tables[index] != NULL) {
        munmap(base->tables[index], base->rooms[index]);
    }
    base->tables[index] = NULL;
}

void bases_remove(struct bases *bases, struct counts_base *base) {
    pthread_mutex_lock(&bases->lock);
    size_t place = 0;
    while (bases->all[place] != base) {
        place++;
    }
    arrdel(bases->all, place);
    pthread_mutex_unlock(&bases->lock);
    for (int i = 0; i < COUNTS_SAVED_TABLES; i++) {
        unmap_table(base, i);
    }
    close(base->fd);
    free(base);
}

void *base_table(struct counts_base *base, int index, size_t size) {
    enum { SPARE = 1 << 20, READ_WRITE = PROT_READ | PROT_WRITE };
    if (base->tables[index] != NULL && size <= base->rooms[index]) {
        return base->tables[index];
    }
    unmap_table(base, index);
    void *room = mmap(NULL, size + SPARE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED) {
        return NULL;
    }
    base->tables[index] = room;
    base->rooms[index] = size + SPARE;
    size_t own = table_size(&base->header, index);
    if (own != 0 && mmap(room, own, READ_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, base->fd,
                         (off_t)base->header.offsets[index]) == MAP_FAILED) {
        unmap_table(base, index);
    }
    return base->tables[index];
}
