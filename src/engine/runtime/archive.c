#include "engine/runtime/archive.h"

#include "engine/runtime/fail.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/mman.h>

void archive_begin_saving(struct archive *archive, int fd) {
    *archive = (struct archive){.fd = fd, .has_failed = fd < 0, .size = page_up(sizeof archive->values)};
}

bool archive_begin_loading(struct archive *archive, int fd) {
    archive->fd = fd;
    archive->is_loading = true;
    archive->used = 0;
    return fd >= 0 && sys(SYS_pread64, fd, archive->values, sizeof archive->values, 0) == sizeof archive->values;
}

static void write_at(struct archive *archive, const void *bytes, size_t size, uint64_t offset) {
    archive->has_failed = archive->has_failed || sys(SYS_pwrite64, archive->fd, bytes, size, offset) != (long)size;
}

bool archive_end_saving(struct archive *archive) {
    write_at(archive, archive->values, sizeof archive->values, 0);
    return !archive->has_failed && sys(SYS_ftruncate, archive->fd, archive->size) == 0;
}

void archive_value(struct archive *archive, void *value, size_t size) {
    char *place = archive->values + archive->used;
    archive->used += size;
    ASSERT(archive->used <= sizeof archive->values);
    archive->is_loading ? memcpy(value, place, size) : memcpy(place, value, size);
}

/* The file has zeros after the bytes, up to `room`. */
static uint64_t add_section(struct archive *archive, const void *bytes, size_t size, size_t room) {
    uint64_t offset = archive->size;
    write_at(archive, bytes, size, offset);
    archive->size += page_up(room);
    return offset;
}

uint64_t archive_bytes(struct archive *archive, const void *bytes, size_t size) {
    return add_section(archive, bytes, size, size);
}

/* Returns its offset in the file. */
static uint64_t section(struct archive *archive, const void *bytes, size_t size, size_t room) {
    uint64_t offset = archive->is_loading ? 0 : add_section(archive, bytes, size, room);
    ARCHIVE_VALUE(archive, offset);
    return offset;
}

static long map_back(const struct archive *archive, void *address, size_t size, int protection, int flags,
                     uint64_t offset) {
    return sys(SYS_mmap, address, size, protection, MAP_PRIVATE | MAP_NORESERVE | flags, archive->fd, offset);
}

static void check(long result) {
    if (sys_failed(result)) {
        engine_fail((int)-result, "the engine cannot map its saved translations; raise vm.max_map_count");
    }
}

void archive_array(struct archive *archive, struct array *array, size_t row_size) {
    ARCHIVE_VALUE(archive, array->count);
    size_t size = array->count * row_size;
    uint64_t offset = size != 0 ? section(archive, array->rows, size, size + ARRAY_SLACK) : 0;
    if (archive->is_loading && size != 0) {
        ASSERT(array->rows == NULL);
        array->rows = array_next_address();
        array->is_loaded = true;
        array->mapped = page_up(size + ARRAY_SLACK);
        limit_charge((int64_t)array->mapped);
        check(map_back(archive, array->rows, array->mapped, PROT_READ | PROT_WRITE, MAP_FIXED_NOREPLACE, offset));
    }
}

void archive_map(struct archive *archive, struct map *map) {
    ARCHIVE_VALUE(archive, map->capacity);
    ARCHIVE_VALUE(archive, map->count);
    size_t size = map->capacity * sizeof *map->slots;
    uint64_t offset = size != 0 ? section(archive, map->slots, size, size) : 0;
    if (archive->is_loading && size != 0) {
        ASSERT(map->slots == NULL);
        limit_charge((int64_t)size);
        long slots = map_back(archive, pages_next_address(size), size, PROT_READ | PROT_WRITE, 0, offset);
        check(slots);
        map->slots = (struct map_slot *)slots;
    }
}

/* A file system that is mounted `noexec` refuses to map code, and leaves the memory as it was. */
void archive_memory(struct archive *archive, void *start, size_t size, int protection) {
    size = page_up(size);
    uint64_t offset = size != 0 ? section(archive, start, size, size) : 0;
    if (archive->is_loading && size != 0 &&
        (protection == ARCHIVE_COPY || sys_failed(map_back(archive, start, size, protection, MAP_FIXED, offset)))) {
        long done = sys(SYS_pread64, archive->fd, start, size, offset);
        check(done == (long)size ? 0 : done < 0 ? done : -EIO);
        publish_code(start, (char *)start + size);
    }
}
